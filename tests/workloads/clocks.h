/* For the workloads that keep time in nanoseconds. */
#pragma once

#include <time.h>

static inline long long clock_now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
