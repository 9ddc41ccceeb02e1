/* Runs the programs of call frame information. */
#pragma once

#include "worker/cfi.h"
#include "worker/machine.h"
#include "worker/rows.h"

/* Appends the rows of every function, with RULE_GAP between them. */
void interpret_cfi(const Cfi *cfi, const Machine *machine, Rules *rules, Rows *rows);
