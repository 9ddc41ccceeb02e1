/* The sampler: the kernel's stack, the user registers, and the live bytes of the user stack. */
#pragma once

#include "arch-x86.h"
#include "identity.h"
#include "runtimes.h"

/* A copy begins and ends on this boundary, so that no chunk of it spans two pages. */
#define CHUNK_SIZE 512UL
/* Every size class is a multiple of this. */
#define BLOCK_SIZE (2 * KIB)
/* A top further away than this is another stack's: this one is a coroutine's or a signal's. */
#define STACK_SIZE_PLAUSIBLE (256 * KIB * KIB)
/* What is copied of such a stack. */
#define UNKNOWN_STACK_SIZE (32 * KIB)

typedef struct Block {
    __u8 chunks[BLOCK_SIZE / CHUNK_SIZE][CHUNK_SIZE];
} Block;

/* What is known of a sample before there is room for it. */
typedef struct SamplePlan {
    RecordHeader identity;
    __u64 cookie, copy_address;
    __u32 weight, flags;
    RuntimeSummary runtime;
} SamplePlan;

/* How many samples the next one stands for. As the ring fills, one in N is kept at random, which
 * leaves totals unbiased. 0 past three quarters: the rest is for process records. */
static __always_inline __u32 sample_weight(void) {
    __u64 fill = ring_fill();
    return fill < 8 ? 1 : fill < 12 ? 2U << (fill - 8) * 2 : 0;
}

static __always_inline struct pt_regs *user_registers(struct task_struct *task) {
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* In exec the registers are of one image and the memory of another. The threads that io_uring and
 * vhost add to a process have no stack pointer. */
static __always_inline int has_user_stack(struct task_struct *task, __u64 sp) {
    return !(task->flags & (PF_EXITING | PF_KTHREAD)) && task->mm && sp != 0 &&
           !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/* Has the thread's runtime take its notes, and returns how much of the stack to copy. The main
 * thread's stack ends where the kernel began it, and a pthread's at its thread pointer. */
__noinline int sample_prepare_copy(SamplePlan *plan, __u64 sp) {
    if (!plan)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    RuntimeThread thread = {arch_thread_pointer(task), sp};
    runtime_sample(&plan->runtime, &thread);

    __u64 to_start = task->mm->start_stack - sp, to_thread = thread.pointer - sp;
    __u64 distance = to_start < to_thread ? to_start : to_thread;
    if (thread.stack_top)
        distance = thread.stack_top - 1 - sp;
    if (distance > STACK_SIZE_PLAUSIBLE)
        return UNKNOWN_STACK_SIZE;
    return (sp + distance - plan->copy_address + CHUNK_SIZE) & ~(CHUNK_SIZE - 1);
}

/* Reads @block, which is @at bytes into the copy, in chunks. Those that fail become zeroes. */
__noinline int copy_block(const SampleRecord *record, Block *block, __u64 at) {
    if (!record || !block)
        return 0;
    for (__u64 i = 0; i < BLOCK_SIZE / CHUNK_SIZE && at < record->user_size; i++, at += CHUNK_SIZE)
        bpf_probe_read_user(block->chunks[i], CHUNK_SIZE, (void *)(record->copy_address + at));
    return 0;
}

/* Fills in all but the copy of the stack. @user is the start of record->user. */
__noinline int sample_describe(struct bpf_perf_event_data *context, const SamplePlan *plan,
                               SampleRecord *record, Block *user) {
    if (!plan || !record || !user)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    header_finish(&record->header, &plan->identity, RECORD_SAMPLE);
    record->cookie = plan->cookie;
    record->tid = task->pid == task->tgid ? plan->identity.pid : task_number(task);
    record->weight = plan->weight;
    record->flags = plan->flags;
    record->copy_address = plan->copy_address;
    record->runtime = plan->runtime;
    bpf_get_current_comm(record->thread, sizeof(record->thread));
    __builtin_memset(record->code, 0, sizeof(record->code));

    long kernel_size = 0;
    if (arch_in_kernel(&context->interrupted))
        kernel_size = bpf_get_stack(context, record->kernel, sizeof(record->kernel), 0);
    record->kernel_depth = kernel_size > 0 ? kernel_size / sizeof(__u64) : 0;
    if (plan->flags == 0)
        return 0;

    struct pt_regs registers;
    bpf_probe_read_kernel(&registers, sizeof(registers), user_registers(task));
    record->flags |= arch_save_registers(record->registers, &registers);
    if (plan->flags == SAMPLE_COPY) {
        bpf_probe_read_user(record->code, sizeof(record->code), (void *)registers.ip);
    } else {
        long chain_size = bpf_get_stack(context, user, sizeof(record->kernel), BPF_F_USER_STACK);
        record->user_size = chain_size > 0 ? chain_size : 0;
    }
    return 0;
}

static __always_inline void count_lost(__u64 cookie, __u64 weight) {
    __sync_fetch_and_add(&shared.lost_samples[cookie % SLOT_COUNT], weight);
}

static __always_inline int sample_send(struct bpf_perf_event_data *context, const SamplePlan *plan,
                                       __u64 size, __u64 capacity) {
    SampleRecord *record = bpf_ringbuf_reserve(&ring, sizeof(*record) + capacity, 0);
    if (!record) {
        count_lost(plan->cookie, plan->weight);
        return 0;
    }
    record->user_size = size = at_most(size, capacity);
    sample_describe(context, plan, record, (Block *)record->user);

    /* One untouched page, as under a large unused buffer, fails the whole read. */
    if (size > 0 && bpf_probe_read_user(record->user, size, (void *)plan->copy_address) < 0) {
        record->flags |= SAMPLE_HOLES;
#pragma nounroll
        for (__u64 at = 0; at < capacity; at += BLOCK_SIZE)
            copy_block(record, (Block *)(record->user + at), at);
    }
    ring_submit(record, 0);
    return 0;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    if (task->pid == 0) /* idle, which only cpu-clock can be told to leave out */
        return 0;

    SamplePlan plan = {.cookie = bpf_get_attach_cookie(context)};
    __u64 slot = plan.cookie % SLOT_COUNT;
    Visibility visibility = identify(task, &plan.identity);
    if (visibility == TASK_UNJUDGED)
        count_lost(plan.cookie, 1);
    if (visibility != TASK_VISIBLE || (slot != SLOT_HISTORY && !(plan.identity.slots >> slot & 1)))
        return 0;

    plan.weight = sample_weight();
    if (plan.weight == 0) {
        count_lost(plan.cookie, 1);
        return 0;
    }
    if (plan.weight > 1 && (bpf_get_prandom_u32() & (plan.weight - 1)))
        return 0;

    __u64 sp = user_registers(task)->sp;
    plan.copy_address = (sp - ARCH_RED_ZONE_SIZE) & ~(CHUNK_SIZE - 1);
    if (has_user_stack(task, sp))
        plan.flags = shared.copy_stacks ? SAMPLE_COPY : SAMPLE_CALLCHAIN;
    __u64 size = plan.flags == SAMPLE_COPY ? (__u32)sample_prepare_copy(&plan, sp) : 0;

    SIZE_CLASS(size, 2 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 4 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 6 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 10 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 16 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 32 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 48 * KIB, sample_send, context, &plan, size);
    SIZE_CLASS(size, 80 * KIB, sample_send, context, &plan, size);
    return sample_send(context, &plan, size, STACK_COPY_SIZE_MAX);
}
