/* The table of functions. Only the rows in sight are elements. */
'use strict';

/**
 * @typedef {{fn: number, self: Weight, total: Weight}} FunctionRow
 *
 * @typedef {object} Column
 * @property {string} title
 * @property {string} kind the class of its cells
 * @property {(row: FunctionRow) => string} text
 * @property {(row: FunctionRow) => number} [value] what it sorts by, if not its text
 */

class TopTable {
    static ROW_PX = 22;

    /** @param {HTMLElement} panel @param {Model} model */
    constructor(panel, model) {
        this.model = model;
        /** @type {FunctionRow[] | null} null until they are next drawn */
        this.all = null;
        /** @type {FunctionRow[]} */
        this.rows = [];
        this.whole = Calls.total([]);
        this.cursor = 0;
        this.columns = [...(model.diff ? this.changeColumns() : this.timeColumns()),
                        ...this.nameColumns()];
        this.order = {column: 0, descending: true};

        this.heads = this.columns.map(({title, kind}, index) =>
            Ui.element('div', {role: 'columnheader', class: kind},
                       Ui.button(title, `Sort by ${title}`, () => this.sortBy(index))));
        this.body = Ui.element('div', {role: 'rowgroup'});
        this.scroller = Ui.element('div', {class: 'scroller', tabindex: '-1'}, this.body);
        this.grid = Ui.element('div',
            {class: 'grid', role: 'grid', tabindex: '0', 'aria-label': 'Functions'},
            Ui.element('div', {class: 'grid-head'},
                       Ui.element('div', {role: 'row'}, ...this.heads)),
            this.scroller);
        this.found = Ui.element('span', {class: 'muted', role: 'status'});
        this.filter = Ui.searchBox('Filter', () => this.list(), this.grid);
        panel.append(Ui.element('div', {class: 'toolbar'}, this.filter, this.found), this.grid);

        const redraw = Ui.coalesce(() => this.draw());
        new ResizeObserver(() => this.draw()).observe(this.scroller);
        this.scroller.addEventListener('scroll', redraw);
        this.grid.addEventListener('keydown', event => this.onKey(event));
        Report.on('selection', () => {
            this.all = null;
            redraw();
        });
    }

    /** @returns {Column[]} */
    timeColumns() {
        /** @param {'self' | 'total'} part @param {string} title @returns {Column[]} */
        const pair = (part, title) => [
            {title, kind: 'bar', value: row => row[part].ns,
             text: row => Ui.percent(row[part].ns, this.whole.ns)},
            {title: `${title} time`, kind: '', value: row => row[part].ns,
             text: row => Ui.duration(row[part].ns)},
        ];
        return [...pair('self', 'Self'),
                {title: 'Samples', kind: '', value: row => row.self.count,
                 text: row => Ui.count(row.self.count)},
                ...pair('total', 'Total')];
    }

    /** @returns {Column[]} */
    changeColumns() {
        /** @param {'self' | 'total'} part @param {string} title @returns {Column[]} */
        const triple = (part, title) => [
            {title: `${title} Δ`, kind: 'change', value: row => Math.abs(Calls.change(row[part])),
             text: row => Calls.diffChange(this.model, row[part])},
            {title: `${title} A`, kind: '', value: row => row[part].a,
             text: row => Calls.diffValue(this.model, row[part].a)},
            {title: `${title} B`, kind: '', value: row => row[part].b,
             text: row => Calls.diffValue(this.model, row[part].b)},
        ];
        return [...triple('self', 'Self'), ...triple('total', 'Total')];
    }

    /** @returns {Column[]} */
    nameColumns() {
        const {strings, functions: {name, object}} = this.model;
        return [{title: 'Function', kind: 'name', text: ({fn}) => strings[name[fn]]},
                {title: 'Object', kind: 'place', text: ({fn}) => strings[object[fn]] ?? ''}];
    }

    /** @param {number} column */
    sortBy(column) {
        const again = column === this.order.column;
        this.order = {column,
                      descending: again ? !this.order.descending : !!this.columns[column].value};
        this.list();
    }

