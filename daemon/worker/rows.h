/* Unwind rows under construction, and the distinct rules that they refer to. */
#pragma once

#include <profd/table.h>

#include "base/map.h"
#include "base/memory.h"

/* Both are TABLE_CFA_NONE. The second is for code whose description a table cannot express: unlike
 * a gap, it is not open to inference. */
enum {
    RULE_GAP = 0,
    RULE_INEXPRESSIBLE = 1,
};

/* A rule with its saves; rule.first_save is 0. */
typedef struct Rule {
    TableRule rule;
    TableSave saves[TABLE_REGISTER_COUNT];
} Rule;

typedef struct Rules {
    ARRAY(TableRule) rules;
    ARRAY(TableSave) saves;
    Map index;
} Rules;

typedef struct Rows {
    uint64_t base_address;
    ARRAY(uint32_t) addresses;
    ARRAY(uint16_t) rules;
} Rows;

Rules rules_new(void);
void rules_clear(Rules *rules);
uint16_t rules_intern(Rules *rules, const Rule *rule);
/* For the kinds that take no operands. */
uint16_t rules_intern_kind(Rules *rules, TableCfa cfa);

/* Makes @rule hold from @address on. Addresses never fall; an equal one replaces the last row. */
void rows_append(Rows *rows, uint64_t address, uint16_t rule);
void rows_clear(Rows *rows);
