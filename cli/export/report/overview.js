/* CPU over time, above the tabs, where a range of time is selected. A range is always a whole
 * number of the data's buckets, so that no sample is half in it. */
'use strict';

class Overview {
    static MARGIN_PX = 12;
    static TOP_PX = 20;
    static COLUMN_MIN_PX = 3;
    static COLUMN_MIN_PERIODS = 8; // fewer samples than this draw noise, not load
    static DRAG_MIN_PX = 3;
    static KEY_STEPS = 40;

    /** @param {HTMLElement} element @param {Model} model */
    constructor(element, model) {
        this.model = model;
        this.canvas = Ui.element('canvas', {
            tabindex: '0', role: 'application',
            'aria-label': 'CPU over time. The arrow keys select a range.'});
        this.all = this.addUp(() => true);
        const {nodes, functions, samples} = model;
        this.kernel = this.addUp(row => functions.kernel[nodes.fn[samples.node[row]]] === 1);
        /** @type {{process: number, ns: Float64Array} | null} */
        this.chosen = null;
        /** @type {{x: number, range: number[] | null} | null} */
        this.drag = null;
        this.redraw = Ui.coalesce(() => this.draw());
        element.append(this.canvas);
        this.listen();
    }

    listen() {
        const {canvas} = this;
        new ResizeObserver(() => this.draw()).observe(canvas);
        Report.on('theme', this.redraw);
        Report.on('selection', this.redraw);
        canvas.addEventListener('keydown', event => this.onKey(event));
        canvas.addEventListener('pointerleave', Ui.hideTooltip);
        canvas.addEventListener('pointermove', event => this.onMove(event));
        canvas.addEventListener('pointerdown', event => {
            if (event.button !== 0)
                return;
            canvas.setPointerCapture(event.pointerId);
            this.drag = {x: event.offsetX, range: null};
        });
        canvas.addEventListener('pointerup', () => {
            if (this.drag)
                Report.select({range: this.drag.range});
        });
        canvas.addEventListener('lostpointercapture', () => {
            this.drag = null;
            this.redraw();
        });
    }

    /** CPU time by bucket.
     * @param {(row: number) => boolean} takes */
    addUp(takes) {
        const {samples, time} = this.model;
        const ns = new Float64Array(time.buckets);
        for (let row = 0; row < samples.length; row++)
            if (takes(row))
                ns[samples.bucket[row]] += samples.ns[row];
        return ns;
    }

    /** That of the selected process and its descendants, if there is one. */
    chosenNs() {
        const {process} = Report.selection;
        if (process === null)
            return null;
        if (this.chosen?.process !== process) {
            const family = Calls.family(this.model, process);
            this.chosen = {process, ns: this.addUp(i => family.has(this.model.samples.process[i]))};
        }
        return this.chosen.ns;
    }

    axis() {
        const margin = Overview.MARGIN_PX;
        return new Axis(0, this.model.time.duration, margin, this.canvas.clientWidth - 2 * margin);
    }

    /** Runs of buckets that are wide enough to draw. The last takes the remainder, as a short one
     * would draw a spike from a single sample. */
    columns() {
        const {time, facts} = this.model;
        const least = Math.max(this.axis().nsPerPx * Overview.COLUMN_MIN_PX,
                               facts.periodNs * Overview.COLUMN_MIN_PERIODS);
        const run = Math.ceil(least / time.bucketNs);
        const count = Math.max(1, Math.floor(time.buckets / run));
        return Array.from({length: count}, (_, i) => {
            const first = i * run, end = i === count - 1 ? time.buckets : first + run;
            const from = first * time.bucketNs, to = Math.min(end * time.bucketNs, time.duration);
            let recorded = to - from;
            for (let gap = 0; gap < time.gaps.length; gap++)
                recorded -= Axis.clamp(time.gaps.end[gap], from, to) -
                    Axis.clamp(time.gaps.start[gap], from, to);
            /** @param {Float64Array} ns */
            const cpus = ns =>
                recorded > 0 ? ns.subarray(first, end).reduce((a, b) => a + b, 0) / recorded : 0;
            return {from, to, recorded, cpus};
        });
    }

    draw() {
        const {context, height} = Ui.surface(this.canvas);
        const axis = this.axis(), columns = this.columns(), chosen = this.chosenNs();
        const peak = Math.max(...columns.map(column => column.cpus(this.all)));
        const pxPerCpu = (height - Overview.TOP_PX - 2) / (peak || 1);
        /** @param {Float64Array} ns @param {string} color @param {number} alpha */
        const area = (ns, color, alpha) => {
            context.beginPath();
            context.moveTo(axis.left, height);
            for (const {from, to, cpus} of columns) {
                const y = height - cpus(ns) * pxPerCpu;
                context.lineTo(Math.round(axis.x(from)), y);
                context.lineTo(Math.round(axis.x(to)), y);
            }
            context.lineTo(axis.left + axis.width, height);
            context.globalAlpha = alpha;
            context.fillStyle = Ui.color(color);
            context.fill();
            context.globalAlpha = 1;
        };
        axis.drawTicks(context, height);
        area(this.all, 'background', 1);
        area(this.all, chosen ? 'border' : 'process', 1);
        area(chosen ?? this.kernel, chosen ? 'accent' : 'path', 0.9);
        axis.drawGaps(context, this.model.time.gaps, Overview.TOP_PX, height);
        this.drawRange(context, axis, height);
        const figure = peak.toPrecision(peak < 10 ? 2 : 3);
        const legend = chosen ? [['accent', '■'], ['muted', 'selected process ']]
            : [['process', '■'], ['muted', 'user '], ['path', '■'], ['muted', 'kernel ']];
        Overview.drawCaption(context, axis, peak ? [...legend, ['text', ` peak ${figure} CPUs`]]
                                                 : [['text', 'no samples']]);
    }

