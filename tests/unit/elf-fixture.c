#include "elf-fixture.h"

#include <fcntl.h>

#include "base/io.h"

static char directory[] = "/tmp/profd-test-XXXXXX";
static JobRunner *runner;

int elf_fixture_setup(_unused_ void **state) {
    _cleanup_free_ char *worker = realpath(getenv("PROFD_WORKER") ?: "build/profd-worker", NULL);
    if (!worker || setenv("PROFD_WORKER", worker, 1) < 0 || !mkdtemp(directory) ||
        chdir(directory) < 0)
        return -1;
    Error error = {0};
    return job_runner_new(&runner, &error);
}

int elf_fixture_teardown(_unused_ void **state) {
    job_runner_free(runner);
    fixture_run("rm -r %s", directory);
    return chdir("/");
}

void fixture_write(const char *path, const char *text) {
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

char *fixture_output(const char *format, ...) {
    char command[1024], block[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);

    Buffer output = {0};
    buffer_puts(&output, "");
    FILE *pipe = popen(command, "re"); // NOLINT(cert-env33-c): the tests' own commands
    assert_non_null(pipe);
    for (size_t size = 0; (size = fread(block, 1, sizeof(block), pipe)) > 0;)
        buffer_append(&output, block, size);
    if (pclose(pipe) != 0)
        fail_msg("failed: %s", command);
    return output.items;
}

uint64_t fixture_symbol(const char *path, const char *name) {
    _cleanup_free_ char *line =
        fixture_output("{ nm -a %s; nm -D %s; } 2>&1 | grep -E ' %s(@.*)?$'", path, path, name);
    return strtoull(line, NULL, 16);
}

int fixture_try_table(const char *path, const char *debug_path, Table **ret, Error *error) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC), answer = -1;
    _cleanup_close_ int debug = debug_path ? open(debug_path, O_RDONLY | O_CLOEXEC) : -1;
    assert_true(fd >= 0);
    Job job = job_for("table", fd);
    job.fds[JOB_DEBUG_FILE] = debug;
    return job_run(runner, &job, &answer, error) ?: table_open(answer, ret);
}

Table *fixture_table(const char *path) {
    Table *table = NULL;
    Error error = {0};
    if (fixture_try_table(path, NULL, &table, &error) < 0)
        fail_msg("%s: %s", path, error.message);
    return table;
}
