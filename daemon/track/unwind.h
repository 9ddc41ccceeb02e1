/* Steps from a frame to its caller, through a sample's copy of the stack. */
#pragma once

#include <profd/table.h>

#include "base/row.h"
#include "track/arch.h"

typedef struct Unwinder {
    const Arch *arch;
    const EventSample *sample;
    uint64_t registers[REGISTER_COUNT];
    uint32_t known; /* a mask of registers */
    bool returns;   /* the program counter is past a call, rather than at an instruction */
    StackEnd end;   /* why the last step failed */
} Unwinder;

void unwinder_init(Unwinder *unwinder, const EventSample *sample);

/* An address inside the frame's current instruction. A call may be the last of its function, so a
 * return address itself can belong to the next one. */
static inline uint64_t unwinder_address(const Unwinder *unwinder) {
    return unwinder->registers[unwinder->arch->return_address] - unwinder->returns;
}

/* False at the end of the stack. */
bool unwinder_step(Unwinder *unwinder, const TableRule *rule, const TableSave *saves);
/* For code that no table describes, such as a JIT's. */
bool unwinder_step_by_frame_pointer(Unwinder *unwinder);
