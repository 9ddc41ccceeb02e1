/* processes MODE [ARGUMENT...]: processes and threads that begin and end in known ways. */
#include <pthread.h>

#include "workload.h"

#define SELF "/proc/self/exe"

/* exit CODE [ANYTHING...] */
static void exit_with(char **arguments) {
    _exit(atoi(arguments[0]));
}

/* storm COUNT: runs "child exit CODE NUMBER", four at a time, and prints their pids. */
static void storm(char **arguments) {
    for (int i = 0; i < atoi(arguments[0]); i++) {
        char code[16], number[16];
        snprintf(code, sizeof(code), "%d", i % 251);
        snprintf(number, sizeof(number), "%d", i);
        if (i >= 4)
            REQUIRE(wait(NULL) > 0);
        pid_t pid = fork();
        if (pid == 0)
            REQUIRE(execl(SELF, "child", "exit", code, number, NULL) == 0);
        REQUIRE(pid > 0);
        printf("%d\n", pid);
    }
    while (wait(NULL) > 0)
        continue;
}

/* forks COUNT: the shortest processes there are. */
static void forks(char **arguments) {
    for (volatile int left = atoi(arguments[0]); left > 0; left--) {
        if (vfork() == 0)
            _exit(0);
        REQUIRE(wait(NULL) > 0);
    }
}

static pthread_barrier_t barrier;

static void *leave_together(void *whole_group) {
    pthread_barrier_wait(&barrier);
    if (whole_group)
        _exit(7);
    return NULL;
}

/* crowds COUNT: processes of 32 threads that leave at once. In turn, each thread leaves by itself,
 * which gives status 0, or each ends the process with status 7. */
static void crowds(char **arguments) {
    enum {
        THREADS = 32
    };
    for (int i = 0; i < atoi(arguments[0]); i++) {
        if (fork() == 0) {
            void *whole_group = i % 2 ? &barrier : NULL;
            pthread_t thread;
            pthread_barrier_init(&barrier, NULL, THREADS);
            for (int started = 1; started < THREADS; started++)
                REQUIRE(pthread_create(&thread, NULL, leave_together, whole_group) == 0);
            pthread_exit(leave_together(whole_group));
        }
        REQUIRE(wait(NULL) > 0);
    }
}

static void *exec_command(void *command) {
    REQUIRE(execv(*(char **)command, command) == 0);
    return NULL;
}

/* thread-exec COMMAND... */
static void thread_exec(char **arguments) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, exec_command, arguments) == 0);
    pthread_join(thread, NULL);
}

static void empty_argv(char **arguments) {
    (void)arguments;
    char *nothing[] = {NULL};
    REQUIRE(execve(SELF, nothing, nothing) == 0);
}

/* same-pid PROGRAM...: runs "PROGRAM 100" for each, all with one pid. Needs a PID namespace in
 * which nothing else starts. */
static void same_pid(char **arguments) {
    for (; *arguments; arguments++) {
        FILE *last_pid = fopen("/proc/sys/kernel/ns_last_pid", "w");
        REQUIRE(last_pid && fputs("4999", last_pid) >= 0 && fclose(last_pid) == 0);
        pid_t pid = fork();
        if (pid == 0)
            REQUIRE(execl(*arguments, *arguments, "100", NULL) == 0);
        REQUIRE(pid == 5000 && wait(NULL) == pid);
    }
}

#define RELATIVE(name)                                                                             \
    static FRAME void name(void) {                                                                 \
        SPIN_MS(100);                                                                              \
        while (wait(NULL) > 0)                                                                     \
            continue;                                                                              \
        _exit(0);                                                                                  \
    }

RELATIVE(parent)
RELATIVE(early_child)
RELATIVE(early_grandchild)
RELATIVE(late_child)

/* Four processes that spin after a pause. One is forked after it; the others are there before. */
static void family(char **arguments) {
    (void)arguments;
    int born[2], gate[2];
    char byte;
    REQUIRE(pipe(born) == 0 && pipe(gate) == 0);
    if (fork() == 0) {
        pid_t pid = fork();
        close(born[1]);
        close(gate[1]);
        REQUIRE(read(gate[0], &byte, 1) == 0);
        (pid == 0 ? early_grandchild : early_child)();
    }
    close(born[1]);
    REQUIRE(read(born[0], &byte, 1) == 0);
    pause_for_test();
    close(gate[1]);
    (fork() == 0 ? late_child : parent)();
}

int main(int argc, char **argv) {
    static const Mode modes[] = {
        {"exit", exit_with},
        {"storm", storm},
        {"forks", forks},
        {"crowds", crowds},
        {"thread-exec", thread_exec},
        {"empty-argv", empty_argv},
        {"same-pid", same_pid},
        {"family", family},
        {0},
    };
    return argc < 2 ? 0 : run_mode(modes, argv);
}
