/* Adds source lines and inlined frames to a profile, from the debug information at hand. The files
 * are parsed by profd-worker, several at once. */
#pragma once

#include "base/log.h"
#include "profile/profile.h"

typedef struct SymbolOptions {
    bool progress; /* on stderr */
} SymbolOptions;

/* Frames that already have lines keep them. A file that is missing, wrong or broken costs only its
 * own lines; it fails only for a mistake in @options. */
int symbols_resolve(Profile *profile, const SymbolOptions *options, Error *error);
