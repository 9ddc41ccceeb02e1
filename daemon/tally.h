/* What became of this run's samples, for `profctl status`. */
#pragma once

#include <uthash.h>

#include "base/event.h"
#include "base/row.h"

typedef struct TallyProgram {
    UT_hash_handle hh;
    char comm[COMM_SIZE];
    uint64_t by_end[STACK_END_COUNT];
} TallyProgram;

/* All zeroes is a start. Counts are by weight. */
typedef struct Tally {
    uint64_t samples, by_end[STACK_END_COUNT];
    uint64_t shed_samples; /* stood for by others rather than taken */
    uint64_t lost_samples, lost_events;
    TallyProgram *programs; /* those with cut stacks */

    double shed_share; /* between the last two rolls */
    uint64_t rolled_samples, rolled_shed_samples;
} Tally;

void tally_done(Tally *tally);
void tally_add(Tally *tally, const SampleRow *sample);
void tally_roll(Tally *tally);
