/* All that the unwinder knows about x86-64, and the 32-bit programs that it runs. */
#pragma once

#include "base/event.h"

/* Registers have their DWARF numbers, which differ between the two. */
typedef struct Arch {
    uint8_t word_size;
    uint8_t stack_pointer, frame_pointer, return_address;
    uint32_t callee_saved;               /* a mask */
    uint8_t from_sample[REGISTER_COUNT]; /* where a sample has each register */
} Arch;

static inline const Arch *arch_of_sample(const EventSample *sample) {
    static const Arch x86_64 = {
        .word_size = 8,
        .stack_pointer = 7,
        .frame_pointer = 6,
        .return_address = 16,
        .callee_saved = 1 << 3 | 1 << 6 | 0xf << 12,
        .from_sample = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
    };
    static const Arch x86_32 = {
        .word_size = 4,
        .stack_pointer = 4,
        .frame_pointer = 5,
        .return_address = 8,
        .callee_saved = 1 << 3 | 1 << 5 | 1 << 6 | 1 << 7,
        .from_sample = {0, 2, 1, 3, 7, 6, 4, 5, 16},
    };
    return sample->flags & SAMPLE_32_BIT ? &x86_32 : &x86_64;
}
