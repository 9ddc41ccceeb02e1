#include "reading.h"

#include <inttypes.h>

#include "base/clock.h"
#include "client.h"
#include "store/session.h"
#include "terminal.h"
#include "verb.h"

#define SELECTION(member) FIELD(read.selection.member)

static int parse_label(const char *text, void *field, Error *error) {
    if (text[0] == '=' || !strchr(text, '='))
        return error_set(error, -EINVAL, "not KEY=VALUE");
    return option_texts(text, field, error);
}

static const Option select_options[] = {
    {"session", 's', "NAME", option_text, SELECTION(session), "Read this session"},
    {"input", 'i', "FILE", option_texts, SELECTION(files),
     "Read a snapshot or database; repeat to merge"},
    {"since", 'S', "TIME", option_time, SELECTION(since_ns), "Only from this time on"},
    {"until", 'U', "TIME", option_time, SELECTION(until_ns), "Only up to this time"},
    {"pid", 'p', "PID,...", option_pids, SELECTION(pids), "These processes and their descendants"},
    {"no-children", 0, NULL, option_flag, SELECTION(no_children), "Leave out the descendants"},
    {"comm", 0, "GLOB", option_texts, SELECTION(comms), "Processes with this name"},
    {"thread", 0, "GLOB", option_texts, SELECTION(threads), "Threads with this name"},
    {"stack", 0, "GLOB", option_texts, SELECTION(stacks), "Stacks with this function in any frame"},
    {"block", 0, "NAME", option_texts, SELECTION(blocks), "What ran inside this named block"},
    {"uid", 0, "USER,...", option_uids, SELECTION(uids), "These users, by name or number"},
    {"unit", 'u', "UNIT", option_texts, SELECTION(units), "This systemd unit"},
    {"cgroup", 0, "PATH", option_cgroups, SELECTION(cgroups), "This cgroup and its subtree"},
    {"container", 0, "ID", option_texts, SELECTION(containers),
     "The container whose id starts like this"},
    {"host", 0, "NAME", option_texts, SELECTION(hosts), "This host"},
    {"label", 0, "KEY=VALUE", parse_label, SELECTION(labels), "Hosts with this label"},
    {"fail-empty", 0, NULL, option_flag, FIELD(read.fail_empty), "Exit 1 if nothing matches"},
    {0},
};
const OptionGroup select_group = {
    "SELECT",
    select_options,
    "  TIME is like -10min, \"1 hour ago\", yesterday, 14:30, ISO 8601 or @EPOCH.\n"
    "  A range with no other source reads this host's history. Filters may repeat.",
};

static const Option symbols_options[] = {
    {"inlines", 0, NULL, option_flag, FIELD(read.inlines),
     "Show inlined functions, even in top over history"},
    {"no-inlines", 0, NULL, option_flag, FIELD(read.no_inlines),
     "Count inlined code as the function that holds it"},
    {0},
};
const OptionGroup symbols_group = {"SYMBOLS", symbols_options, NULL};

void reading_warn_of_stop(const char *session, const char *reason) {
    static const char *const causes[SESSION_STOP_COUNT] = {
        [SESSION_STOP_DURATION] = "it reached its time limit (--duration)",
        [SESSION_STOP_SIZE] = "it reached its size limit (--max-size, or half of MaxSize=)",
        [SESSION_STOP_SHUTDOWN] = "profd was shut down",
        [SESSION_STOP_CRASH] = "profd ended unexpectedly",
    };
    for (SessionStop stop = 0; stop < SESSION_STOP_COUNT; stop++)
        if (causes[stop] && streq(reason, session_stop_name(stop)))
            log_warning("session %s ended when %s; what came before is kept", session,
                        causes[stop]);
}

void reading_warn_of_loss(uint64_t lost_samples, uint64_t lost_events) {
    if (lost_samples > 0)
        log_warning("%" PRIu64 " samples were lost, so times read too low; a lower -F avoids that",
                    lost_samples);
    if (lost_events > 0)
        log_warning("%" PRIu64 " events were lost, so processes and names may be missing",
                    lost_events);
}

int reading_check_options(const ReadOptions *options, Error *error) {
    const Selection *selection = &options->selection;
    if (selection->until_ns != 0 && selection->since_ns > selection->until_ns)
        return error_with_cure(error, -EUSAGE, "Swap them; a time without a date is today's.",
                               "--since is later than --until");
    if (options->inlines && options->no_inlines)
        return error_set(error, -EUSAGE, "give either --inlines or --no-inlines, not both");
    return 0;
}

int reading_load(const ReadOptions *options, const char *socket_path, Profile **ret, Error *error) {
    int r = reading_check_options(options, error);
    if (r < 0)
        return r;

    Selection selection = options->selection;
    if (selection.files.n == 0 && selection.since_ns > clock_wall_ns())
        log_warning("the range begins in the future, at %s; for last night, write it like "
                    "\"yesterday 23:05\"",
                    terminal_time(selection.since_ns).text);

    _cleanup_free_ char *database = NULL;
    if (selection.files.n == 0 && !selection.database) {
        r = client_find_database(socket_path, &database, error);
        if (r < 0)
            return r;
        selection.database = database;
    }

    Profile *profile = NULL;
    r = selection_load(&selection, &profile, error);
    if (r < 0)
        return r;

    const ProfileSource *source = &profile->source;
    reading_warn_of_stop(profile_string(profile, source->name),
                         profile_string(profile, source->stop));
    reading_warn_of_loss(source->lost_samples, source->lost_events);
    if (source->lost_marks > 0)
        log_warning("%" PRIu64 " marks were lost, so blocks may be missing; mark less often",
                    source->lost_marks);
    *ret = profile;
    return 0;
}

static void drop_inlined_frames(Profile *profile) {
    ARRAY_FOREACH(frame, profile->frames) {
        frame->first_line += frame->n_lines - 1;
        frame->n_lines = 1;
    }
}

int reading_add_symbols(const ReadOptions *options, ReadDetail detail, Profile *profile,
                        Error *error) {
    if (detail == READ_LINES || (detail == READ_INLINES && !options->no_inlines)) {
        SymbolOptions symbols = options->symbols;
        symbols.progress = isatty(STDERR_FILENO) && log_enabled(LOG_INFO);
        int r = symbols_resolve(profile, &symbols, error);
        if (r < 0)
            return r;
    }
    if (options->no_inlines)
        drop_inlined_frames(profile);
    return 0;
}

int reading_check_empty(const ReadOptions *options, size_t count, const char *what, Error *error) {
    if (count > 0 || !options->fail_empty)
        return 0;
    return error_with_cure(error, -ENODATA,
                           "Widen the range or the filters; profctl list shows the sessions.",
                           "the selection holds no %s", what);
}
