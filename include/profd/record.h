/* What the BPF programs and the daemon share: the records in the ring, and the maps' layouts. */
#pragma once

#include <linux/types.h>

/* Sessions are bits in a mask that every record carries. Slot 0 is always-on sampling. */
#define SLOT_COUNT 32
#define SLOT_HISTORY 0
#define SLOT_FIRST_SESSION 2
/* In cgroup rules the first two slots exclude. They take turns, so that a reload leaves no gap. */
#define SLOTS_EXCLUDING 3U
/* The BPF cookie of a perf event, which tells its samples apart. */
#define COOKIE(slot, period_ns) ((__u64)(period_ns) << 8 | (slot))
#define COOKIE_PERIOD_NS(cookie) ((__s64)((cookie) >> 8))

#define COMM_SIZE 16
/* Enough for a long link line; the kernel allows megabytes. */
#define ARGUMENTS_SIZE_MAX (32 * 1024)
#define STACK_COPY_SIZE_MAX (128 * 1024)
/* The kernel's default perf_event_max_stack. */
#define CALLCHAIN_DEPTH_MAX 127
#define CGROUP_DEPTH_MAX 16
#define CGROUP_NAME_SIZE 256
/* General registers in DWARF order, then the program counter. */
#define REGISTER_COUNT 17
/* Enough of the code at the program counter to tell a prologue or an epilogue by. */
#define SAMPLE_CODE_SIZE 32

typedef enum RecordType {
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_EXIT,
    RECORD_REAP,     /* an ExitRecord with the final counts; of its task, only pid and start hold */
    RECORD_EXCLUDED, /* a bare header: the process is in a cgroup that must not be recorded */
    RECORD_SAMPLE,
    RECORD_CGROUP,
    RECORD_RUNTIME,
} RecordType;

typedef struct RecordHeader {
    __u32 type;
    __u32 slots; /* the sessions that want this process */
    __u64 time_ns;
    __u64 start_ns; /* with the pid, the process's identity */
    __u64 cgroup_id;
    __s32 pid, ppid; /* as numbered in profd's PID namespace; ppid is 0 in a sample */
    __u32 uid;
    __s32 own_tid; /* the task as its own PID namespace numbers it, which is how marks name it */
    char comm[COMM_SIZE];
} RecordHeader;

typedef struct ForkRecord {
    RecordHeader header;
    __s32 forker_own_tid;
    __u32 unused;
} ForkRecord;

typedef struct ExecRecord {
    RecordHeader header;
    __u64 file_size_bytes; /* of the executable */
    __s64 file_mtime_ns;
    __u32 arguments_size;
    __u8 arguments_truncated;
    __u8 file_is_new;
    __u8 unused[2];
    char arguments[];
} ExecRecord;

typedef struct ExitRecord {
    RecordHeader header;
    __u64 cpu_ns;
    __u64 max_rss_pages;
    __u32 wait_status;
    __s32 waiter_tid; /* the thread of @ppid that was blocked for this exit, or 0 */
    __u64 waited_ns;
} ExitRecord;

enum {
    SAMPLE_COPY = 1 << 0,       /* @user is the stack from @copy_address on */
    SAMPLE_CALLCHAIN = 1 << 1,  /* @user is addresses, found by frame pointers */
    SAMPLE_HOLES = 1 << 2,      /* parts of the copy could not be read, and are zeroes */
    SAMPLE_32_BIT = 1 << 3,     /* the registers are those of a 32-bit program */
    SAMPLE_IN_SYSCALL = 1 << 4, /* the program counter is past the instruction that is running */
};

typedef enum RuntimeKind {
    RUNTIME_NONE,
    RUNTIME_PYTHON,
    RUNTIME_GO,
    RUNTIME_COUNT,
} RuntimeKind;

/* A sample's notes from its language's runtime: 1,000 frames of distinct Python functions. */
#define RUNTIME_NOTES_SIZE_MAX (192 * 1024)

/* A piece of the notes for the next sample of a CPU. Its bytes follow. */
typedef struct RuntimeRecord {
    __u32 type;
    __u16 cpu, serial;
    __u32 at, size;
} RuntimeRecord;

typedef struct RuntimeSummary {
    __u16 kind;    /* RuntimeKind */
    __u16 version; /* as the runtime numbers them */
    __u16 cpu, serial;
    __u32 notes_size;
} RuntimeSummary;

typedef struct SampleRecord {
    RecordHeader header;
    __u64 cookie;
    __s32 tid;
    __u16 weight;
    __u8 flags;
    __u8 kernel_depth;
    char thread[COMM_SIZE];
    __u64 registers[REGISTER_COUNT];
    __u8 code[SAMPLE_CODE_SIZE]; /* from the program counter on; zeroes if it could not be read */
    __u64 copy_address;
    __u32 user_size;
    RuntimeSummary runtime;
    __u64 kernel[CALLCHAIN_DEPTH_MAX];
    __u8 user[];
} SampleRecord;

/* Sent before the first record from a cgroup, which may be gone by the time that one is read. */
typedef struct CgroupRecord {
    RecordHeader header;
    __u32 depth;
    __u32 unused;
    /* The name of the Nth cgroup above it is at N % CGROUP_DEPTH_MAX. */
    char names[CGROUP_DEPTH_MAX][CGROUP_NAME_SIZE];
} CgroupRecord;

#define RECORD_SIZE_MAX (sizeof(SampleRecord) + STACK_COPY_SIZE_MAX)

/* Rules are a trie of cgroup names, so that they also cover cgroups that do not exist yet. */
#define CGROUP_NODE_ROOT 1
#define CGROUP_NODE_ANY 2 /* the parent of a unit's name, which matches at any depth */
#define CGROUP_NODE_FIRST 3
#define CGROUP_RULES_MAX 1024

typedef struct CgroupRuleKey {
    __u32 parent;
    char name[CGROUP_NAME_SIZE];
} CgroupRuleKey;

typedef struct CgroupRule {
    __u32 node;
    __u32 slots; /* whose rules end here */
    __u32 users; /* whose rules end here or below */
} CgroupRule;

/* A process that sessions chose by pid, or that inherited them. */
typedef struct Chosen {
    __u64 start_ns; /* 0 if the daemon added it */
    __u32 slots;
    __u32 unused;
} Chosen;

/* In memory that both sides map. */
typedef struct Shared {
    /* Written by the daemon. */
    __u32 system_slots;      /* sessions that want every process */
    __u32 chosen_slots;      /* sessions that name processes */
    __u32 inherited_slots;   /* those of them that include descendants */
    __u32 cgroup_generation; /* a change makes each cgroup be judged and announced again */
    __u32 copy_stacks;
    __u32 may_wake; /* cleared by the record that wakes the daemon */

    /* Written by the probes. */
    __u64 lost_events;
    __u64 lost_samples[SLOT_COUNT];
} Shared;
