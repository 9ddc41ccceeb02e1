/* The report's data, as cli/export/html-data.c writes it into <script id="data">, and its decoder.
 *
 * A table is an object of equally long columns, each an array of integers. Text is an index in
 * `strings`, a row of another table is its index there, and -1 is none or unknown. Times are
 * nanoseconds from the start of the range.
 *
 *   strings     the texts; the first is ""
 *   functions   name, object, file, kernel (0 or 1), mark (1: "[truncated]" or "[no stack]")
 *   nodes       the call tree, parents first: fn, and up, the distance back to the parent (0 for an
 *               outermost call). Inlined functions are calls; cut stacks lie under "[truncated]".
 *   samples     node (the innermost call), process, bucket, count, ns; ordered by bucket
 *   time        duration, bucketNs, buckets, and gaps, a table of start and end
 *   processes   by start: parent, pid, comm, command, start, end, status (text), failed, open (its
 *               end was not seen), cpu, rss (bytes), critical, count (of processes folded into it)
 *   blocks      process, tid, name, depth, start, end, closed
 *   waits       process, child, tid, start, end
 *   facts       see Facts
 *   totals      see Totals
 *   diff        only in a diff, where all of the above describe B and no process is listed:
 *               normalize, names and divisors (of A and B), and baseline, A's samples, facts and
 *               totals. Both sides share the nodes. A side's value is its ns over its divisor. */
'use strict';

/**
 * @typedef {object} Facts
 * @property {string} kind "session", "history" or "file"
 * @property {string} name
 * @property {string} session
 * @property {string} command
 * @property {string} target
 * @property {string} stop why the session ended
 * @property {string} host
 * @property {string} kernel
 * @property {string} event
 * @property {string} version of profctl
 * @property {?string} since RFC 3339
 * @property {?string} until
 * @property {number} durationNs
 * @property {number} recordedNs the duration less the gaps
 * @property {number} resolutionNs the longest window; 0 if each sample has its own time
 * @property {number} periodNs 0 if unknown or mixed
 * @property {number} cpus
 * @property {number} lostSamples
 * @property {number} lostEvents
 * @property {number} lostMarks
 * @property {boolean} thinned
 * @property {string[]} comments
 */

/**
 * @typedef {object} Totals
 * @property {number} samples
 * @property {number} ns
 * @property {number} cutSamples
 * @property {Record<string, number>} byEnd samples by how their stack ended, such as "complete"
 */

/** @typedef {Record<string, number[]>} RawTable */
/** @typedef {ReturnType<typeof decodeSamples>} Samples */
/** @typedef {ReturnType<typeof decodeModel>} Model */

/**
 * @template {string} Small
 * @template {string} Large
 * @param {RawTable} raw
 * @param {Small[]} small the columns that fit 32 bits
 * @param {Large[]} large
 * @returns {{length: number} & Record<Small, Int32Array> & Record<Large, Float64Array>}
 */
function decodeTable(raw, small, large) {
    return Object.fromEntries([
        ['length', raw[[...small, ...large][0]].length],
        ...small.map((name) => [name, new Int32Array(raw[name])]),
        ...large.map((name) => [name, new Float64Array(raw[name])]),
    ]);
}

/** @param {RawTable} raw */
function decodeSamples(raw) {
    return decodeTable(raw, ['node', 'process', 'bucket'], ['count', 'ns']);
}

/** @param {RawTable} raw */
function decodeNodes(raw) {
    const {length, fn, up: parent} = decodeTable(raw, ['fn', 'up'], []);
    for (let node = 0; node < length; node++)
        parent[node] = parent[node] ? node - parent[node] : -1;
    return {length, fn, parent};
}

/** @param {any} raw */
function decodeDiff(raw) {
    return {
        normalize: /** @type {'share' | 'rate' | 'none'} */ (raw.normalize),
        names: /** @type {string[]} */ (raw.names),
        divisors: /** @type {number[]} */ (raw.divisors),
        baseline: {
            samples: decodeSamples(raw.baseline.samples),
            facts: /** @type {Facts} */ (raw.baseline.facts),
            totals: /** @type {Totals} */ (raw.baseline.totals),
        },
    };
}

/**
 * Each table gets a `length`, and its columns become typed arrays.
 * @param {string} text
 */
function decodeModel(text) {
    const raw = JSON.parse(text);
    return {
        strings: /** @type {string[]} */ (raw.strings),
        functions: decodeTable(raw.functions, ['name', 'object', 'file', 'kernel', 'mark'], []),
        nodes: decodeNodes(raw.nodes),
        samples: decodeSamples(raw.samples),
        time: {
            duration: Number(raw.time.duration),
            bucketNs: Number(raw.time.bucketNs),
            buckets: Number(raw.time.buckets),
            gaps: decodeTable(raw.time.gaps, [], ['start', 'end']),
        },
        processes: decodeTable(
            raw.processes,
            ['parent', 'pid', 'comm', 'command', 'status', 'failed', 'open', 'critical'],
            ['start', 'end', 'cpu', 'rss', 'count'],
        ),
        blocks: decodeTable(raw.blocks, ['process', 'tid', 'name', 'depth', 'closed'],
                            ['start', 'end']),
        waits: decodeTable(raw.waits, ['process', 'child', 'tid'], ['start', 'end']),
        facts: /** @type {Facts} */ (raw.facts),
        totals: /** @type {Totals} */ (raw.totals),
        diff: raw.diff ? decodeDiff(raw.diff) : null,
    };
}
