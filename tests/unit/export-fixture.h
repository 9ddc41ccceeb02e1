/* Profiles of known shape, and what the exports make of them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "export/export.h"
#include "profile/build.h"

#define SKETCH_START_NS (1700000000 * NS_PER_SECOND) /* 2023-11-14 22:13:20 UTC */
#define SKETCH_HOSTILE "a\"b\\c\nd;\033[2J</script>\xff"

/* A session of one second at 1,000 Hz, shown in UTC. */
Profile *sketch_new(void);

static inline int64_t sketch_ns(int64_t us) {
    return SKETCH_START_NS + us * NS_PER_US;
}

/* One that exited with code 0. Its id is its index + 1, and its command is "@comm -x". */
ProfileProcess *sketch_process(Profile *profile, const char *comm, int32_t pid, int64_t parent_id,
                               int64_t start_us, int64_t end_us);

/* @calls is outermost first, with '|' between frames: "function[+inlined][@object]". The object is
 * /bin/app unless given. A function "?" has no name; one with an inlined call has lines. A leading
 * "~" cuts the stack. */
uint32_t sketch_stack(Profile *profile, const char *calls);
/* Of the main thread of the process with that index; in history, of no particular thread. */
void sketch_sample(Profile *profile, uint32_t process, int64_t time_us, uint64_t count,
                   const char *calls);

/* Collects what is written to @out, until printed_text(). */
typedef struct Printed {
    FILE *out;
    char *text;
    size_t size;
} Printed;

FILE *printed_begin(Printed *printed);
const char *printed_text(Printed *printed);
void printed_done(Printed *printed);

/* The caller frees it. */
char *sketch_export(const Profile *profile, const char *format_name, ExportOptions options);

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("no\n%s\nin\n%s", part, text);                                                \
    } while (0)
