/* The process timeline: its controls, and what the pointer and the keys do. Zooming changes only
 * this view; a range that is selected above it sets the zoom, and which processes are listed. */
'use strict';

class Timeline {
    static SPAN_MIN_NS = 10e3;
    static ZOOM_STEP = 1.5;
    static NOTCH_PX = 50;
    static DRAG_MIN_PX = 4;

    /** @param {HTMLElement} element @param {Model} model */
    constructor(element, model) {
        this.model = model;
        this.source = new ProcessRows(model);
        /** @type {ProcessRow[]} */
        this.rows = [];
        this.cursor = 0;
        this.range = Report.selection.range;
        this.from = this.range?.[0] ?? 0;
        this.to = this.range?.[1] ?? model.time.duration;
        /** @type {{x: number, from: number, moved: boolean} | null} */
        this.drag = null;

        this.canvas = Ui.element('canvas');
        this.holder = Ui.element('div', {}, this.canvas);
        this.scroller = Ui.element('div', {
            class: 'scroller', tabindex: '0', role: 'application', 'aria-label': 'Process timeline',
        }, this.holder);
        this.status = Ui.element('span', {'aria-live': 'polite'});
        this.tally = Ui.element('span', {class: 'muted'});
        this.redraw = Ui.coalesce(() => this.draw());
        element.append(this.toolbar(), this.scroller,
                       Ui.element('div', {class: 'statusbar'}, this.status));
        this.relist();
        this.listen();
        this.listenToPointer();
    }

    toolbar() {
        const hint = 'Filter by command, pid or block';
        const input = Ui.element('input', {type: 'search', placeholder: hint, 'aria-label': hint});
        input.addEventListener('input', () => this.refilter({text: input.value.toLowerCase()}));
        input.addEventListener('keydown', ({key}) => {
            if (key === 'Enter' || key === 'Escape')
                this.scroller.focus();
        });
        const legend = [['process', 'Process'], ['path', 'Critical path'], ['failure', 'Failed'],
                        ['wait', 'Waiting for a child'], ['block', 'Block']].map(([kind, label]) =>
            Ui.element('span', {}, Ui.element('i', {class: kind}), label));
        return Ui.element(
            'div', {class: 'toolbar'}, input,
            Ui.toggle('Critical path', 'Only the processes that set the wall time',
                      critical => this.refilter({critical})),
            Ui.toggle('Failed', 'Only the processes that failed',
                      failed => this.refilter({failed})),
            Ui.button('Reset zoom', 'Key: 0', () => this.look(0, Infinity)),
            this.tally, Ui.element('span', {class: 'spacer'}),
            Ui.element('div', {class: 'legend'}, ...legend));
    }

    listen() {
        new ResizeObserver(() => this.draw()).observe(this.scroller);
        for (const name of ['scroll', 'focus', 'blur'])
            this.scroller.addEventListener(name, this.redraw);
        this.scroller.addEventListener('keydown', event => this.onKey(event));
        Report.on('theme', this.redraw);
        Report.on('selection', () => {
            if (Report.selection.range !== this.range) {
                this.range = Report.selection.range;
                const [from, to] = this.range ?? [0, Infinity];
                this.look(from, to - from);
                this.relist();
            }
            this.redraw();
        });
    }

    listenToPointer() {
        const {canvas} = this;
        canvas.addEventListener('wheel', event => this.onWheel(event), {passive: false});
        canvas.addEventListener('pointermove', event => this.onMove(event));
        canvas.addEventListener('pointerleave', Ui.hideTooltip);
        canvas.addEventListener('pointerdown', event => {
            if (event.button !== 0)
                return;
            canvas.setPointerCapture(event.pointerId);
            this.drag = {x: event.offsetX, from: this.from, moved: false};
        });
        canvas.addEventListener('pointerup', event => {
            if (this.drag && !this.drag.moved)
                this.onClick(event);
        });
        canvas.addEventListener('lostpointercapture', () => {
            this.drag = null;
        });
        canvas.addEventListener('dblclick', event => {
            if (event.offsetX > this.axis().left && this.rows[this.rowAt(event)])
                this.lookAtCursor();
        });
    }