    list() {
        const {column, descending} = this.order, {value, text} = this.columns[column];
        const matcher = Ui.query(this.filter, this.found), names = this.nameColumns();
        const key = value ?? text, sign = descending ? -1 : 1;
        this.rows = (this.all ?? [])
            .filter(row => !matcher || names.some(each => matcher(each.text(row))))
            .map(row => ({row, key: key(row)}))
            .sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)) ||
                            b.row.total.ns - a.row.total.ns)
            .map(({row}) => row);

        this.heads.forEach(head => head.removeAttribute('aria-sort'));
        this.heads[column].setAttribute('aria-sort', descending ? 'descending' : 'ascending');
        const {count} = Calls.total(this.rows.map(row => row.self));
        this.found.textContent ||=
            `Functions: ${Ui.count(this.rows.length)} · self: ${Ui.samples(count)}`;
        this.grid.setAttribute('aria-rowcount', String(this.rows.length + 1));
        this.body.style.height = `${this.rows.length * TopTable.ROW_PX}px`;
        this.moveTo(0);
    }

    /** @param {FunctionRow} row @param {Column} column */
    cell(row, {kind, text, value}) {
        const shown = text(row);
        const cell = Ui.element('div', {role: 'gridcell', class: kind}, shown);
        if (!value)
            cell.title = shown;
        else if (kind === 'bar')
            cell.style.setProperty('--share', `${100 * value(row) / this.whole.ns}%`);
        else if (kind === 'change' && value(row))
            cell.className = shown.startsWith('+') ? 'more' : 'less';
        return cell;
    }

    /** @param {number} index */
    line(index) {
        const line = Ui.element('div', {
            id: `function-${index}`, role: 'row', class: index % 2 ? 'odd' : '',
            'aria-rowindex': String(index + 2), 'aria-selected': String(index === this.cursor),
        }, ...this.columns.map(column => this.cell(this.rows[index], column)));
        line.style.top = `${index * TopTable.ROW_PX}px`;
        line.addEventListener('dblclick', () => this.showInGraph(index));
        return line;
    }

    draw() {
        const {scrollTop, clientHeight} = this.scroller;
        if (!clientHeight)
            return;
        if (!this.all) {
            const stacks = Calls.stacks(this.model, Report.selection);
            this.whole = Calls.total(stacks);
            this.all = Calls.functions(this.model, stacks);
            this.list();
            return;
        }
        const first = Math.floor(scrollTop / TopTable.ROW_PX);
        const inSight = this.rows.slice(first, first + clientHeight / TopTable.ROW_PX + 2);
        this.body.replaceChildren(...inSight.map((_, offset) => this.line(first + offset)));
        this.grid.setAttribute('aria-activedescendant', `function-${this.cursor}`);
    }

    /** @param {number} index */
    moveTo(index) {
        this.cursor = Math.max(0, Math.min(index, this.rows.length - 1));
        Ui.reveal(this.scroller, this.cursor * TopTable.ROW_PX, TopTable.ROW_PX);
        this.draw();
    }

    /** @param {number} index */
    showInGraph(index) {
        if (this.rows[index])
            Report.search(`"${Calls.keyName(this.model, this.rows[index].fn)}"`);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        if (event.target instanceof HTMLButtonElement)
            return;
        const page = Math.floor(this.scroller.clientHeight / TopTable.ROW_PX);
        Ui.dispatchKey(event, {
            ArrowUp: () => this.moveTo(this.cursor - 1),
            ArrowDown: () => this.moveTo(this.cursor + 1),
            PageUp: () => this.moveTo(this.cursor - page),
            PageDown: () => this.moveTo(this.cursor + page),
            Home: () => this.moveTo(0),
            End: () => this.moveTo(Infinity),
            Enter: () => this.showInGraph(this.cursor),
            s: () => this.sortBy((this.order.column + 1) % this.columns.length),
            r: () => this.sortBy(this.order.column),
        });
    }
}

Report.addView({
    id: 'top',
    title: 'Functions',
    create: (panel, model) => new TopTable(panel, model),
    keys: [['↑ ↓ Home End', 'Move between rows'], ['Enter', 'Find it in the flame graph'],
           ['s', 'Sort by the next column'], ['r', 'Reverse the order']],
});
