#include "net/push-status.h"

static int measure(PushStatus *status, const char *database, Error *error) {
    _cleanup_(reader_closep) Reader *reader = NULL;
    int r = reader_open(database, false, &reader, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH(cursor, status->cursors)
        ARRAY_PUSH(status->backlogs, unsent_measure(reader, cursor));
    return reader_check(reader, error);
}

void push_status_load(PushStatus *status, const char *database) {
    _cleanup_free_ char *directory = push_directory_of(database);
    Error error = {0};
    if (push_cursors_read(directory, &status->cursors, &error) < 0)
        error_log(LOG_WARNING, &error);
    if (status->cursors.n > 0 && measure(status, database, &error) < 0) {
        error_log(LOG_WARNING, &error);
        push_status_done(status);
    }
}

void push_status_done(PushStatus *status) {
    push_cursors_done(&status->cursors);
    ARRAY_FREE(status->backlogs);
}

void push_status_write_json(Json *json, const char *key, const PushStatus *status) {
    json_array_begin(json, key);
    for (size_t i = 0; i < status->cursors.n; i++) {
        const PushCursor *cursor = &status->cursors.items[i];
        const Backlog *backlog = &status->backlogs.items[i];
        json_object_begin(json, NULL);
        json_string(json, "url", cursor->url);
        json_int(json, "lag_ns", backlog->lag_ns);
        json_time(json, "sent_until", cursor->sent_until_ns);
        json_int(json, "sent_samples", cursor->sent_samples);
        json_int(json, "unsent_samples", backlog->unsent_samples);
        json_int(json, "removed_samples", backlog->removed_samples);
        json_int(json, "skipped_samples", cursor->skipped_samples);
        json_time(json, "tried_time", cursor->tried_ns);
        json_string_or_null(json, "error", cursor->error);
        json_object_end(json);
    }
    json_array_end(json);
}
