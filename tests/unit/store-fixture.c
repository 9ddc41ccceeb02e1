#include "store-fixture.h"

#include <sqlite3.h>

#include "base/memory.h"
#include "playground.h"

int fixture_setup(void **state) {
    StoreFixture *f = NEW(StoreFixture);
    *state = f;
    f->directory = xasprintf("%s/profd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(f->directory));
    f->path = xasprintf("%s/profd.db", f->directory);
    f->boot_id = "first";
    f->boot_wall_ns = FIXTURE_BOOT_WALL_NS;
    return fixture_open(f, SECONDS(100), NULL);
}

int fixture_teardown(void **state) {
    _cleanup_free_ StoreFixture *f = *state;
    fixture_close(f);
    int r = playground_remove(f->directory);
    free(f->directory);
    free(f->path);
    free(f->answer);
    return r;
}

int fixture_open(StoreFixture *f, int64_t boot_ns, Error *error) {
    StoreHost host = {.name = "web1",
                      .kernel = "6.1",
                      .boot_id = f->boot_id,
                      .labels = "role=web",
                      .cpus = 2,
                      .period_ns = NS_PER_MS,
                      .boot_ns = boot_ns,
                      .wall_ns = f->boot_wall_ns + boot_ns};
    return store_open(f->directory, &host, &f->store, error);
}

void fixture_close(StoreFixture *f) {
    store_close(TAKE_PTR(f->store));
}

void fixture_restart(StoreFixture *f, int64_t boot_ns) {
    fixture_close(f);
    assert_int_equal(fixture_open(f, boot_ns, NULL), 0);
}

int fixture_try_commit(StoreFixture *f, int64_t boot_ns) {
    return store_commit(f->store, boot_ns, f->boot_wall_ns + boot_ns, false, NULL);
}

void fixture_commit(StoreFixture *f, int64_t boot_ns) {
    assert_int_equal(fixture_try_commit(f, boot_ns), 0);
}

void fixture_maintain(StoreFixture *f, int64_t boot_ns) {
    fixture_commit(f, boot_ns);
    for (int steps = 0; store_maintain(f->store); steps++)
        assert_true(steps < 100000);
}

static int print_row(void *text, int n, char **values, _unused_ char **names) {
    for (int i = 0; i < n; i++)
        buffer_printf(text, "%s%s", i == 0 ? " " : "|", values[i] ?: "-");
    return 0;
}

const char *fixture_sql(StoreFixture *f, const char *sql) {
    sqlite3 *handle = NULL;
    _cleanup_array_ Buffer text = {0};
    if (sqlite3_open_v2(f->path, &handle, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK ||
        sqlite3_exec(handle, "PRAGMA trusted_schema = OFF", NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_exec(handle, sql, print_row, &text, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(handle));
    sqlite3_close(handle);
    free(f->answer);
    f->answer = xstrdup(buffer_string(&text) + (text.n > 0));
    return f->answer;
}

int64_t fixture_session(StoreFixture *f, const char *name, int64_t start_ns) {
    SessionRow session = {.name = name,
                          .event = "cpu-clock",
                          .target = "system",
                          .command = "",
                          .period_ns = NS_PER_MS,
                          .start_ns = start_ns};
    int64_t id = 0;
    assert_int_equal(store_session_begin(f->store, &session, &id, NULL), 0);
    return id;
}

uint32_t fixture_frame(StoreFixture *f, uint64_t address, const char *name) {
    int64_t object = store_object(f->store, &(ObjectRow){.path = "/bin/app", .build_id = "ab12"});
    return store_frame(f->store,
                       &(FrameRow){object, address, address & ~UINT64_C(0xff), name, false});
}

SampleRow fixture_sample_row(int64_t session_id, int64_t time_ns, const uint32_t *frame) {
    return (SampleRow){.session_id = session_id,
                       .time_ns = time_ns,
                       .weight = 1,
                       .period_ns = NS_PER_MS,
                       .process_id = 1,
                       .tid = 11,
                       .uid = 1000,
                       .thread = "worker",
                       .comm = "app",
                       .exe = "/bin/app",
                       .cgroup = "/system.slice/app.service",
                       .frames = frame,
                       .depth = 1};
}

void fixture_sample(StoreFixture *f, int64_t session_id, int64_t time_ns, uint32_t frame) {
    SampleRow sample = fixture_sample_row(session_id, time_ns, &frame);
    store_sample(f->store, &sample);
}

ProcessRow fixture_process(StoreFixture *f, int32_t pid, int64_t start_ns) {
    ProcessRow process = {.id = store_new_process_id(f->store),
                          .pid = pid,
                          .comm = "app",
                          .exe = "/bin/app",
                          .cgroup = "/system.slice/app.service",
                          .start_ns = start_ns,
                          .cpu_ns = -1,
                          .max_rss_bytes = -1};
    store_process(f->store, &process);
    return process;
}

void fixture_exit(StoreFixture *f, ProcessRow process, int64_t end_ns, int code) {
    process.state = PROCESS_EXITED;
    process.end_ns = end_ns;
    process.status = code;
    store_process(f->store, &process);
}
