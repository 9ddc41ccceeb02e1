/* How far behind each destination is, for `profctl status`. */
#pragma once

#include "export/json.h"
#include "net/unsent.h"

typedef struct PushStatus {
    PushCursors cursors;
    ARRAY(Backlog) backlogs; /* one for each cursor */
} PushStatus;

/* @status starts as zeroes. What cannot be read is left out, with a warning. */
void push_status_load(PushStatus *status, const char *database);
void push_status_done(PushStatus *status);
void push_status_write_json(Json *json, const char *key, const PushStatus *status);