    /** @param {Partial<ProcessRows['filter']>} change */
    refilter(change) {
        Object.assign(this.source.filter, change);
        this.source.folded.clear();
        this.cursor = 0;
        this.relist();
    }

    relist() {
        const {rows, matched} = this.source.list(), all = this.model.processes.length;
        this.rows = rows;
        this.tally.textContent = `${matched < all ? `${Ui.count(matched)} of ` : ''}${
            Ui.count(all)} ${all === 1 ? 'process' : 'processes'}`;
        this.holder.style.height =
            `${TimelinePainter.HEAD_PX + rows.length * TimelinePainter.ROW_PX}px`;
        this.moveCursor(this.cursor);
    }

    axis() {
        const width = this.scroller.clientWidth;
        const left = Math.round(Axis.clamp(width * 0.27, 250, 380));
        return new Axis(this.from, this.to, left, width - left - 12);
    }

    draw() {
        const {scroller} = this;
        if (!scroller.clientHeight)
            return;
        this.canvas.style.height = `${scroller.clientHeight}px`;
        new TimelinePainter(this.canvas, this.source, this.axis()).paint(
            this.rows, scroller.scrollTop, document.activeElement === scroller ? this.cursor : -1);
    }

    /** @param {number} from @param {number} span both are brought within the recording */
    look(from, span) {
        const {duration} = this.model.time;
        const fitted = Math.min(Math.max(span, Timeline.SPAN_MIN_NS), duration);
        this.from = Axis.clamp(from, 0, duration - fitted);
        this.to = this.from + fitted;
        this.redraw();
    }

    /** @param {number} factor @param {number} ns the time that stays in its place */
    zoom(factor, ns) {
        const span = this.to - this.from, next = Math.max(span * factor, Timeline.SPAN_MIN_NS);
        this.look(ns - (ns - this.from) * next / span, next);
    }

    lookAtCursor() {
        const {process} = this.rows[this.cursor], {start, end} = this.model.processes;
        const from = Math.max(start[process], 0), span = end[process] - from;
        this.look(from - span * 0.02, span * 1.04);
    }

    /** @param {number} index */
    moveCursor(index) {
        const {ROW_PX, HEAD_PX} = TimelinePainter, {scroller} = this;
        this.cursor = Axis.clamp(index, 0, this.rows.length - 1);
        const top = this.cursor * ROW_PX, row = this.rows[this.cursor];
        scroller.scrollTop = Math.min(
            top, Math.max(scroller.scrollTop, top + ROW_PX + HEAD_PX - scroller.clientHeight));
        this.status.textContent = row ? this.describeRow(row) : 'No process matches.';
        this.redraw();
    }

    /** @param {ProcessRow} row */
    describeRow({process, blocks: lane}) {
        const {source, model: {blocks, strings}} = this;
        const NAMED_MAX = 20; // more than fit on the line
        const parts = lane?.slice(0, NAMED_MAX).map(block => `${strings[blocks.name[block]]}: ${
            Ui.duration(blocks.end[block] - blocks.start[block])}`);
        const details = parts ?? source.describe(process, NaN).map(pair => pair.join(': '));
        return [source.title(process), ...details].join('  ·  ');
    }

    choose() {
        const {process} = this.rows[this.cursor];
        Report.select({process: process === Report.selection.process ? null : process});
    }

    fold() {
        const {process, parent} = this.rows[this.cursor];
        if (parent && !this.source.folded.delete(process))
            this.source.folded.add(process);
        this.relist();
    }

