/* Steps from a frame to its caller, through a sample's copy of the stack. */
#pragma once

#include <profd/table.h>

#include "base/arch.h"
#include "base/event.h"
#include "base/row.h"

typedef struct Unwinder {
    const Arch *arch;
    const EventSample *sample;
    uint64_t registers[REGISTER_COUNT];
    uint32_t known; /* a mask of registers */
    bool returns;   /* the program counter is past a call, rather than at an instruction */
    StackEnd end;   /* why the last step failed */
} Unwinder;

static inline const Arch *arch_of_sample(const EventSample *sample) {
    return sample->flags & SAMPLE_32_BIT ? &arch_x86_32 : &arch_x86_64;
}

/* A system call that ends in a signal has its program counter moved to the handler while it is
 * still in the kernel. The syscall instruction leaves the true one in %rcx. */
static inline bool sample_is_past_instruction(const EventSample *sample) {
    const unsigned rcx = 2;
    return sample->flags & SAMPLE_IN_SYSCALL &&
           sample->registers[rcx] == sample->registers[arch_x86_64.return_address];
}

void unwinder_init(Unwinder *unwinder, const EventSample *sample);

/* An address inside the frame's current instruction. A call may be the last of its function, so a
 * return address itself can belong to the next one. */
static inline uint64_t unwinder_address(const Unwinder *unwinder) {
    return unwinder->registers[unwinder->arch->return_address] - unwinder->returns;
}

static inline bool unwinder_stop(Unwinder *unwinder, StackEnd end) {
    unwinder->end = end;
    return false;
}

static inline bool unwinder_knows(const Unwinder *unwinder, unsigned number) {
    return unwinder->known >> number & 1;
}

static inline bool unwinder_read(const Unwinder *unwinder, uint64_t address, uint64_t *ret) {
    const EventSample *sample = unwinder->sample;
    uint64_t offset = address - sample->copy_address;
    if (offset >= sample->user_size || sample->user_size - offset < unwinder->arch->word_size)
        return false;

    const uint8_t *at = (const uint8_t *)sample->user + offset;
    if (unwinder->arch->word_size == 8) {
        memcpy(ret, at, 8);
    } else {
        uint32_t word;
        memcpy(&word, at, 4);
        *ret = word;
    }
    return true;
}

/* False at the end of the stack. TABLE_CFA_FRAME_POINTER is for track/frame-pointer.h. */
bool unwinder_step(Unwinder *unwinder, const TableRule *rule, const TableSave *saves);
/* Ends the stack at a null return address or frame pointer. */
bool unwinder_stop_at_null(Unwinder *unwinder);
