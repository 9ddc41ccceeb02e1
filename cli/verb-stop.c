#include <inttypes.h>

#include "base/units.h"
#include "session-report.h"
#include "verb.h"

static int find_session(Client *client, const char *name, SessionList *sessions,
                        const SessionInfo **ret, Error *error) {
    _cleanup_free_ char *database = NULL;
    int r = client_flush(client, &database, error);
    if (r >= 0)
        r = sessions_list(database, false, sessions, error);
    if (r < 0)
        return r;

    ARRAY_FOREACH(session, *sessions)
        if (streq(session->name, name)) {
            *ret = session;
            return 0;
        }
    return error_set(error, -ENOENT, "it is no longer in %s", database);
}

static void print_stopped(const SessionInfo *session, bool had_ended) {
    printf("Session %s %s after %s: %" PRIu64 " samples, %" PRIu64 " processes, %s.\n"
           "Next: profctl top, profctl ps, or profctl save callgrind.out\n",
           session->name, had_ended ? "had ended" : "stopped",
           units_span(session->end_ns - session->start_ns).text, session->samples,
           session->processes, units_size(session->size_bytes).text);
}

static int run(Invocation *invocation, Error *error) {
    _cleanup_(client_freep) Client *client = NULL;
    _cleanup_(session_end_done) SessionEnd end = {0};
    int r = client_connect(invocation->socket, &client, error);
    if (r >= 0)
        r = client_stop_session(client, invocation->operands.items[0], &end, error);
    if (r < 0)
        return r;
    reading_warn_of_stop(end.name, end.reason);

    _cleanup_(sessions_done) SessionList sessions = {0};
    const SessionInfo *session = NULL;
    r = find_session(client, end.name, &sessions, &session, error);
    if (r < 0)
        return error_set(error, r, "session %s has stopped, but cannot be read: %s", end.name,
                         error->message);

    reading_warn_of_loss(session->lost_samples, session->lost_events);
    if (invocation->json)
        session_report_json(&(Json){.out = stdout}, session);
    else if (!invocation->quiet)
        print_stopped(session, end.had_ended);
    return 0;
}

const Verb verb_stop = {
    .name = "stop",
    .synopsis = "[NAME]",
    .summary = "Stop a session",
    .description = "All of it is stored when this returns. NAME is needed if several are running.",
    .max_operands = 1,
    .run = run,
};
