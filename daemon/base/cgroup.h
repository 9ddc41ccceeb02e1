/* What the path of a cgroup says about its owner. */
#pragma once

#include <limits.h>

#include "base/macro.h"

#define CGROUP_CONTAINER_ID_LENGTH 64

/* Each is "" if the path names none, and the innermost if it names several. */
typedef struct CgroupOwner {
    char unit[NAME_MAX + 1]; /* a systemd service or scope */
    char container[CGROUP_CONTAINER_ID_LENGTH + 1];
} CgroupOwner;

CgroupOwner cgroup_owner(const char *path);
