/* Finds what a cursor has not taken of a database, and makes the next batch of it. Faults are left
 * in the reader. */
#pragma once

#include "profile/profile.h"
#include "store/push-cursor.h"
#include "store/read.h"

/* Starts @cursor afresh for this database. @newest is the last batch that the server has, or 0. */
void unsent_begin(Reader *reader, PushCursor *cursor, uint64_t newest);

/* Moves @cursor past the batch and makes it pending; NULL if nothing is left. The host's labels are
 * the profile's one comment. *@ret_more tells whether more was already there. */
Profile *unsent_take(Reader *reader, PushCursor *cursor, bool *ret_more);

typedef struct Backlog {
    int64_t unsent_samples;  /* that can still be sent */
    int64_t removed_samples; /* that retention took first */
    int64_t lag_ns;          /* from the oldest moment not sent to the newest one recorded */
} Backlog;

Backlog unsent_measure(Reader *reader, const PushCursor *cursor);
