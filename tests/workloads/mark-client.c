/* Makes marks as its arguments say; mark-client.py does the same. It is also built as C++. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <profd/mark.h>

static void *block(void *name) {
    errno = EDOM;
    profd_mark_begin((const char *)name);
    profd_mark_end((const char *)name);
    if (errno != EDOM)
        errx(1, "errno has changed");
    return NULL;
}

static void in_thread(char *name) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, block, name) != 0 || pthread_join(thread, NULL) != 0)
        errx(1, "no thread");
}

static void in_child(char *name) {
    if (fork() == 0)
        _exit(block(name) != NULL);
    wait(NULL);
}

static void with_no_descriptors(char *name) {
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    struct rlimit none = {0, before.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    block(name);
    setrlimit(RLIMIT_NOFILE, &before);
}

/* Prints how often it slept and the lowest free descriptor, and waits for the end of input. */
static void flood(char *name) {
    struct rusage before, after;
    block(name); /* pages the code in */
    getrusage(RUSAGE_SELF, &before);
    for (int i = 1; i < 1000; i++)
        block(name);
    getrusage(RUSAGE_SELF, &after);
    printf("%ld %d\n", after.ru_nvcsw - before.ru_nvcsw, open("/dev/null", O_RDONLY));
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *name = argv[i];
        if (strcmp(name, "thread") == 0)
            in_thread(name);
        else if (strcmp(name, "child") == 0)
            in_child(name);
        else if (strcmp(name, "starved") == 0)
            with_no_descriptors(name);
        else if (strcmp(name, "flood") == 0)
            flood(name);
        else if (strcmp(name, "close") == 0)
            closefrom(STDERR_FILENO + 1);
        else
            block(name);
    }
    return 0;
}
