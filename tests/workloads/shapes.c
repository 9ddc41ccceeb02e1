/* shapes MODE [ARGUMENT...]: stacks of known shape. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "workload.h"

#define SPINNER(name)                                                                              \
    static FRAME void name(int ms) {                                                               \
        SPIN_MS(ms);                                                                               \
    }

SPINNER(sixty)
SPINNER(thirty)
SPINNER(ten)
SPINNER(leaf)
SPINNER(elsewhere)

static FRAME void shares(char **arguments) {
    for (int round = atoi(arguments[0]); round > 0; round--) {
        sixty(60);
        thirty(30);
        ten(10);
    }
}

static FRAME void recurse(int depth, int ms) {
    if (depth > 1)
        recurse(depth - 1, ms);
    else
        leaf(ms);
}

static FRAME void deep(char **arguments) {
    recurse(atoi(arguments[0]), 200);
}

static FRAME void tenth_in_recursion(char **arguments) {
    for (int round = atoi(arguments[0]); round > 0; round--) {
        elsewhere(90);
        recurse(5, 10);
    }
}

static FRAME void large_frame(char **arguments) {
    char *space = alloca(atoi(arguments[0]));
    memset(space, 1, atoi(arguments[0]));
    __asm__ volatile("" : : "r"(space) : "memory");
    recurse(3, 200);
}

static FRAME __attribute__((noreturn)) void never_returns(void) {
    SPIN_MS(200);
    _exit(0);
}

/* Built without alignment or reordering, its return address is the first byte of neighbour(). */
static FRAME void ends_in_call(char **arguments) {
    (void)arguments;
    never_returns();
}

static FRAME void neighbour(char **arguments) {
    puts(arguments[0]);
}

static volatile sig_atomic_t handled;

static FRAME void handler(int signal) {
    leaf(200); /* NOLINT(bugprone-signal-handler): it only reads a clock */
    handled = signal;
}

static FRAME void interrupted(char **arguments) {
    (void)arguments;
    REQUIRE(signal(SIGALRM, handler) != SIG_ERR);
    ualarm(20000, 0);
    while (!handled)
        continue;
}

static FRAME void *first_thread(void *unused) {
    prctl(PR_SET_NAME, "first");
    leaf(200);
    return unused;
}

static FRAME void *second_thread(void *unused) {
    prctl(PR_SET_NAME, "second");
    leaf(100);
    return unused;
}

static FRAME void threads(char **arguments) {
    (void)arguments;
    pthread_t first, second;
    REQUIRE(pthread_create(&first, NULL, first_thread, NULL) == 0);
    REQUIRE(pthread_create(&second, NULL, second_thread, NULL) == 0);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

/* The coarse clock is read in the vDSO whatever the clock source is. */
static FRAME void read_clock(char **arguments) {
    (void)arguments;
    struct timespec now;
    for (long long end = cpu_time_us() + 200000; cpu_time_us() < end;)
        for (int i = 0; i < 20000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static FRAME void read_random(char **arguments) {
    (void)arguments;
    static char buffer[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    for (long long end = cpu_time_us() + 200000; cpu_time_us() < end;)
        REQUIRE(read(fd, buffer, sizeof(buffer)) > 0);
}

/* A path spells its number in calls to zero() and one(), lowest bit first, and ends in a function
 * that tells the number's parity, so that a stack pieced together from two others shows. */
enum {
    PATH_BITS = 16,
    HOT_PATH = 0xffff,
};

typedef void Step(unsigned path, int level, int us);
static Step zero, one;

static FRAME void even(int us) {
    SPIN_US(us);
}

static FRAME void odd(int us) {
    SPIN_US(us);
}

#define STEP(path, level, us)                                                                      \
    ((level) == PATH_BITS ? (__builtin_parity(path) ? odd : even)(us)                              \
                          : ((path) >> (level)&1 ? one : zero)(path, (level) + 1, us))

static FRAME void zero(unsigned path, int level, int us) {
    STEP(path, level, us);
}

static FRAME void one(unsigned path, int level, int us) {
    STEP(path, level, us);
}

/* COUNT paths for MICROSECONDS each, and the hot one for 10 ms after every thousand. */
static FRAME void paths(char **arguments) {
    unsigned count = atoi(arguments[0]), hot = HOT_PATH;
    for (unsigned path = 0; path < count; path++) {
        STEP(path, 0, atoi(arguments[1]));
        if (path % 1000 == 0)
            STEP(hot, 0, 10000);
    }
}

int main(int argc, char **argv) {
    static const Mode modes[] = {
        {"shares", shares},
        {"deep", deep},
        {"tenth-in-recursion", tenth_in_recursion},
        {"large-frame", large_frame},
        {"noreturn", ends_in_call},
        {"neighbour", neighbour},
        {"signal", interrupted},
        {"threads", threads},
        {"vdso", read_clock},
        {"kernel", read_random},
        {"paths", paths},
        {0},
    };
    (void)argc;
    return run_mode(modes, argv);
}
