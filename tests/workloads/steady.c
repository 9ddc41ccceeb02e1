/* steady MS: for each line of input, takes equal small steps for MS under a stack like a
 * compiler's. Then it prints the nanoseconds of CPU time that a step took, and the share of its
 * time that went to interruptions.
 *
 * A machine's speed wanders by more than a sampler costs. But an interruption makes one step many
 * times longer than its neighbours, at any speed, and so can be timed by itself. */
#include <stdint.h>

#include "clocks.h"
#include "workload.h"

/* With these frames the stack is about 3 KB deep. */
#define DEPTH 16
#define FRAME_SIZE 160
/* The steps wander over 256 KB, so that they suffer when a sampler evicts it from the caches. */
#define TABLE_SIZE (1 << 16)
#define LOADS_A_STEP 16
/* A step takes about 0.1 µs. A sample takes under 30, even in a virtual machine; past the upper
 * bound, something else had the CPU. */
#define INTERRUPTION_MIN_NS 700
#define INTERRUPTION_MAX_NS 64000

static volatile uint32_t table[TABLE_SIZE];

static FRAME void take_steps(long long duration_ns) {
    long long steps = 0, working_ns = 0, interrupted_ns = 0, before_us = cpu_time_us();
    long long last_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (uint32_t at = 0; working_ns < duration_ns; steps++) {
        for (int i = 0; i < LOADS_A_STEP; i++)
            at = table[at];
        long long now_ns = clock_now_ns(CLOCK_MONOTONIC), step_ns = now_ns - last_ns;
        last_ns = now_ns;
        if (step_ns < INTERRUPTION_MIN_NS)
            working_ns += step_ns;
        else if (step_ns < INTERRUPTION_MAX_NS)
            interrupted_ns += step_ns;
    }
    printf("%f %f\n", (cpu_time_us() - before_us) * 1e3 / steps, 1.0 * interrupted_ns / working_ns);
    fflush(stdout);
}

static FRAME void descend(int depth, long long duration_ns) {
    char frame[FRAME_SIZE];
    __asm__ volatile("" : : "r"(frame) : "memory");
    if (depth > 0)
        descend(depth - 1, duration_ns);
    else
        take_steps(duration_ns);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    for (uint32_t i = 0; i < TABLE_SIZE; i++)
        table[i] = (i * 20077 + 12345) % TABLE_SIZE; /* one cycle through all of it */
    while (getchar() == '\n')
        descend(DEPTH, atoll(argv[1]) * 1000000);
    return 0;
}
