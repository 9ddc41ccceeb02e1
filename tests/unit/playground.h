/* A directory for one test's files, which is also the working directory while the test runs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macro.h"

int playground_enter(void **state);
int playground_leave(void **state);
#define playground_test(test)                                                                      \
    cmocka_unit_test_setup_teardown(test, playground_enter, playground_leave)

/* With all that is in it. */
int playground_remove(const char *path);
/* Both make the directories that lead to @path. */
void playground_write_bytes(const char *path, const void *data, size_t size);
void playground_write(const char *path, const char *text);
/* Points $PROFD_WORKER at a shell script, until the test ends. */
void playground_fake_worker(const char *script);
/* Collects what is written to stderr between the two calls. The text is static. */
void playground_begin_log(void);
const char *playground_end_log(void);
