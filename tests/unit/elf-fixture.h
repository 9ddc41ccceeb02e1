/* Builds ELF files in a scratch directory, and has the real worker read them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "base/job.h"
#include "base/table.h"

#include <cmocka.h>

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"
#define LOADER "/lib64/ld-linux-x86-64.so.2"

/* For a group of tests: they run in the scratch directory. */
int elf_fixture_setup(void **state);
int elf_fixture_teardown(void **state);

void fixture_write(const char *path, const char *text);
/* Runs a shell command that must succeed. The caller frees its output. */
char *fixture_output(const char *format, ...) _printf_(1, 2);
#define fixture_run(...) free(fixture_output(__VA_ARGS__))
/* As nm gives it. */
uint64_t fixture_symbol(const char *path, const char *name);

/* @debug_path may be NULL. */
int fixture_try_table(const char *path, const char *debug_path, Table **ret, Error *error);
Table *fixture_table(const char *path);
