// Usage: read-trace.mjs NODE_MODULES TRACE
//
// Prints, as JSON, what the engine of Chrome's DevTools makes of a trace: the slices that it could
// place in a tree, each after its parent, and the arrows that it could bind to slices.
import path from 'node:path';
import {pathToFileURL} from 'node:url';

const [modules, file] = process.argv.slice(2);
const engine = path.resolve(modules, '@paulirish/trace_engine/analyze-trace.mjs');
const {analyzeTrace} = await import(pathToFileURL(engine));
const {data} = (await analyzeTrace(file)).parsedTrace;

const slices = [];
const indexes = new Map();
for (const [pid, {threads}] of data.Renderer.processes) {
    for (const [tid, thread] of threads) {
        const pending = [...(thread.tree?.roots ?? [])].map(node => [node, null]);
        for (const [{entry, children}, parent] of pending) {
            indexes.set(entry, slices.length);
            children.forEach(child => pending.push([child, slices.length]));
            slices.push({
                name: entry.name,
                args: entry.args ?? {},
                start_us: entry.ts,
                duration_us: entry.dur ?? 0,
                pid,
                tid,
                process: data.Meta.processNames.get(pid)?.args.name ?? '',
                thread: thread.name ?? '',
                parent,
            });
        }
    }
}
const arrows = data.Flows.flows.map(
    flow => [...flow].sort((a, b) => a.ts - b.ts).map(entry => indexes.get(entry)));
console.log(JSON.stringify({slices, arrows}));
