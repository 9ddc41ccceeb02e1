/* The selected samples, added up for the flame graph and the table.
 *
 * Samples become stacks, one for each node and process. A graph's frame owns the stacks that pass
 * through it, and splits them among its children only when it is asked for them. So the work
 * follows what is wide enough to be seen, and one code path serves every arrangement. */
'use strict';

/**
 * @typedef {object} Weight
 * @property {number} count samples; in a diff, of both sides
 * @property {number} ns
 * @property {number} a in a diff, the baseline's normalized value
 * @property {number} b
 *
 * @typedef {Weight & {node: number, process: number}} Stack
 *
 * @typedef {object} Branch
 * @property {number} key a function, or beyond the functions a process; -1 for the root
 * @property {number} depth
 * @property {Frame | null} parent
 * @property {Stack[]} stacks
 * @property {Weight} self known once the children are
 * @property {Frame[] | null} children
 *
 * @typedef {Weight & Branch} Frame
 */

/* exported Calls */
const Calls = (() => {
    const ROUNDING_ERROR = 1e-9; // relative; far above that of adding a million doubles

    /** @returns {Weight} */
    const noWeight = () => ({count: 0, ns: 0, a: 0, b: 0});

    /** @param {Weight} sum @param {Weight} weight */
    function add(sum, weight) {
        sum.count += weight.count;
        sum.ns += weight.ns;
        sum.a += weight.a;
        sum.b += weight.b;
        return sum;
    }

    /** @param {Weight[]} weights */
    const total = weights => weights.reduce(add, noWeight());

    /** @param {Model} model @param {number} process */
    const processName = ({strings, processes}, process) => process < 0 ? '[unknown process]' :
        `${strings[processes.comm[process]]} (${processes.pid[process]})`;

    /** A process and its descendants.
     * @param {Model} model @param {number} root */
    function family({processes}, root) {
        /** @type {number[][]} */
        const children = Array.from(processes.parent, () => []);
        processes.parent.forEach((parent, child) => children[parent]?.push(child));
        const members = new Set([root]);
        for (const member of members)
            children[member].forEach(child => members.add(child));
        return members;
    }

    /** @param {Model} model @param {Selected} selected */
    function stacks(model, {range, process: root}) {
        const members = root === null ? null : family(model, root);
        const [from, to] = (range ?? [-Infinity, Infinity]).map(ns => ns / model.time.bucketNs);
        /** @type {Map<number, Stack>} */
        const found = new Map();

        /** @param {Samples} samples @param {'a' | 'b'} side @param {number} divisor */
        function gather(samples, side, divisor) {
            for (let row = 0; row < samples.length; row++) {
                const node = samples.node[row], process = samples.process[row];
                const bucket = samples.bucket[row];
                if (bucket + 1 <= from || bucket >= to || members?.has(process) === false)
                    continue;
                const key = (process + 1) * model.nodes.length + node;
                let stack = found.get(key);
                if (!stack)
                    found.set(key, stack = {count: 0, ns: 0, a: 0, b: 0, node, process});
                stack.count += samples.count[row];
                stack.ns += samples.ns[row];
                stack[side] += divisor ? samples.ns[row] / divisor : 0;
            }
        }

        gather(model.samples, 'b', model.diff?.divisors[1] ?? 0);
        if (model.diff)
            gather(model.diff.baseline.samples, 'a', model.diff.divisors[0]);
        return [...found.values()];
    }

    /** Each function's weights. A stack counts once in a total, however often it recurses.
     * @param {Model} model @param {Stack[]} selected */
    function functions({nodes, functions: all}, selected) {
        const rows = Array.from(all.name, (_, fn) => ({fn, self: noWeight(), total: noWeight()}));
        const countedFor = new Int32Array(all.length).fill(-1);
        selected.forEach((stack, index) => {
            add(rows[nodes.fn[stack.node]].self, stack);
            for (let node = stack.node; node >= 0; node = nodes.parent[node]) {
                const fn = nodes.fn[node];
                if (countedFor[fn] !== index)
                    add(rows[fn].total, stack);
                countedFor[fn] = index;
            }
        });
        return rows.filter(row => row.total.count);
    }

    /** Finds a node's ancestors in logarithmic time, by skew-binary jump pointers.
     * @param {Model} model */
    function ancestry({nodes: {length, parent}}) {
        const depth = new Int32Array(length), jump = new Int32Array(length);
        for (let node = 0; node < length; node++) {
            const up = parent[node];
            if (up < 0) {
                jump[node] = node;
                continue;
            }
            const far = jump[up];
            depth[node] = depth[up] + 1;
            jump[node] = depth[up] - depth[far] === depth[far] - depth[jump[far]] ? jump[far] : up;
        }

        /** The call so many steps from a stack's outermost or innermost; -1 past its other end.
         * @param {number} node @param {number} steps @param {boolean} inverted */
        return (node, steps, inverted) => {
            if (steps > depth[node])
                return -1;
            const wanted = inverted ? depth[node] - steps : steps;
            while (depth[node] > wanted)
                node = depth[jump[node]] >= wanted ? jump[node] : parent[node];
            return node;
        };
    }

    /** @param {number} key @param {Frame | null} parent @param {Stack[]} owned @returns {Frame} */
    function frame(key, parent, owned) {
        const {count, ns, a, b} = total(owned);
        const depth = parent ? parent.depth + 1 : 0;
        return {count, ns, a, b, key, depth, parent, stacks: owned, self: noWeight(),
                children: null};
    }

    /** Gives a function that lists a frame's children, heaviest first.
     * @param {Model} model
     * @param {{inverted: boolean, byProcess: boolean,
     *          width: (weight: Weight) => number}} options */
    function splitter(model, options) {
        const call = ancestry(model);

        /** @param {Stack} stack @param {number} depth of the frame that is split */
        function childKey(stack, depth) {
            if (options.byProcess && depth === 0)
                return model.functions.length + 1 + stack.process;
            const node = call(stack.node, depth - Number(options.byProcess), options.inverted);
            return node < 0 ? -1 : model.nodes.fn[node];
        }

        /** @param {Frame} parent */
        return parent => {
            if (parent.children)
                return parent.children;
            /** @type {Map<number, Stack[]>} */
            const groups = new Map();
            for (const stack of parent.stacks) {
                const key = childKey(stack, parent.depth);
                if (key < 0)
                    add(parent.self, stack);
                else if (!groups.get(key)?.push(stack))
                    groups.set(key, [stack]);
            }
            parent.children = Array.from(groups, ([key, owned]) => frame(key, parent, owned))
                .filter(options.width).sort((a, b) => options.width(b) - options.width(a));
            return parent.children;
        };
    }

    /** The process that a frame's key stands for, if any.
     * @param {Model} model @param {number} key */
    const keyProcess = ({functions: {length}}, key) => key < length ? null : key - length - 1;

    /** @param {Model} model @param {number} key */
    function keyName(model, key) {
        const process = keyProcess(model, key);
        if (process !== null)
            return processName(model, process);
        return key < 0 ? 'all' : model.strings[model.functions.name[key]];
    }

    /** The stacks that hold a matching frame.
     * @param {Model} model @param {Stack[]} selected @param {Uint8Array} matches by key */
    function matching({nodes, functions: {length}}, selected, matches) {
        const below = new Uint8Array(nodes.length);
        for (let node = 0; node < nodes.length; node++) {
            const up = nodes.parent[node];
            below[node] = matches[nodes.fn[node]] | (up < 0 ? 0 : below[up]);
        }
        return selected.filter(({node, process}) => below[node] || matches[length + 1 + process]);
    }

    /** A side's value in a diff, as text.
     * @param {Model} model @param {number} value */
    function diffValue({diff}, value) {
        if (diff?.normalize === 'share')
            return Ui.percent(value, 1);
        return diff?.normalize === 'rate' ? `${value.toFixed(3)} CPU` : Ui.duration(value);
    }

    /** B less A. Equal sides are sums of different fractions, so they differ by rounding.
     * @param {Weight} weight */
    const change = ({a, b}) => Math.abs(b - a) > ROUNDING_ERROR * a ? b - a : 0;

    /** @param {Model} model @param {Weight} weight */
    function diffChange(model, weight) {
        const value = change(weight);
        return (value > 0 ? '+' : value < 0 ? '−' : '') + diffValue(model, Math.abs(value));
    }

    return {family, total, processName, stacks, functions, frame, splitter, keyProcess, keyName,
            matching, change, diffValue, diffChange};
})();
