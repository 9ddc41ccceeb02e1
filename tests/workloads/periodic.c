/* Work that is locked to the clock: each period begins on a multiple of its length.
 *
 * periodic sleeps|alternates PERIOD_US MS: for MS, spins in first() for two fifths of each period,
 * and then sleeps, or spins in second(). It prints the kernel's count of the nanoseconds of CPU
 * time in second(), and then in the whole loop. */
#include "clocks.h"
#include "workload.h"

static FRAME void first(long long until_ns) {
    while (clock_now_ns(CLOCK_MONOTONIC) < until_ns)
        ;
}

static FRAME long long second(long long until_ns) {
    long long before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    while (clock_now_ns(CLOCK_MONOTONIC) < until_ns)
        ;
    return clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
}

static FRAME void repeat(char **arguments, int sleeps) {
    long long period_ns = atoll(arguments[0]) * 1000, second_ns = 0;
    long long before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    long long now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (long long end_ns = now_ns + atoll(arguments[1]) * 1000000; now_ns < end_ns;) {
        long long start_ns = now_ns - now_ns % period_ns, next_ns = start_ns + period_ns;
        first(start_ns + period_ns * 2 / 5);
        if (sleeps)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){next_ns / 1000000000, next_ns % 1000000000}, NULL);
        else
            second_ns += second(next_ns);
        now_ns = clock_now_ns(CLOCK_MONOTONIC);
    }
    printf("%lld %lld\n", second_ns, clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
}

static void sleeps(char **arguments) {
    repeat(arguments, 1);
}

static void alternates(char **arguments) {
    repeat(arguments, 0);
}

int main(int argc, char **argv) {
    static const Mode modes[] = {{"sleeps", sleeps}, {"alternates", alternates}, {0}};
    REQUIRE(argc == 4);
    return run_mode(modes, argv);
}
