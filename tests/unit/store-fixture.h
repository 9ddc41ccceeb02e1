/* A store in a temporary directory on a simulated clock, read back through plain SQLite. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "store/store.h"

/* 2027-01-15T08:00:00Z, which is on the hour. */
#define FIXTURE_BOOT_WALL_NS (1800000000 * NS_PER_SECOND)
#define SECONDS(n) ((n)*NS_PER_SECOND)

typedef struct StoreFixture {
    char *directory, *path, *answer;
    Store *store;
    const char *boot_id;
    int64_t boot_wall_ns; /* the wall clock less the boot clock */
} StoreFixture;

/* The store begins open, 100 seconds after boot. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

int fixture_open(StoreFixture *f, int64_t boot_ns, Error *error);
void fixture_close(StoreFixture *f);
void fixture_restart(StoreFixture *f, int64_t boot_ns);
int fixture_try_commit(StoreFixture *f, int64_t boot_ns);
void fixture_commit(StoreFixture *f, int64_t boot_ns);
/* Commits, and does all the clean-up that is then due. */
void fixture_maintain(StoreFixture *f, int64_t boot_ns);

/* Columns are parted by "|" and rows by spaces; NULL is "-". Valid until the next call. */
const char *fixture_sql(StoreFixture *f, const char *sql);
#define assert_sql(f, sql, expected) assert_string_equal(fixture_sql(f, sql), expected)

int64_t fixture_session(StoreFixture *f, const char *name, int64_t start_ns);
uint32_t fixture_frame(StoreFixture *f, uint64_t address, const char *name);
/* A sample of weight 1, of thread 11 of process 1, with one frame. */
SampleRow fixture_sample_row(int64_t session_id, int64_t time_ns, const uint32_t *frame);
void fixture_sample(StoreFixture *f, int64_t session_id, int64_t time_ns, uint32_t frame);
/* Stores a new running process. */
ProcessRow fixture_process(StoreFixture *f, int32_t pid, int64_t start_ns);
void fixture_exit(StoreFixture *f, ProcessRow process, int64_t end_ns, int code);
