/* What the workloads share. They measure their work in CPU time, so that their shape is the same on
 * any machine and under any load. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and name: never inlined, cloned or merged with its like. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static inline long long cpu_time_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* A macro, so that the samples land in the function and on the line that use it. The clock is read
 * seldom enough to take under 1% of a long spin. */
#define SPIN_US(us)                                                                                \
    for (long long end_ = cpu_time_us() + (us); cpu_time_us() < end_;)                             \
        for (long turn_ = (us) < 1000 ? 10000 : 400000; turn_ > 0; turn_--)                        \
    __asm__ volatile("")
#define SPIN_MS(ms) SPIN_US((ms)*1000LL)

/* Under the harness's Paused, says so and waits for a line or the end of input. */
static inline void pause_for_test(void) {
    char byte;
    if (getenv("WORKLOAD_PAUSES"))
        REQUIRE(write(STDOUT_FILENO, "paused\n", 7) == 7 && read(STDIN_FILENO, &byte, 1) >= 0);
}

typedef struct Mode {
    const char *name;
    void (*run)(char **arguments);
} Mode;

/* Runs the mode that argv[1] names. @modes ends with an empty entry. */
static inline int run_mode(const Mode *modes, char **argv) {
    for (; argv[1] && modes->name; modes++)
        if (strcmp(modes->name, argv[1]) == 0) {
            modes->run(argv + 2);
            return 0;
        }
    errx(2, "no such mode");
}
