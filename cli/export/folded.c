/* Folded stacks: "comm;outermost;...;innermost COUNT", one line for each distinct text, in the
 * order of their first stacks. */
#include "base/map.h"
#include "base/text.h"
#include "export/calls.h"
#include "export/formats.h"
#include "export/print.h"
#include "profile/order.h"

typedef struct Line {
    uint32_t comm; /* a label */
    uint32_t stack;
    uint64_t count;
} Line;

typedef struct Folded {
    const Profile *profile;
    Labels labels;
    ARRAY(Line) lines;
    Map by_hash; /* to an index in @lines + 1; after a collision, under the next key */
    CallWalk walk, other;
} Folded;

/* ';' would split the name, and flamegraph.pl takes a number after a last space for a count. */
static void append_harmless(Buffer *text, const char *name) {
    _cleanup_array_ Buffer escaped = {0};
    text_escape(&escaped, name);
    const char *space = strrchr(escaped.items, ' ');
    if (space && space[1 + strspn(space + 1, "0123456789.")] != '\0')
        space = NULL;
    for (const char *at = escaped.items; *at;) {
        const char *end = strchrnul(at, ';');
        end = space && space >= at ? MIN(end, space) : end;
        buffer_append(text, at, end - at);
        if (*end)
            buffer_printf(text, "\\x%02x", *end++);
        at = end;
    }
}

static void name_place(Buffer *text, const CallPlace *place) {
    append_harmless(text, place->function);
    if (place->object->kind == OBJECT_KERNEL)
        buffer_puts(text, "_[k]");
}

static uint32_t comm_label(Folded *folded, StringId comm) {
    _cleanup_array_ Buffer text = {0};
    append_harmless(&text, comm ? profile_string(folded->profile, comm) : "[unknown]");
    return profile_intern(folded->labels.texts, buffer_string(&text));
}

/* Whether @stack reads the same as that of the walk. */
static bool reads_the_same(Folded *folded, uint32_t stack) {
    const Calls *a = &folded->walk.calls, *b = &folded->other.calls;
    call_walk_to(&folded->other, stack);
    return a->n == b->n && memcmp(a->items, b->items, a->n * sizeof(*a->items)) == 0;
}

static Line *find_line(Folded *folded, uint32_t comm, uint32_t stack) {
    const Calls *calls = &folded->walk.calls;
    call_walk_to(&folded->walk, stack);
    uint64_t key = profile_hash(folded->profile, calls->items, calls->n * sizeof(*calls->items)) +
                   profile_pair(comm, 0);
    for (uint64_t found; (found = map_get(&folded->by_hash, key)); key++) {
        Line *line = &folded->lines.items[found - 1];
        if (line->comm == comm && (line->stack == stack || reads_the_same(folded, line->stack)))
            return line;
    }
    size_t index = ARRAY_PUSH(folded->lines, (Line){.comm = comm, .stack = stack});
    map_put(&folded->by_hash, key, index + 1);
    return &folded->lines.items[index];
}

static void add_samples(Folded *folded) {
    const Profile *profile = folded->profile;
    _cleanup_free_ uint32_t *comms = xcalloc(profile->strings.n, sizeof(*comms));
    _cleanup_free_ uint32_t *order = order_samples_by_stack(profile);
    Line *line = NULL;
    for (size_t i = 0, stack = SIZE_MAX; i < profile->samples.n; i++) {
        const ProfileSample *sample = &profile->samples.items[order[i]];
        StringId comm = profile->contexts.items[sample->context].comm;
        if (comms[comm] == 0)
            comms[comm] = comm_label(folded, comm);
        if (!line || stack != sample->stack || line->comm != comms[comm])
            line = find_line(folded, comms[comm], sample->stack);
        stack = sample->stack;
        line->count += sample->count;
    }
}

/* Most of a line is that of the line before. */
static void write_lines(FILE *out, Folded *folded) {
    _cleanup_array_ Buffer text = {0};
    _cleanup_array_ ARRAY(size_t) ends = {0}; /* in @text, of each call */
    _cleanup_(call_walk_done)
        CallWalk walk = {.profile = folded->profile, .labels = folded->labels.of_place};
    ARRAY_RESERVE(ends, 1);
    ARRAY_FOREACH(line, folded->lines) {
        ends.n = call_walk_to(&walk, line->stack);
        text.n = ends.n > 0 ? ends.items[ends.n - 1] : 0;
        while (ends.n < walk.calls.n) {
            buffer_append(&text, ";", 1);
            buffer_puts(&text, labels_text(&folded->labels, walk.calls.items[ends.n]));
            ARRAY_PUSH(ends, text.n);
        }
        fputs_unlocked(labels_text(&folded->labels, line->comm), out);
        fwrite_unlocked(text.items, 1, text.n, out);
        putc_unlocked(' ', out);
        print_uint(out, line->count);
        putc_unlocked('\n', out);
    }
}

void folded_write(FILE *out, const Profile *profile, _unused_ const ExportOptions *options) {
    Folded folded = {.profile = profile, .labels = labels_make(profile, name_place)};
    folded.walk = folded.other = (CallWalk){.profile = profile, .labels = folded.labels.of_place};
    add_samples(&folded);
    map_clear(&folded.by_hash);
    write_lines(out, &folded);

    labels_done(&folded.labels);
    ARRAY_FREE(folded.lines);
    call_walk_done(&folded.walk);
    call_walk_done(&folded.other);
}
