/* Turns a source, a time range and filters into a profile. */
#pragma once

#include "base/log.h"
#include "base/map.h"
#include "profile/profile.h"

/* Which source to take when none is named and no range is given. */
typedef enum SelectDefault {
    SELECT_RECENT, /* the newest session if it runs or ended within 15 minutes, else the last
                    * 5 minutes of history */
    SELECT_NEWEST_SESSION, /* the newest session, else the same 5 minutes */
} SelectDefault;

typedef ARRAY(const char *) SelectList;

/* All strings are borrowed. Filters of different kinds must all match; of a list, any one. */
typedef struct Selection {
    const char *database; /* this host's; used unless there are @files */
    SelectList files;
    const char *session;
    SelectDefault fallback;
    int64_t since_ns, until_ns; /* Unix time; 0: open */

    ARRAY(int32_t) pids;
    bool no_children;
    ARRAY(uint32_t) uids;
    SelectList comms, threads, stacks, blocks; /* globs */
    SelectList units, cgroups, containers, hosts, labels;
    /* Or NULL: frames that pass @stacks once debug files have named them, by filter_frame_key(). */
    const Map *stack_frames;

    /* What the caller needs; asking for less is quicker. */
    bool want_samples;
    bool want_times;     /* else samples of one context and stack are added up */
    bool want_processes; /* else only those that samples refer to */
    /* With @want_times: the caller adds samples up between multiples of this, in Unix time, so
     * history may give any time within the right step. 0: as fine as there is. */
    int64_t step_ns;
    bool without_stacks; /* stacks then have their endings, and no frames */
} Selection;

/* Frees the lists. Usable with _cleanup_(). */
void selection_done(Selection *selection);

/* No transaction is left open when it returns. */
int selection_load(const Selection *selection, Profile **ret, Error *error);
