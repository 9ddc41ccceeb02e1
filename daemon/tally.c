#include "tally.h"

#include "base/memory.h"

/* Programs past this many are counted together. */
#define PROGRAMS_MAX 256

void tally_done(Tally *tally) {
    TallyProgram *program = tally->programs;
    HASH_CLEAR(hh, tally->programs);
    while (program)
        free(TAKE_VALUE(program, program->hh.next));
}

static TallyProgram *tally_program(Tally *tally, const char *comm) {
    TallyProgram *program;
    HASH_FIND_STR(tally->programs, comm, program);
    if (!program && HASH_COUNT(tally->programs) >= PROGRAMS_MAX) {
        comm = "[others]";
        HASH_FIND_STR(tally->programs, comm, program);
    }
    if (!program) {
        program = NEW(TallyProgram);
        snprintf(program->comm, sizeof(program->comm), "%s", comm);
        HASH_ADD_STR(tally->programs, comm, program);
    }
    return program;
}

void tally_add(Tally *tally, const SampleRow *sample) {
    tally->samples += sample->weight;
    tally->shed_samples += sample->weight - 1;
    tally->by_end[sample->end] += sample->weight;
    if (stack_end_is_cut(sample->end))
        tally_program(tally, sample->comm)->by_end[sample->end] += sample->weight;
}

void tally_roll(Tally *tally) {
    uint64_t samples = tally->samples - TAKE_VALUE(tally->rolled_samples, tally->samples);
    uint64_t shed =
        tally->shed_samples - TAKE_VALUE(tally->rolled_shed_samples, tally->shed_samples);
    tally->shed_share = samples > 0 ? (double)shed / (double)samples : 0;
}
