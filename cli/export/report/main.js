/* Runs last: reads the data, fills the header, and starts the page. */
'use strict';

(() => {
    /** @param {Facts} facts */
    const title = facts => facts.command || `${facts.kind} ${facts.name}`.trim();

    /** What makes a profile less than whole is said on every tab.
     * @param {Model} model */
    function warnings(model) {
        const sides = model.diff ? [model.diff.baseline, model] : [model];
        /** @type {[string, (side: {facts: Facts, totals: Totals}) => number][]} */
        const kinds = [['lost samples', ({facts}) => facts.lostSamples],
                       ['lost events', ({facts}) => facts.lostEvents],
                       ['lost marks', ({facts}) => facts.lostMarks],
                       ['cut stacks', ({totals}) => totals.cutSamples]];
        return kinds.flatMap(([label, read]) => {
            const count = sides.reduce((sum, side) => sum + read(side), 0);
            return count ? [' · ', Ui.element('b', {}, `${label}: ${Ui.count(count)}`)] : [];
        });
    }

    const model = decodeModel(Ui.byId('data').textContent ?? '');
    const {diff, facts, totals} = model;
    const heading = diff ? `A: ${diff.names[0]} → B: ${diff.names[1]}` : title(facts);
    const figures = diff ?
        `${Ui.count(diff.baseline.totals.samples)} → ${Ui.samples(totals.samples)}` :
        `${Ui.duration(facts.durationNs)} · ${Ui.duration(totals.ns)} of CPU · ` +
        Ui.samples(totals.samples);

    document.title = `${heading} – profd`;
    Ui.byId('title').append(heading);
    Ui.byId('summary').append(figures, ...warnings(model));
    Report.start(model);
})();