    /** In place of the last labels of the axis.
     * @param {CanvasRenderingContext2D} context @param {Axis} axis
     * @param {string[][]} parts each a colour and a text */
    static drawCaption(context, axis, parts) {
        context.font = `10px ${Ui.color('sans')}`;
        const widths = parts.map(([, text]) => context.measureText(`${text} `).width);
        let left = widths.reduce((x, width) => x - width, axis.left + axis.width);
        const covered = axis.ticks().find(({x}) => x > left - Axis.TICK_GAP_PX / 2)?.x ?? left;
        const x = Math.min(covered + 1, left - 6);
        context.clearRect(x, 0, axis.left + axis.width - x, Overview.TOP_PX - 2);
        parts.forEach(([color, text], i) => {
            context.fillStyle = Ui.color(color);
            context.fillText(text, left, 10);
            left += widths[i];
        });
    }

    /** @param {CanvasRenderingContext2D} context @param {Axis} axis @param {number} height */
    drawRange(context, axis, height) {
        const range = this.drag?.range ?? Report.selection.range;
        if (!range)
            return;
        const [left, right] = range.map(ns => Math.round(axis.x(ns)));
        const top = Overview.TOP_PX;
        context.globalAlpha = 0.68;
        context.fillStyle = Ui.color('background');
        context.fillRect(0, top, left, height);
        context.fillRect(right, top, this.canvas.clientWidth, height);
        context.globalAlpha = 1;
        context.fillStyle = Ui.color('accent');
        context.fillRect(left, top - 2, right - left, 2);
        for (const x of [left, right])
            context.fillRect(x - 1, top - 2, 2, height);
    }

    /** @param {number} from @param {number} to */
    snap(from, to) {
        const {bucketNs, buckets, duration} = this.model.time;
        const first = Axis.clamp(Math.round(from / bucketNs), 0, buckets - 1);
        const end = to >= duration ? buckets : Math.max(Math.round(to / bucketNs), first + 1);
        return [first * bucketNs, end * bucketNs];
    }

    /** @param {PointerEvent} event */
    onMove(event) {
        const axis = this.axis(), {drag} = this, ns = axis.time(event.offsetX);
        if (drag && (drag.range || Math.abs(event.offsetX - drag.x) >= Overview.DRAG_MIN_PX)) {
            const anchor = axis.time(drag.x);
            drag.range = this.snap(Math.min(anchor, ns), Math.max(anchor, ns));
            Ui.showTooltip(event, Ui.duration(drag.range[1] - drag.range[0]));
            this.redraw();
            return;
        }
        const column = this.columns().find(({to}) => ns <= to);
        if (!column)
            return;
        const chosen = this.chosenNs();
        const rows = [['At', Axis.clock(this.model.facts, column.from)]];
        if (column.recorded > 0)
            rows.push(['CPUs busy', column.cpus(this.all).toFixed(2)],
                      ['In the kernel', column.cpus(this.kernel).toFixed(2)]);
        if (column.recorded > 0 && chosen)
            rows.push(['Selected process', column.cpus(chosen).toFixed(2)]);
        if (column.recorded < column.to - column.from)
            rows.push(['Not recorded', Ui.duration(column.to - column.from - column.recorded)]);
        Ui.showTooltip(event, `${Ui.duration(column.from)} – ${Ui.duration(column.to)}`, rows);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        if (event.key === 'Escape')
            Report.select({range: null});
        const sign = Number(event.key === 'ArrowRight') - Number(event.key === 'ArrowLeft');
        if (!sign || event.altKey)
            return;
        event.preventDefault();
        const {bucketNs, buckets} = this.model.time;
        const step = Math.ceil(buckets / Overview.KEY_STEPS) * bucketNs, whole = buckets * bucketNs;
        const {range} = Report.selection;
        const [from, to] = range ?? (sign > 0 ? [0, step] : [whole - step, whole]);
        const move = range ? Axis.clamp(sign * step, -from, whole - to) : 0;
        Report.select({range: event.shiftKey && range ? this.snap(from, to + sign * step)
                                                      : this.snap(from + move, to + move)});
    }
}

Report.addView({
    id: 'overview',
    title: 'CPU over time',
    keys: [['drag', 'Select a range'], ['← →', 'Begin a range, or move it'],
           ['Shift ← →', 'Move its end'], ['Esc', 'Clear it']],
    applies: model => !model.diff && model.time.duration > 0,
    create: (element, model) => void new Overview(element, model),
});
