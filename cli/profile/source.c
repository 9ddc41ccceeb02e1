/* A fact about merged files stands only if it is true of them all. Their range is the one that
 * spans theirs, and a gap is a time at which none of them was being recorded. */
#include "profile/source.h"

#include "profile/filter.h"
#include "store/schema.h"

/* Always-on sampling has no choice of event. */
#define HISTORY_EVENT "cpu-clock"

void source_merge_done(SourceMerge *merge) {
    ARRAY_FREE(merge->recorded);
}

static StoredSnapshot source_facts(const Load *load) {
    const StoredSession *session = load->scope.session;
    if (session)
        return (StoredSnapshot){session->name,
                                session->event,
                                session->target,
                                session->command,
                                session_stop_name(session->stop),
                                0,
                                false};
    if (load->scope.kind == SCOPE_SNAPSHOT)
        return reader_outline(load->reader)->snapshot;
    return (StoredSnapshot){"", HISTORY_EVENT, "", "", "", SCHEMA_WINDOW_NS, false};
}

int source_check_event(const SourceMerge *merge, const Load *load, const char *path, Error *error) {
    const char *event = source_facts(load).event;
    const char *earlier = profile_string(load->profile, load->profile->source.event);
    if (!merge->first_path || streq(event, earlier))
        return 0;
    return error_with_cure(error, -EINVAL, "Read them one at a time, or record with the same -e.",
                           "cannot merge different events: %s has %s, and %s has %s",
                           merge->first_path, earlier, path, event);
}

#define AGREE(field, value, first) ((field) = (first) || (field) == (value) ? (value) : 0)

static void agree_text(Profile *profile, StringId *field, const char *text, bool first) {
    StringId id = profile_intern(profile, text);
    AGREE(*field, id, first);
}

static void add_host(SourceMerge *merge, const Load *load, const StoredRun *run) {
    ProfileSource *source = &load->profile->source;
    int64_t period_ns = load->scope.session ? load->scope.session->period_ns : run->period_ns;
    agree_text(load->profile, &source->host, run->host, !merge->has_host);
    agree_text(load->profile, &source->kernel, run->kernel, !merge->has_host);
    AGREE(source->cpus, run->cpus, !merge->has_host);
    AGREE(source->period_ns, period_ns, !merge->has_host);
    merge->has_host = true;
}

static void add_recorded(SourceMerge *merge, const Scope *scope, StoredRange range) {
    range = range_clip(range, scope->covered);
    if (range.since_ns < range.until_ns)
        ARRAY_PUSH(merge->recorded, (ProfileSpan){scope_wall_ns(scope, range.since_ns),
                                                  scope_wall_ns(scope, range.until_ns)});
}

/* Tells whether any passed the filters. History is described by its newest run in the range. */
static bool add_runs(SourceMerge *merge, const Load *load) {
    const Scope *scope = &load->scope;
    const ReaderOutline *outline = reader_outline(load->reader);
    const StoredRun *newest = NULL;
    ARRAY_FOREACH(run, outline->runs) {
        if (!filter_host(load->selection, run->host, run->labels) ||
            (scope->session && run->id != scope->session->segment.run))
            continue;
        if (!newest || run->range.since_ns < scope->covered.until_ns)
            newest = run;
        if (scope->kind == SCOPE_SNAPSHOT)
            add_host(merge, load, run);
        if (scope->kind != SCOPE_HISTORY || run->period_ns > 0 || !load->selection->want_samples)
            add_recorded(merge, scope, scope->session ? scope->extent : run->range);
    }
    if (newest)
        add_host(merge, load, newest);
    return newest;
}

/* A snapshot has only the totals, and a narrower range of it may have suffered any of them. */
static void add_losses(const Load *load) {
    const Scope *scope = &load->scope;
    const ReaderOutline *outline = reader_outline(load->reader);
    const StoredSession *session = scope->session;
    StoredRange range = scope_reach(scope);
    if (scope->kind == SCOPE_SNAPSHOT) {
        session = outline->sessions.n > 0 ? &outline->sessions.items[0] : NULL;
        range = STORED_ALL_TIME;
    }
    StoredLoss loss = reader_losses(load->reader, session ? session->segment.id : 0, range);
    load->profile->source.lost_samples += loss.samples;
    load->profile->source.lost_events += loss.events;
    load->profile->source.lost_marks += loss.marks;
}

static void add_comments(const Load *load) {
    Profile *profile = load->profile;
    const ReaderOutline *outline = reader_outline(load->reader);
    _cleanup_(map_clear) Map earlier = {0};
    ARRAY_FOREACH(comment, profile->comments)
        map_put(&earlier, *comment, true);
    ARRAY_FOREACH(text, outline->comments) {
        StringId comment = profile_intern(profile, *text);
        if (!map_get(&earlier, comment))
            ARRAY_PUSH(profile->comments, comment);
    }
}

void source_add(SourceMerge *merge, const Load *load, const char *path) {
    Profile *profile = load->profile;
    ProfileSource *source = &profile->source;
    bool first = !merge->first_path;
    if (first)
        merge->first_path = path;

    StoredSnapshot facts = source_facts(load);
    source->kind = facts.session[0] ? "session" : "history";
    agree_text(profile, &source->session, facts.session, first);
    agree_text(profile, &source->event, facts.event, first);
    agree_text(profile, &source->target, facts.target, first);
    agree_text(profile, &source->command, facts.command, first);
    agree_text(profile, &source->stop, facts.stop, first);

    int64_t since_ns = scope_wall_ns(&load->scope, load->scope.covered.since_ns);
    int64_t until_ns = scope_wall_ns(&load->scope, load->scope.covered.until_ns);
    int64_t resolution_ns = MAX(load->resolution_ns, facts.resolution_ns);
    source->since_ns = first ? since_ns : MIN(source->since_ns, since_ns);
    source->until_ns = first ? until_ns : MAX(source->until_ns, until_ns);
    source->resolution_ns = MAX(source->resolution_ns, resolution_ns);
    source->thinned |= load->thinned || facts.thinned;

    if (add_runs(merge, load))
        add_losses(load);
    add_comments(load);
}

static int span_compare(const void *a, const void *b) {
    return COMPARE(((const ProfileSpan *)a)->since_ns, ((const ProfileSpan *)b)->since_ns);
}

void source_finish(SourceMerge *merge, const Selection *selection, Profile *profile) {
    ProfileSource *source = &profile->source;
    source->name = source->session;
    if (selection->files.n > 0) {
        _cleanup_array_ Buffer name = {0};
        ARRAY_FOREACH(path, selection->files)
            buffer_printf(&name, "%s%s", name.n > 0 ? ", " : "", *path);
        source->kind = "file";
        source->name = profile_intern(profile, buffer_string(&name));
    }

    ARRAY_SORT(merge->recorded, span_compare);
    int64_t reached_ns = source->since_ns;
    ARRAY_FOREACH(span, merge->recorded) {
        if (span->since_ns > reached_ns)
            ARRAY_PUSH(source->gaps, (ProfileSpan){reached_ns, span->since_ns});
        reached_ns = MAX(reached_ns, span->until_ns);
    }
    if (reached_ns < source->until_ns)
        ARRAY_PUSH(source->gaps, (ProfileSpan){reached_ns, source->until_ns});
}
