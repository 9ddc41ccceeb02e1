/* A session as `list` and `stop` report it. */
#pragma once

#include "export/json.h"
#include "profile/sessions.h"

void session_report_json(Json *json, const SessionInfo *session);
/* A heading, and a row for each. */
void session_report_table(FILE *out, const SessionList *sessions);
