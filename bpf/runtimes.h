/* Finds out which runtime a process has, and has it take notes for each sample.
 *
 * A runtime is one header with two global functions. NAME_find() tells whether the sampled thread
 * runs it, from the thread's memory alone, so that it works from a process's first sample; it fills
 * in what it wants remembered. NAME_note() then writes its notes, at each sample. */
#pragma once

#include "go.h"
#include "notes.h"
#include "python.h"

#define RUNTIMES(X) X(RUNTIME_PYTHON, python) X(RUNTIME_GO, go)

/* A runtime may start at any time, so a process with none is searched again: at each of its first
 * samples, then after a share of the samples so far, and in the end at a fixed interval. */
#define SEARCH_AGE_SHARE 16
#define SEARCH_INTERVAL_MAX 64

typedef struct RuntimeProcess {
    __u64 start_ns, exec_id;
    __u32 samples, due;
    RuntimeState state;
} RuntimeProcess;

/* By the kernel's own pid. Forgetting one only costs a search. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __s32);
    __type(value, RuntimeProcess);
} runtime_processes SEC(".maps");

static __always_inline void runtime_search(RuntimeProcess *process, RuntimeThread *thread) {
    if (++process->samples < process->due)
        return;
    __u32 interval = process->samples / SEARCH_AGE_SHARE;
    process->due =
        process->samples + (interval < SEARCH_INTERVAL_MAX ? interval : SEARCH_INTERVAL_MAX);

    RuntimeState state = {0};
#define FIND(runtime, name)                                                                        \
    if (state.kind == RUNTIME_NONE && name##_find(&state, thread))                                 \
        state.kind = runtime;
    RUNTIMES(FIND)
#undef FIND
    if (state.kind != RUNTIME_NONE)
        process->state = state;
}

/* Sends the current thread's notes, and describes them in @summary, which begins as zeroes. */
__noinline int runtime_sample(RuntimeSummary *summary, RuntimeThread *thread) {
    Notes *notes = notes_get();
    if (!summary || !thread || !notes)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    __s32 key = task->tgid;
    RuntimeProcess fresh = {task->group_leader->start_boottime, task->self_exec_id};
    RuntimeProcess *process = bpf_map_lookup_elem(&runtime_processes, &key);
    if (!process || process->start_ns != fresh.start_ns || process->exec_id != fresh.exec_id) {
        bpf_map_update_elem(&runtime_processes, &key, &fresh, BPF_ANY);
        process = bpf_map_lookup_elem(&runtime_processes, &key);
        if (!process)
            return 0;
    }
    if (process->state.kind == RUNTIME_NONE)
        runtime_search(process, thread);

    RuntimeState *state = &process->state;
    notes->record =
        (RuntimeRecord){RECORD_RUNTIME, bpf_get_smp_processor_id(), notes->record.serial + 1};
#define NOTE(runtime, name)                                                                        \
    if (state->kind == (runtime))                                                                  \
        name##_note(state, thread);
    RUNTIMES(NOTE)
#undef NOTE
    notes_send(notes);
    *summary = (RuntimeSummary){state->kind, state->version, notes->record.cpu,
                                notes->record.serial, notes->record.at};
    return 0;
}