    /** @param {MouseEvent} event */
    rowAt({offsetY}) {
        const y = offsetY - TimelinePainter.HEAD_PX;
        return y < 0 ? -1 : Math.floor((y + this.scroller.scrollTop) / TimelinePainter.ROW_PX);
    }

    /** @param {PointerEvent} event */
    onClick(event) {
        const index = this.rowAt(event), row = this.rows[index];
        if (!row)
            return;
        this.moveCursor(index);
        if (row.parent && event.offsetX < TimelinePainter.indent(row) + TimelinePainter.INDENT_PX)
            this.fold();
        else
            this.choose();
    }

    /** @param {PointerEvent} event */
    onMove(event) {
        const {drag, source} = this, axis = this.axis();
        if (drag && (drag.moved || Math.abs(event.offsetX - drag.x) >= Timeline.DRAG_MIN_PX)) {
            drag.moved = true;
            this.look(drag.from + (drag.x - event.offsetX) * axis.nsPerPx, this.to - this.from);
        }
        const row = drag?.moved ? undefined : this.rows[this.rowAt(event)];
        const {blocks, strings} = this.model;
        const ns = event.offsetX < axis.left ? NaN : axis.time(event.offsetX);
        const block = row?.blocks?.find(
            i => blocks.start[i] - axis.nsPerPx <= ns && ns <= blocks.end[i] + axis.nsPerPx);
        if (block !== undefined)
            Ui.showTooltip(event, strings[blocks.name[block]], source.describeBlock(block));
        else if (row && !row.blocks)
            Ui.showTooltip(event, source.title(row.process), source.describe(row.process, ns));
        else
            Ui.hideTooltip();
    }

    /** A pinch arrives as the wheel with Ctrl.
     * @param {WheelEvent} event */
    onWheel(event) {
        const axis = this.axis(), notches = Axis.clamp(event.deltaY / Timeline.NOTCH_PX, -1, 1);
        const sideways = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
        Ui.hideTooltip();
        if (event.ctrlKey || event.metaKey)
            this.zoom(Timeline.ZOOM_STEP ** notches, axis.time(event.offsetX));
        else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
            this.look(this.from + sideways * axis.nsPerPx, this.to - this.from);
        else
            return;
        event.preventDefault();
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const span = this.to - this.from, middle = this.from + span / 2;
        const page = Math.floor(this.scroller.clientHeight / TimelinePainter.ROW_PX) - 2;
        /** @type {Record<string, () => void>} */
        const actions = {
            ArrowUp: () => this.moveCursor(this.cursor - 1),
            ArrowDown: () => this.moveCursor(this.cursor + 1),
            PageUp: () => this.moveCursor(this.cursor - page),
            PageDown: () => this.moveCursor(this.cursor + page),
            Home: () => this.moveCursor(0),
            End: () => this.moveCursor(Infinity),
            ArrowLeft: () => this.look(this.from - span / 8, span),
            ArrowRight: () => this.look(this.from + span / 8, span),
            '+': () => this.zoom(1 / Timeline.ZOOM_STEP, middle),
            '-': () => this.zoom(Timeline.ZOOM_STEP, middle),
            0: () => this.look(0, Infinity),
            z: () => this.lookAtCursor(),
            Enter: () => this.choose(),
            ' ': () => this.fold(),
        };
        const action = actions[event.key === '=' ? '+' : event.key];
        if (!action || !this.rows.length || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        Ui.hideTooltip();
        action();
    }
}

Report.addView({
    id: 'timeline',
    title: 'Timeline',
    keys: [['↑ ↓', 'Move to a process'], ['Enter', 'Select it, with its descendants'],
           ['Space', 'Fold its children'], ['z', 'Zoom to it, as a double click does'],
           ['+ -', 'Zoom, as Ctrl and the wheel do'], ['← →', 'Pan, as dragging does'],
           ['0', 'Reset the zoom']],
    applies: model => model.processes.length > 0,
    create: (element, model) => void new Timeline(element, model),
});
