#include "playground.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"

static char directory[PATH_MAX];
static char home[PATH_MAX];
static char real_worker[PATH_MAX];
static int real_stderr = -1;

int playground_enter(_unused_ void **state) {
    if (realpath(getenv("PROFD_WORKER") ?: "build/profd-worker", real_worker))
        setenv("PROFD_WORKER", real_worker, 1);
    snprintf(directory, sizeof(directory), "%s/profd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return getcwd(home, sizeof(home)) && mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int type,
                        _unused_ struct FTW *place) {
    return remove(path);
}

int playground_remove(const char *path) {
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int playground_leave(_unused_ void **state) {
    setenv("PROFD_WORKER", real_worker, 1);
    return chdir(home) ?: playground_remove(directory);
}

void playground_write_bytes(const char *path, const void *data, size_t size) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        _cleanup_free_ char *parent = xmemdup(path, slash - path);
        mkdir(parent, 0755);
    }
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(io_write_all(fd, data, size), 0);
}

void playground_write(const char *path, const char *text) {
    playground_write_bytes(path, text, strlen(text));
}

void playground_fake_worker(const char *script) {
    _cleanup_free_ char *text = xasprintf("#!/bin/sh\n%s\n", script);
    playground_write("worker", text);
    assert_int_equal(chmod("worker", 0755), 0);
    setenv("PROFD_WORKER", "./worker", 1);
}

void playground_begin_log(void) {
    _cleanup_close_ int fd = memfd_create("log", MFD_CLOEXEC);
    real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(fd, STDERR_FILENO);
}

const char *playground_end_log(void) {
    static char text[4096];
    ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);
    text[MAX(size, 0)] = '\0';
    dup2(real_stderr, STDERR_FILENO);
    closep(&real_stderr);
    return text;
}
