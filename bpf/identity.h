/* Who a task is, and whether anyone wants it recorded.
 *
 * profd sees its own PID namespace and those below it. Tasks elsewhere, and tasks in excluded
 * cgroups, are dropped here, before anything about them reaches the ring. */
#pragma once

#include "common.h"

/* Where the daemon stands; see locate_daemon(). */
__u32 own_pid_level;
__u64 own_pid_namespace;
__u64 own_cgroup_root;

typedef struct CgroupVerdict {
    __u32 generation;
    __u32 slots;
} CgroupVerdict;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CGROUP_RULES_MAX);
    __type(key, CgroupRuleKey);
    __type(value, CgroupRule);
} cgroup_rules SEC(".maps");

/* By cgroup id. Forgetting one only costs judging it again. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, CgroupVerdict);
} cgroup_verdicts SEC(".maps");

/* Half of the kernel's usual pid_max. */
#define CHOSEN_MAX 16384

/* By pid. A process that does not fit is counted as a lost event. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CHOSEN_MAX);
    __type(key, __s32);
    __type(value, Chosen);
} chosen SEC(".maps");

static __always_inline struct upid *pid_number(struct pid *pid, __u32 level) {
    /* Namespaces nest 32 deep at most, but older verifiers must see the product bounded. */
    __u64 offset = at_most((__u64)level * bpf_core_type_size(struct upid), 4 * KIB);
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) + offset;
}

/* The thread's id in the daemon's namespace, or 0 if it has none there. */
static __always_inline __s32 task_number(struct task_struct *task) {
    if (own_pid_level == 0)
        return task->pid;

    struct pid *pid = task->thread_pid;
    if (pid->level < own_pid_level)
        return 0;
    struct upid *number = pid_number(pid, own_pid_level);
    return (__u64)BPF_CORE_READ(number, ns) == own_pid_namespace ? BPF_CORE_READ(number, nr) : 0;
}

/* The thread's id in its own namespace, as gettid() gives it. */
static __always_inline __s32 task_own_number(struct task_struct *task) {
    struct pid *pid = task->thread_pid;
    if (pid->level == 0)
        return task->pid;
    struct upid *number = pid_number(pid, pid->level);
    return BPF_CORE_READ(number, nr);
}

static __always_inline __u32 rule_apply(const CgroupRuleKey *key, CgroupVerdict *verdict) {
    CgroupRule *rule = bpf_map_lookup_elem(&cgroup_rules, key);
    if (!rule)
        return 0;
    verdict->slots |= rule->slots;
    return rule->node;
}

/* Adds the name of the cgroup at @address to @record. Returns its parent's address, or 0 if it is
 * the root, which has no name. */
__noinline __u64 cgroup_add_name(CgroupRecord *record, __u64 address) {
    struct cgroup *cgroup = (void *)address, *parent = BPF_CORE_READ(cgroup, self.parent, cgroup);
    if (!record || !parent || address == own_cgroup_root)
        return 0;
    bpf_probe_read_kernel_str(record->names[record->depth++ % CGROUP_DEPTH_MAX], CGROUP_NAME_SIZE,
                              BPF_CORE_READ(cgroup, kn, name));
    return (__u64)parent;
}

/* Applies the rules for the name at @level, from the root, below the rule @node. Returns the node
 * for the next level. */
__noinline __u32 cgroup_apply_rules(CgroupRecord *record, __u32 level, __u32 node,
                                    CgroupVerdict *verdict) {
    if (!record || !verdict || level >= record->depth)
        return 0;
    CgroupRuleKey key __attribute__((aligned(8))) = {.parent = CGROUP_NODE_ANY};
    bpf_probe_read_kernel_str(key.name, sizeof(key.name),
                              record->names[(record->depth - 1 - level) % CGROUP_DEPTH_MAX]);
    rule_apply(&key, verdict);
    key.parent = node;
    return rule_apply(&key, verdict);
}

/* Judges a cgroup by its path, and sends the path to the daemon. Returns 0 if the ring is full. */
__noinline int cgroup_judge(__u64 address, __u64 id) {
    CgroupVerdict verdict = {.generation = shared.cgroup_generation};
    CgroupRecord *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
    if (!record)
        return 0;
    record->header.type = RECORD_CGROUP;
    record->header.cgroup_id = id;

    /* Of a deeper path the outer levels are kept, since rules start at the root. */
    record->depth = 0;
    for (int i = 0; i < 4 * CGROUP_DEPTH_MAX && address; i++)
        address = cgroup_add_name(record, address);
    for (__u32 level = 0, node = CGROUP_NODE_ROOT; level < CGROUP_DEPTH_MAX; level++)
        node = cgroup_apply_rules(record, level, node, &verdict);

    if (verdict.slots & SLOTS_EXCLUDING)
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    else
        ring_submit(record, 0);
    bpf_map_update_elem(&cgroup_verdicts, &id, &verdict, BPF_ANY);
    return 1;
}

typedef enum Visibility {
    TASK_VISIBLE,
    TASK_FOREIGN,
    TASK_EXCLUDED,
    TASK_UNJUDGED, /* the ring had no room for its cgroup */
} Visibility;

/* Fills in all of @header but its type, time and parent, or as much as it takes to refuse @task. */
static __always_inline Visibility identify(struct task_struct *task, RecordHeader *header) {
    struct task_struct *leader = task->group_leader;
    header->pid = task_number(leader);
    if (header->pid == 0)
        return TASK_FOREIGN;
    header->start_ns = leader->start_boottime;
    header->uid = task->real_cred->uid.val;

    header->cgroup_id = task->cgroups->dfl_cgrp->kn->id;
    CgroupVerdict *verdict = bpf_map_lookup_elem(&cgroup_verdicts, &header->cgroup_id);
    if (!verdict || verdict->generation != shared.cgroup_generation) {
        /* Read again as a plain number. The task may have moved, so its id is too. */
        struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
        header->cgroup_id = BPF_CORE_READ(cgroup, kn, id);
        if (!cgroup_judge((__u64)cgroup, header->cgroup_id))
            return TASK_UNJUDGED;
        verdict = bpf_map_lookup_elem(&cgroup_verdicts, &header->cgroup_id);
        if (!verdict)
            return TASK_UNJUDGED;
    }
    if (verdict->slots & SLOTS_EXCLUDING)
        return TASK_EXCLUDED;

    header->slots = shared.system_slots | verdict->slots;
    header->own_tid = task_own_number(task);
    bpf_probe_read_kernel_str(header->comm, sizeof(header->comm), leader->comm);
    if (shared.chosen_slots) {
        Chosen *entry = bpf_map_lookup_elem(&chosen, &header->pid);
        if (entry)
            header->slots |= entry->slots & shared.chosen_slots;
    }
    return TASK_VISIBLE;
}

static __always_inline void header_finish(RecordHeader *out, const RecordHeader *identity,
                                          RecordType type) {
    *out = *identity;
    out->type = type;
    out->time_ns = bpf_ktime_get_boot_ns();
}

/* The daemon runs this once, in its own context, before it attaches the probes. */
SEC("raw_tp")
int locate_daemon(void *context) {
    struct task_struct *task = (void *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    own_pid_level = BPF_CORE_READ(pid, level);
    struct upid *number = pid_number(pid, own_pid_level);
    own_pid_namespace = (__u64)BPF_CORE_READ(number, ns);
    own_cgroup_root = (__u64)BPF_CORE_READ(task, nsproxy, cgroup_ns, root_cset, dfl_cgrp);
    return 0;
}
