/* The sampler: the kernel's stack, the user registers, and the live bytes of the user stack. */
#pragma once

#include "arch-x86.h"
#include "identity.h"

/* A copy begins and ends on this boundary, so that no chunk of it spans two pages. */
#define CHUNK_SIZE 512UL
/* A top further away than this belongs to another stack: this one is a coroutine's or a signal's.
 */
#define STACK_SIZE_PLAUSIBLE (256 * KIB * KIB)
/* What is copied of such a stack. */
#define UNKNOWN_STACK_SIZE (32 * KIB)

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct pt_regs);
} user_registers SEC(".maps");

/* How many samples the next one stands for. As the ring fills, one in N is kept at random, which
 * leaves totals unbiased. 0 past three quarters: the rest is for process records. */
static __always_inline __u32 sample_weight(void) {
    __u64 fill = ring_fill();
    return fill < 8 ? 1 : fill < 12 ? 2U << (fill - 8) * 2 : 0;
}

static __always_inline int has_user_stack(struct task_struct *task) {
    /* In exec the registers are of one image and the memory of another. */
    return !(task->flags & (PF_EXITING | PF_KTHREAD | PF_IO_WORKER)) && task->mm &&
           !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/* The main thread's stack ends where the kernel began it, and a pthread's at its thread pointer. */
static __always_inline __u64 live_stack_size(struct task_struct *task, __u64 sp, __u64 from) {
    __u64 to_start = task->mm->start_stack - sp, to_thread = arch_thread_pointer(task) - sp;
    __u64 distance = to_start < to_thread ? to_start : to_thread;
    if (distance > STACK_SIZE_PLAUSIBLE)
        return UNKNOWN_STACK_SIZE;
    return (sp + distance - from + CHUNK_SIZE) & ~(CHUNK_SIZE - 1);
}

static __always_inline __u64 sample_capacity(__u64 size) {
    __u64 capacity = STACK_COPY_SIZE_MAX;
    do {
        SIZE_CLASS(capacity, size, 1 * KIB)
        SIZE_CLASS(capacity, size, 2 * KIB)
        SIZE_CLASS(capacity, size, 4 * KIB)
        SIZE_CLASS(capacity, size, 6 * KIB)
        SIZE_CLASS(capacity, size, 10 * KIB)
        SIZE_CLASS(capacity, size, 16 * KIB)
        SIZE_CLASS(capacity, size, 32 * KIB)
        SIZE_CLASS(capacity, size, 48 * KIB)
        SIZE_CLASS(capacity, size, 80 * KIB)
    } while (0);
    return capacity;
}

/* One untouched page, as under a large unused buffer, fails the whole read: then go in chunks. */
static __always_inline void copy_stack(SampleRecord *record, __u64 size, __u64 capacity) {
    __u64 from = record->copy_address;
    if (bpf_probe_read_user(record->user, size, (void *)from) == 0)
        return;

    record->flags |= SAMPLE_HOLES;
    for (__u64 at = 0; at < capacity; at += CHUNK_SIZE) {
        /* Read anew each time, or the verifier would tell the iterations apart by its bounds. */
        if (at >= *(volatile __u32 *)&record->user_size)
            break;
        bpf_probe_read_user(record->user + at, CHUNK_SIZE, (void *)(from + at));
    }
}

static __always_inline void count_lost(__u64 slot, __u64 weight) {
    __sync_fetch_and_add(&shared.lost_samples[slot % SLOT_COUNT], weight);
}

SEC("perf_event")
int on_sample(struct pt_regs *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    if (task->pid == 0) /* idle */
        return 0;

    __u64 cookie = bpf_get_attach_cookie(context), slot = cookie % SLOT_COUNT;
    RecordHeader identity = {0};
    Visibility visibility = identify(task, &identity);
    if (visibility == TASK_UNJUDGED)
        count_lost(slot, 1);
    if (visibility != TASK_VISIBLE || (slot != SLOT_HISTORY && !(identity.slots >> slot & 1)))
        return 0;

    __u32 weight = sample_weight();
    if (weight == 0) {
        count_lost(slot, 1);
        return 0;
    }
    if (weight > 1 && (bpf_get_prandom_u32() & (weight - 1)))
        return 0;

    /* Not on the stack, which cgroup_judge() needs. */
    __u32 zero = 0;
    struct pt_regs *user = bpf_map_lookup_elem(&user_registers, &zero);
    if (!user)
        return 0;
    __u64 from = 0, size = 0;
    __u8 flags = 0;
    if (has_user_stack(task)) {
        flags = shared.copy_stacks ? SAMPLE_COPY : SAMPLE_CALLCHAIN;
        bpf_probe_read_kernel(user, sizeof(*user), (void *)bpf_task_pt_regs(task));
        from = (user->sp - ARCH_RED_ZONE_SIZE) & ~(CHUNK_SIZE - 1);
        if (flags == SAMPLE_COPY)
            size = live_stack_size(task, user->sp, from);
    }

    __u64 capacity = sample_capacity(size);
    SampleRecord *record = bpf_ringbuf_reserve(&ring, sizeof(*record) + capacity, 0);
    if (!record) {
        count_lost(slot, weight);
        return 0;
    }

    header_finish(&record->header, &identity, task, RECORD_SAMPLE);
    record->cookie = cookie;
    record->tid = task->pid == task->tgid ? identity.pid : task_number(task);
    record->weight = weight;
    record->flags = flags ? flags | arch_save_registers(record->registers, user) : 0;
    record->copy_address = from;
    bpf_get_current_comm(record->thread, sizeof(record->thread));

    long kernel_size = 0;
    if (arch_in_kernel(context))
        kernel_size = bpf_get_stack(context, record->kernel, sizeof(record->kernel), 0);
    record->kernel_depth = kernel_size > 0 ? kernel_size / sizeof(__u64) : 0;

    record->user_size = size = at_most(size, capacity);
    if (flags == SAMPLE_COPY) {
        bpf_probe_read_user(record->code, sizeof(record->code), (void *)user->ip);
        copy_stack(record, size, capacity);
    } else if (flags == SAMPLE_CALLCHAIN) {
        long chain_size =
            bpf_get_stack(context, record->user, sizeof(record->kernel), BPF_F_USER_STACK);
        record->user_size = chain_size > 0 ? chain_size : 0;
    }
    ring_submit(record, 0);
    return 0;
}
