/* Parents that do and do not block for a child. Each child's exit code names its case, and it ends
 * only once its parent is where the case needs it. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BY_PID = 1,
    BY_ANY,
    BY_GROUP,
    BY_THREAD,
    POLLED,
    BUSY,
    BYSTANDER,
    AWAITED,
    INTERRUPTED,
};

/* Whether the first line of /proc/@id/@file has @part. */
static int proc_has(pid_t id, const char *file, const char *part) {
    char path[64], line[512] = "^";
    snprintf(path, sizeof(path), "/proc/%d/%s", id, file);
    FILE *stream = fopen(path, "re");
    if (!stream || !fgets(line + 1, sizeof(line) - 1, stream))
        _exit(99);
    (void)fclose(stream);
    return strstr(line, part) != NULL;
}

static void await_blocked(pid_t thread) {
    char call[16];
    snprintf(call, sizeof(call), "^%d ", SYS_wait4);
    while (!proc_has(thread, "syscall", call))
        usleep(1000);
}

static void await_zombie(pid_t process) {
    while (!proc_has(process, "stat", ") Z "))
        usleep(1000);
}

/* A child that ends once the caller is blocked, and @first, if any, has ended. */
static pid_t spawn(int code, pid_t first) {
    pid_t caller = gettid(), child = fork();
    if (child != 0)
        return child;
    await_blocked(caller);
    if (first)
        await_zombie(first);
    _exit(code);
}

static pid_t spawn_sleeper(int code) {
    pid_t child = fork();
    if (child != 0)
        return child;
    usleep(20000);
    _exit(code);
}

static void *wait_in_thread(void *unused) {
    waitpid(spawn(BY_THREAD, 0), NULL, 0);
    return unused;
}

static void on_signal(int number) {
    (void)number;
}

/* The wait is broken off, and the child ends while its parent does something else. */
static void wait_until_interrupted(void) {
    int release[2];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (pipe(release) < 0)
        _exit(99);
    pid_t child = fork();
    if (child == 0) {
        close(release[1]);
        await_blocked(getppid());
        kill(getppid(), SIGUSR1);
        _exit(read(release[0], &(char){0}, 1) == 0 ? INTERRUPTED : 99);
    }
    waitpid(child, NULL, 0);
    close(release[1]);
    await_zombie(child);
    waitpid(child, NULL, 0);
}

int main(void) {
    waitpid(spawn(BY_PID, 0), NULL, 0);
    spawn(BY_ANY, 0);
    wait(NULL);
    spawn(BY_GROUP, 0);
    waitpid(0, NULL, 0);

    pthread_t thread;
    pthread_create(&thread, NULL, wait_in_thread, NULL);
    pthread_join(thread, NULL);

    for (pid_t polled = spawn_sleeper(POLLED); waitpid(polled, NULL, WNOHANG) == 0;)
        continue;
    await_zombie(spawn_sleeper(BUSY));
    wait(NULL);

    waitpid(spawn(AWAITED, spawn(BYSTANDER, 0)), NULL, 0);
    wait(NULL);
    wait_until_interrupted();
    return 0;
}
