/* Go: tells which of its three stacks a thread is on, and copies those that its callers are on.
 *
 * Thread-local storage points to a g, which describes a stack, and that to the thread's m. The
 * runtime changes g and the stack pointer at different moments, so only the second is believed. */
#pragma once

#include <profd/go.h>

#include "arch-x86.h"
#include "notes.h"

#define GO_PAGE_SIZE (4 * KIB)
/* How far below the thread pointer g is looked for, in words. It is the first, unless C code has
 * thread-local variables too. */
#define GO_PLACE_MAX 64
#define GO_PLACES_LIKELY 16
/* Without a C library, the thread pointer is this close to the start of the m. */
#define GO_M_SIZE 512
/* What is copied of a stack's top if nothing says where it was left, as after a signal. */
#define GO_BLIND_SIZE (16 * KIB)

/* The start of a g, in every version. */
typedef struct GoG {
    __u64 low, high, unused[4], m, saved_sp, saved_pc;
} GoG;

/* An m begins with the system stack's g. The signal stack's is a word nearer from Go 1.25 on, and
 * the goroutine follows it at a fixed distance. */
#define GO_M_SIGNAL_NEW 72
#define GO_M_SIGNAL_OLD 80
#define GO_SIGNAL_TO_GOROUTINE 112

/* Too large for the 512 bytes of stack that a chain of calls has in all. */
typedef struct GoScratch {
    GoG user, system, signal;
} GoScratch;

SCRATCH(GoScratch, go_scratch)

/* Reads the g at @address. It is all zeroes unless it belongs to @m, if that is given. */
__noinline int go_read_g(GoG *g, __u64 address, __u64 m) {
    if (!g)
        return 0;
    if (may_be_pointer(address) && bpf_probe_read_user(g, sizeof(*g), (void *)address) == 0 &&
        (m == 0 || g->m == m))
        return 1;
    *g = (GoG){0};
    return 0;
}

static __always_inline __u64 go_register(__u64 offset) {
    __u64 value = 0;
    char *registers = (char *)bpf_task_pt_regs(bpf_get_current_task_btf());
    bpf_probe_read_kernel(&value, sizeof(value), registers + offset);
    return value;
}

static __always_inline int go_is_on(const GoG *g, __u64 sp) {
    return sp - g->low <= g->high - g->low;
}

/* Where @m has the signal stack's g, if it is an m. Else 0. */
__noinline int go_check_m(__u64 m) {
    GoScratch *scratch = go_scratch_get();
    if (!scratch || !may_be_pointer(m) || !go_read_g(&scratch->system, user_word(m), m))
        return 0;
    if (go_read_g(&scratch->system, user_word(m + GO_M_SIGNAL_NEW), m))
        return GO_M_SIGNAL_NEW;
    return go_read_g(&scratch->system, user_word(m + GO_M_SIGNAL_OLD), m) ? GO_M_SIGNAL_OLD : 0;
}

__noinline int go_try_place(RuntimeState *state, RuntimeThread *thread, __u64 place) {
    GoScratch *scratch = go_scratch_get();
    if (!state || !thread || !scratch ||
        !go_read_g(&scratch->user, user_word(thread->pointer - 8 * place), 0) ||
        !go_is_on(&scratch->user, thread->sp))
        return 0;
    state->place = place;
    state->version = go_check_m(scratch->user.m);
    return state->version != 0;
}

__noinline int go_find(RuntimeState *state, RuntimeThread *thread) {
    GoScratch *scratch = go_scratch_get();
    if (!thread || !scratch || !may_be_pointer(thread->pointer))
        return 0;
    if (go_try_place(state, thread, 1))
        return 1;

    /* To try every place would slow other programs down. Go also keeps g in a register, which shows
     * that it is worth it. Under C that has taken the register, chance finds the place in time. */
    if (!go_read_g(&scratch->user, go_register(offsetof(struct pt_regs, r14)), 0) ||
        scratch->user.low >= scratch->user.high || !go_check_m(scratch->user.m))
        return go_try_place(state, thread, 2 + bpf_get_prandom_u32() % GO_PLACES_LIKELY);
#pragma nounroll
    for (__u64 place = 2; place <= GO_PLACE_MAX; place++)
        if (go_try_place(state, thread, place))
            return 1;
    return 0;
}

/* A page at a time, since one that was never touched fails the whole read. */
__noinline int go_copy(__u64 from, __u64 to) {
    if (from == 0 || from >= to)
        return 0;
    __u64 limit = (from & ~(GO_PAGE_SIZE - 1)) + GO_COPY_SIZE_MAX;
    to = to < limit ? to : limit;
    notes_put(from, to - from);
#pragma nounroll
    for (int i = 0; i < GO_COPY_SIZE_MAX / GO_PAGE_SIZE && from < to; i++) {
        __u64 size = at_most(to - from, GO_PAGE_SIZE - from % GO_PAGE_SIZE);
        notes_copy(from, size);
        from += size;
    }
    return 0;
}

/* A thread of the C library's may have frames above what Go takes for the top of its stack. */
static __always_inline __u64 go_pthread_top(const RuntimeThread *thread, __u64 sp) {
    __u64 start = bpf_get_current_task_btf()->mm->start_stack;
    return start - sp < thread->pointer - sp ? start : thread->pointer;
}

__noinline int go_note(RuntimeState *state, RuntimeThread *thread) {
    GoScratch *scratch = go_scratch_get();
    if (!state || !thread || !scratch)
        return 0;
    GoG *user = &scratch->user, *system = &scratch->system, *signal = &scratch->signal;
    __u64 current = user_word(thread->pointer - 8 * state->place);
    go_read_g(user, current, 0);
    __u64 m = user->m, sp = thread->sp;
    if (!may_be_pointer(m) || !go_read_g(system, user_word(m), m))
        return 0;
    __u64 goroutine = user_word(m + state->version + GO_SIGNAL_TO_GOROUTINE);
    if (!go_read_g(user, goroutine, m))
        goroutine = 0;
    notes_put(goroutine, user->low);
    notes_put(user->high, user->saved_sp);
    notes_put(user->saved_pc, system->saved_sp);

    int has_libc = thread->pointer - m > GO_M_SIZE;
    __u64 system_top = has_libc ? go_pthread_top(thread, system->saved_sp) : system->high;
    if (go_is_on(user, sp)) {
        thread->stack_top = user->high;
        /* C may have called back. */
        return has_libc ? go_copy(system->saved_sp, system_top) : 0;
    }

    __u64 from = user->high - at_most(user->high - user->low, GO_BLIND_SIZE);
    go_read_g(signal, user_word(m + state->version), m);
    if (go_is_on(signal, sp)) {
        thread->stack_top = signal->high;
        go_copy(system_top - GO_BLIND_SIZE, system_top);
        return go_copy(from, user->high);
    }

    if (!has_libc && go_is_on(system, sp))
        thread->stack_top = system->high;
    /* A call of the vDSO leaves g as it is, and the stack pointer in a register that it may save.
     */
    __u64 kept = go_register(offsetof(struct pt_regs, r12));
    if (current == goroutine && kept >= user->low && kept < from)
        from = kept;
    if (current != goroutine && go_is_on(user, user->saved_sp))
        from = user->saved_sp;
    return go_copy(from, user->high);
}
