/* Finds the files that hold an object's debug information. Paths may come from anyone's snapshot,
 * so a file counts only once the worker has shown it to be of the same build. */
#pragma once

#include "base/job.h"
#include "profile/profile.h"

#define DEBUG_FILES_ROOT "/usr/lib/debug"

typedef struct DebugSearch {
    const JobRunner *runner;
    const char *root; /* of separate debug files */
} DebugSearch;

typedef struct DebugFiles {
    int fd, alt_fd; /* -1: not found */
} DebugFiles;

/* Several threads may call it at once. */
DebugFiles debug_files_find(const DebugSearch *search, const Profile *profile,
                            const ProfileObject *object);
void debug_files_close(DebugFiles *files);
