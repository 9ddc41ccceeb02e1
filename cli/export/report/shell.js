/* The page around the views: tabs, theme, keys, and the selection that all views share.
 *
 * Scripts load in the order ui.js, model.js, shell.js, the views; the page starts once all have
 * run. A view is made when its tab is first shown. It follows the events "selection" and "theme",
 * and watches its own size. The view with the id "overview" has no tab: it lies above them. */
'use strict';

/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {(element: HTMLElement, model: Model) => void} create
 * @property {(model: Model) => boolean} [applies] whether this report has it; by default, yes
 * @property {string[][]} [keys] for the help: each a key and what it does
 *
 * @typedef {object} Selected
 * @property {number[] | null} range from and to, in nanoseconds since the profile's start
 * @property {number | null} process an index; it stands for its descendants too
 */

/* exported Report */
const Report = (() => {
    const ORDER = ['flame', 'top', 'timeline', 'facts'];
    const KEYS = [['1 … 9', 'Show that tab'], ['/', 'Search'], ['x', 'Clear the selection'],
                  ['c', 'Go to CPU over time'], ['t', 'Light or dark'], ['?', 'This help']];
    /** @type {View[]} */
    const views = [];
    /** @type {{view: View, tab: HTMLElement, panel: HTMLElement, made: boolean}[]} */
    const tabs = [];
    /** @type {Selected} */
    const selection = {range: null, process: null};
    const events = new EventTarget();
    const prefersDark = matchMedia('(prefers-color-scheme: dark)');
    /** @type {Model} */
    let model;

    /** @param {'selection' | 'theme' | 'search'} name @param {EventListener} listener */
    const on = (name, listener) => events.addEventListener(name, listener);

    /** @param {Partial<Selected>} change */
    function select(change) {
        Object.assign(selection, change);
        events.dispatchEvent(new Event('selection'));
    }

    /** @param {boolean} dark */
    function setTheme(dark) {
        document.documentElement.dataset.theme = dark ? 'dark' : 'light';
        events.dispatchEvent(new Event('theme'));
    }

    const isDark = () => document.documentElement.dataset.theme === 'dark';

    /** @param {string} id */
    function show(id) {
        Ui.hideTooltip();
        for (const {view, tab, panel} of tabs) {
            panel.hidden = view.id !== id;
            tab.setAttribute('aria-selected', String(!panel.hidden));
            tab.tabIndex = panel.hidden ? -1 : 0;
        }
        const shown = tabs.find(({view}) => view.id === id);
        if (shown && !shown.made) {
            shown.made = true;
            shown.view.create(shown.panel, model);
        }
    }

    /** Turns to the flame graph, and searches there.
     * @param {string} query */
    function search(query) {
        show('flame');
        events.dispatchEvent(new CustomEvent('search', {detail: query}));
    }

    /** @param {string} selector @returns {HTMLElement | null} */
    const find = selector => document.querySelector(selector);

    /** @param {string} selector */
    const inShownPanel = selector => find(`.panel:not([hidden]) ${selector}`);

    /** @param {View} view @param {number} index */
    function addTab(view, index) {
        const tab = Ui.button(view.title, `Key: ${index + 1}`, () => show(view.id));
        const panel = Ui.element('section', {
            id: `view-${view.id}`, class: 'panel', role: 'tabpanel', 'aria-label': view.title});
        tab.setAttribute('role', 'tab');
        tab.setAttribute('aria-controls', panel.id);
        tab.addEventListener('keydown', ({key}) => {
            const step = Number(key === 'ArrowRight') - Number(key === 'ArrowLeft');
            if (!step)
                return;
            const next = tabs[(index + step + tabs.length) % tabs.length];
            show(next.view.id);
            next.tab.focus();
        });
        Ui.byId('tabs').append(tab);
        Ui.byId('panels').append(panel);
        tabs.push({view, tab, panel, made: false});
    }

    function showSelection() {
        const {range, process} = selection;
        const chips = [];
        if (range)
            chips.push(Ui.button(`${Ui.duration(range[0])} – ${Ui.duration(range[1])}`,
                                 'Show all of the time', () => select({range: null})));
        if (process !== null)
            chips.push(Ui.button(Calls.processName(model, process), 'Show all processes',
                                 () => select({process: null})));
        Ui.byId('selection').replaceChildren(...chips);
    }

    /** @param {View[]} shown */
    function fillHelp(shown) {
        for (const {title, keys} of [{title: 'Everywhere', keys: KEYS}, ...shown]) {
            if (!keys)
                continue;
            const cells = keys.flatMap(([key, does]) =>
                [Ui.element('dt', {}, Ui.element('kbd', {}, key)), Ui.element('dd', {}, does)]);
            Ui.byId('keys').append(Ui.element('section', {}, Ui.element('h2', {}, title),
                                              Ui.element('dl', {}, ...cells)));
        }
    }

    const showHelp = () => /** @type {HTMLDialogElement} */ (Ui.byId('help')).showModal();

    /** @param {KeyboardEvent} event */
    function onKey(event) {
        if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey ||
            event.target instanceof HTMLInputElement || document.querySelector('dialog[open]'))
            return;
        const numbered = tabs[Number(event.key) - 1];
        if (numbered) {
            show(numbered.view.id);
            (inShownPanel('[tabindex="0"]') ?? numbered.tab).focus();
        } else if (event.key === '/') {
            inShownPanel('input')?.focus();
        } else if (event.key === 'x') {
            select({range: null, process: null});
        } else if (event.key === 'c') {
            find('#overview [tabindex]')?.focus();
        } else if (event.key === 't') {
            setTheme(!isDark());
        } else if (event.key === '?') {
            showHelp();
        } else {
            return;
        }
        event.preventDefault();
    }

    /** @param {Model} decoded */
    function start(decoded) {
        model = decoded;
        setTheme(prefersDark.matches);
        prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
        Ui.byId('theme').addEventListener('click', () => setTheme(!isDark()));
        Ui.byId('show-help').addEventListener('click', showHelp);
        document.addEventListener('keydown', onKey);
        on('selection', showSelection);

        const shown = views.filter(view => view.applies?.(model) ?? true);
        shown.sort((a, b) => ORDER.indexOf(a.id) - ORDER.indexOf(b.id));
        fillHelp(shown);
        shown.filter(view => view.id !== 'overview').forEach(addTab);
        shown.find(view => view.id === 'overview')?.create(Ui.byId('overview'), model);
        if (tabs.length)
            show(tabs[0].view.id);
    }

    /** @param {View} view */
    const addView = view => void views.push(view);

    return {addView, selection, select, on, show, search, isDark, start};
})();
