/* Selections from a store fixture, and profiles as short texts to compare. */
#pragma once

#include "profile/select.h"
#include "store-fixture.h"

/* The wall time of so many seconds after the fixture's boot. */
#define WALL(seconds) (FIXTURE_BOOT_WALL_NS + SECONDS(seconds))
/* For a Selection's lists: `.comms = LIST(const char *, "a", "b")`. */
#define LIST(type, ...)                                                                            \
    { (type[]){__VA_ARGS__}, ELEMENTSOF(((type[]){__VA_ARGS__})), 0 }
#define TEXTS(...) LIST(const char *, __VA_ARGS__)
#define _cleanup_profile_ _cleanup_(profile_freep)

/* With samples, their times and processes. */
Profile *select_all(Selection selection);
/* The load must fail with @code, with a cure, and with @words in its message. */
Error select_refused(Selection selection, int code, const char *words);

/* These are valid until the next call of either. */
/* "main;leaf*2 main*1": each sample's functions, outermost first, and its count. */
const char *samples_text(const Profile *profile);
/* "10 11<10": each process's pid, and its parent's if that is in the profile. */
const char *processes_text(const Profile *profile);

/* Commits a session "build" from 110 s to 130 s, in which make (pid 10) runs sh (11), which runs
 * cc (12, user 0, in a container); db (20) is a service. It has one sample of each, a second apart
 * from 111 s on: main;parse, main;wait, main;parse;lex and main;query. */
void fixture_build(StoreFixture *f);
