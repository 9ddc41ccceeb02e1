/* All that the probes know about x86-64. */
#pragma once

#include "common.h"

/* A leaf function keeps data, and an epilogue leaves saved registers, below the stack pointer. */
#define ARCH_RED_ZONE_SIZE 128
#define ARCH_USER32_CS 0x23

struct pt_regs {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    __u64 ip, cs, flags, sp, ss;
};

/* The start of a perf_event program's context, which the verifier knows by this name. */
struct bpf_perf_event_data {
    struct pt_regs interrupted;
};

static __always_inline int arch_in_kernel(const struct pt_regs *interrupted) {
    return (__s64)interrupted->ip < 0;
}

static __always_inline __u64 arch_thread_pointer(struct task_struct *task) {
    return task->thread.fsbase;
}

/* Stores the registers in DWARF order, and returns the SAMPLE_ flags that they imply. */
static __always_inline __u8 arch_save_registers(__u64 *out, const struct pt_regs *user) {
    out[0] = user->ax;
    out[1] = user->dx;
    out[2] = user->cx;
    out[3] = user->bx;
    out[4] = user->si;
    out[5] = user->di;
    out[6] = user->bp;
    out[7] = user->sp;
    out[8] = user->r8;
    out[9] = user->r9;
    out[10] = user->r10;
    out[11] = user->r11;
    out[12] = user->r12;
    out[13] = user->r13;
    out[14] = user->r14;
    out[15] = user->r15;
    out[16] = user->ip;
    return ((__u16)user->cs == ARCH_USER32_CS ? SAMPLE_32_BIT : 0) |
           ((__s64)user->orig_ax >= 0 ? SAMPLE_IN_SYSCALL : 0);
}
