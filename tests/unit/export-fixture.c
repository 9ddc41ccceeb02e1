#include "export-fixture.h"

Profile *sketch_new(void) {
    setenv("TZ", "UTC", 1);
    tzset();
    Profile *profile = profile_new();
    profile->source.name = profile_intern(profile, "s");
    profile->source.event = profile_intern(profile, "cpu-clock");
    profile->source.since_ns = SKETCH_START_NS;
    profile->source.until_ns = SKETCH_START_NS + NS_PER_SECOND;
    profile->source.period_ns = NS_PER_MS;
    return profile;
}

ProfileProcess *sketch_process(Profile *profile, const char *comm, int32_t pid, int64_t parent_id,
                               int64_t start_us, int64_t end_us) {
    _cleanup_free_ char *command = xasprintf("%s -x", comm);
    ProfileProcess process = {
        .id = (int64_t)profile->processes.n + 1,
        .parent_id = parent_id,
        .pid = pid,
        .ppid = parent_id ? profile->processes.items[parent_id - 1].pid : 0,
        .comm = profile_intern(profile, comm),
        .command = profile_intern(profile, command),
        .has_command = true,
        .state = PROCESS_EXITED,
        .start_ns = sketch_ns(start_us),
        .end_ns = sketch_ns(end_us),
        .cpu_ns = NS_PER_MS,
        .max_rss_bytes = -1,
    };
    uint32_t index = profile_add_process(profile, process);
    return &profile->processes.items[index];
}

static uint32_t sketch_frame(Profile *profile, char *text) {
    char *inlined = strsep(&text, "@"), *function = strsep(&inlined, "+");
    ProfileObject object = {.kind = text && text[0] == '[' ? OBJECT_KERNEL : OBJECT_ELF,
                            .path = profile_intern(profile, text ?: "/bin/app")};
    uint64_t start = (uint64_t)(uint8_t)function[0] << 8;
    ProfileFrame frame = {.object = profile_intern_object(profile, object),
                          .function = start,
                          .address = start + (inlined ? 2 : 1)};
    ProfileLine own = {.function = streq(function, "?") ? 0 : profile_intern(profile, function)};
    if (!inlined)
        return profile_intern_frame(profile, frame, &own, 1);
    ProfileLine lines[] = {{profile_intern(profile, inlined), profile_intern(profile, "a.h"), 3},
                           {own.function, profile_intern(profile, "a.c"), 20}};
    return profile_intern_frame(profile, frame, lines, 2);
}

uint32_t sketch_stack(Profile *profile, const char *calls) {
    bool cut = calls[0] == '~';
    _cleanup_free_ char *copy = xstrdup(calls + cut);
    uint32_t frames[16], depth = 0;
    for (char *rest = *copy ? copy : NULL; rest;)
        frames[ELEMENTSOF(frames) - ++depth] = sketch_frame(profile, strsep(&rest, "|"));
    return profile_intern_stack(profile, frames + ELEMENTSOF(frames) - depth, depth,
                                cut ? STACK_CUT_COPY : STACK_COMPLETE);
}

void sketch_sample(Profile *profile, uint32_t process, int64_t time_us, uint64_t count,
                   const char *calls) {
    const ProfileProcess *owner = &profile->processes.items[process];
    ProfileContext context = {.process = process,
                              .tid = profile->source.resolution_ns > 0 ? 0 : owner->pid,
                              .thread = owner->comm,
                              .comm = owner->comm,
                              .period_ns = NS_PER_MS};
    profile_add_sample(profile, (ProfileSample){sketch_ns(time_us), count,
                                                profile_intern_context(profile, context),
                                                sketch_stack(profile, calls),
                                                profile->source.resolution_ns});
}

FILE *printed_begin(Printed *printed) {
    printed_done(printed);
    printed->out = open_memstream(&printed->text, &printed->size);
    assert_non_null(printed->out);
    return printed->out;
}

const char *printed_text(Printed *printed) {
    if (printed->out)
        fclose(TAKE_PTR(printed->out));
    return printed->text;
}

void printed_done(Printed *printed) {
    printed_text(printed);
    free(TAKE_PTR(printed->text));
}

char *sketch_export(const Profile *profile, const char *format_name, ExportOptions options) {
    const ExportFormat *format = NULL;
    assert_int_equal(export_find_format(format_name, "-", &format, NULL), 0);
    _cleanup_(printed_done) Printed printed = {0};
    format->write(printed_begin(&printed), profile, &options);
    return xstrdup(printed_text(&printed));
}
