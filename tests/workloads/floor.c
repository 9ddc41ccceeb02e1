/* The least that a profiler can cost: while this is paused the kernel does its part, and nothing is
 * made of it. */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "workload.h"

static int open_event(struct perf_event_attr attributes, int pid, int cpu) {
    attributes.size = sizeof(attributes);
    attributes.type = PERF_TYPE_SOFTWARE;
    int event = syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, 0);
    REQUIRE(event >= 0);
    return event;
}

/* sampler PID HZ: interrupts PID to run a BPF program that does nothing. */
static void sampler(char **arguments) {
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load;
    load.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    load.insn_cnt = 2;
    load.insns = (uintptr_t)return_zero;
    load.license = (uintptr_t) "Dual MIT/GPL";
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    REQUIRE(program >= 0);

    struct perf_event_attr timer = {.config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / atoi(arguments[1])};
    REQUIRE(ioctl(open_event(timer, atoi(arguments[0]), -1), PERF_EVENT_IOC_SET_BPF, program) == 0);
    pause_for_test();
}

/* side-band CPU: has the mappings made on CPU reported, to a buffer that is never read. */
static void side_band(char **arguments) {
    struct perf_event_attr reports = {.config = PERF_COUNT_SW_DUMMY, .mmap = 1, .mmap2 = 1};
    int event = open_event(reports, -1, atoi(arguments[0]));
    /* The kernel overwrites a read-only buffer, rather than stop when it is full. */
    REQUIRE(mmap(NULL, 17 * getpagesize(), PROT_READ, MAP_SHARED, event, 0) != MAP_FAILED);
    pause_for_test();
}

int main(int argc, char **argv) {
    static const Mode modes[] = {{"sampler", sampler}, {"side-band", side_band}, {0}};
    REQUIRE(argc >= 3);
    return run_mode(modes, argv);
}
