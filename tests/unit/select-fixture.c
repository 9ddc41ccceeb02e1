#include "select-fixture.h"

static Selection wanting_all(Selection selection) {
    selection.want_samples = selection.want_times = selection.want_processes = true;
    return selection;
}

Profile *select_all(Selection selection) {
    selection = wanting_all(selection);
    Profile *profile = NULL;
    Error error = {0};
    if (selection_load(&selection, &profile, &error) < 0)
        fail_msg("%s", error.message);
    return profile;
}

Error select_refused(Selection selection, int code, const char *words) {
    selection = wanting_all(selection);
    Profile *profile = NULL;
    Error error = {0};
    int r = selection_load(&selection, &profile, &error);
    if (r != code || !strstr(error.message, words))
        fail_msg("wanted %d and '%s', got %d and '%s'", code, words, r, error.message);
    assert_null(profile);
    assert_string_not_equal(error.cure, "");
    return error;
}

static Buffer text;

const char *samples_text(const Profile *profile) {
    text.n = 0;
    ARRAY_FOREACH(sample, profile->samples) {
        const ProfileStack *stack = &profile->stacks.items[sample->stack];
        const char *separator = text.n > 0 ? " " : "";
        for (size_t i = stack->depth; i-- > 0;) {
            const ProfileFrame *frame =
                &profile->frames.items[profile->stack_frames.items[stack->first + i]];
            for (size_t line = frame->n_lines; line-- > 0; separator = ";") {
                StringId name = profile->lines.items[frame->first_line + line].function;
                buffer_printf(&text, "%s%s", separator, profile_string(profile, name));
            }
        }
        buffer_printf(&text, "*%ju", (uintmax_t)sample->count);
    }
    return buffer_string(&text);
}

const char *processes_text(const Profile *profile) {
    text.n = 0;
    ARRAY_FOREACH(process, profile->processes) {
        buffer_printf(&text, "%s%d", text.n > 0 ? " " : "", process->pid);
        if (process->parent != PROFILE_NONE)
            buffer_printf(&text, "<%d", profile->processes.items[process->parent].pid);
    }
    return buffer_string(&text);
}

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

void fixture_build(StoreFixture *f) {
    uint32_t top = fixture_frame(f, 0x110, "main"), parse = fixture_frame(f, 0x210, "parse");
    const struct {
        int32_t pid, ppid;
        uint32_t uid;
        const char *comm, *thread, *cgroup;
        uint32_t depth, frames[3];
    } tasks[] = {
        {10, 1, 1000, "make", "make", "/user.slice/a.scope", 2, {parse, top}},
        {11,
         10,
         1000,
         "sh",
         "sh",
         "/user.slice/ab.scope",
         2,
         {fixture_frame(f, 0x310, "wait"), top}},
        {12,
         11,
         0,
         "cc",
         "lexer",
         "/system.slice/docker-" CONTAINER ".scope",
         3,
         {fixture_frame(f, 0x410, "lex"), parse, top}},
        {20,
         1,
         7,
         "db",
         "db",
         "/system.slice/db.service",
         2,
         {fixture_frame(f, 0x510, "query"), top}},
    };
    int64_t session = fixture_session(f, "build", SECONDS(110));
    for (int64_t i = 0, parent_id = 0; i < (int64_t)ELEMENTSOF(tasks); i++) {
        ProcessRow process = fixture_process(f, tasks[i].pid, SECONDS(110) + i);
        process.parent_id = tasks[i].ppid == 1 ? 0 : parent_id;
        process.ppid = tasks[i].ppid;
        process.uid = tasks[i].uid;
        process.comm = process.arguments = tasks[i].comm;
        process.arguments_size = strlen(process.arguments) + 1;
        process.cgroup = tasks[i].cgroup;
        process.cpu_ns = NS_PER_MS;
        fixture_exit(f, process, SECONDS(120 - i), (int)i);
        store_session_process(f->store, session, parent_id = process.id);

        SampleRow sample = fixture_sample_row(session, SECONDS(111 + i), tasks[i].frames);
        sample.depth = tasks[i].depth;
        sample.process_id = process.id;
        sample.uid = process.uid;
        sample.comm = process.comm;
        sample.thread = tasks[i].thread;
        sample.cgroup = process.cgroup;
        store_sample(f->store, &sample);
    }
    store_loss(f->store, session, SECONDS(115), 3, 2);
    store_session_end(f->store, session, SECONDS(130), SESSION_STOP_DURATION);
    fixture_commit(f, SECONDS(130));
}
