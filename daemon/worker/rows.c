#include "worker/rows.h"

#include <xxhash.h>

Rules rules_new(void) {
    Rules rules = {0};
    ARRAY_PUSH(rules.rules, (TableRule){.cfa = TABLE_CFA_NONE});
    ARRAY_PUSH(rules.rules, (TableRule){.cfa = TABLE_CFA_NONE});
    return rules;
}

void rules_clear(Rules *rules) {
    ARRAY_FREE(rules->rules);
    ARRAY_FREE(rules->saves);
    map_clear(&rules->index);
}

uint16_t rules_intern(Rules *rules, const Rule *rule) {
    /* The hash stands for the rule: a file built to collide spoils only its own stacks. */
    uint64_t hash =
        XXH3_64bits(rule, offsetof(Rule, saves) + rule->rule.n_saves * sizeof(TableSave));
    uint64_t index = map_get(&rules->index, hash);
    if (index > 0)
        return (uint16_t)index;
    if (rules->rules.n > UINT16_MAX)
        return RULE_INEXPRESSIBLE;

    index = ARRAY_PUSH(rules->rules, rule->rule);
    rules->rules.items[index].first_save = (uint32_t)rules->saves.n;
    for (unsigned i = 0; i < rule->rule.n_saves; i++)
        ARRAY_PUSH(rules->saves, rule->saves[i]);
    map_put(&rules->index, hash, index);
    return (uint16_t)index;
}

uint16_t rules_intern_kind(Rules *rules, TableCfa cfa) {
    return rules_intern(rules, &(Rule){.rule.cfa = cfa});
}

void rows_append(Rows *rows, uint64_t address, uint16_t rule) {
    uint32_t relative = (uint32_t)(address - rows->base_address);
    if (rows->rules.n > 0 && rows->addresses.items[rows->rules.n - 1] == relative)
        rows->addresses.n = --rows->rules.n;
    if (rows->rules.n > 0 && rows->rules.items[rows->rules.n - 1] == rule)
        return;
    ARRAY_PUSH(rows->addresses, relative);
    ARRAY_PUSH(rows->rules, rule);
}

void rows_fill(Rows *rows, Spans *spans) {
    if (spans->n == 0)
        return;
    ARRAY_SORT(*spans, range_compare);

    Rows filled = {.base_address = rows->base_address};
    size_t next = 0;
    for (size_t i = 0; i < rows->rules.n; i++) {
        Range left = rows_range(rows, i);
        rows_append(&filled, left.start, rows->rules.items[i]);
        for (; rows->rules.items[i] == RULE_GAP && next < spans->n; next++) {
            const Span *span = &spans->items[next];
            Range part = range_intersect(span->range, left);
            if (part.start < part.end) {
                rows_append(&filled, part.start, span->rule);
                rows_append(&filled, part.end, RULE_GAP);
                left.start = part.end;
            }
            if (span->range.end > left.end)
                break;
        }
    }
    rows_clear(rows);
    *rows = filled;
}

void rows_clear(Rows *rows) {
    ARRAY_FREE(rows->addresses);
    ARRAY_FREE(rows->rules);
}
