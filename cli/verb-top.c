#include "pager.h"
#include "terminal.h"
#include "verb.h"

/* What fits on a screen under the summary. Scripts get every row. */
#define DEFAULT_ROWS 25

static int parse_key(const char *text, void *field, Error *error) {
    if (top_key_parse(text, field) >= 0)
        return 0;

    _cleanup_array_ Buffer keys = {0};
    for (TopKey key = 0; key < TOP_KEY_COUNT; key++)
        buffer_printf(&keys, "%s%s", key > 0 ? ", " : "", top_key_name(key));
    error_set_message(error, "no such key");
    error_set_cure(error, "Choose one of %s.", buffer_string(&keys));
    return -EINVAL;
}

static int parse_rows(const char *text, void *field, Error *error) {
    uint64_t rows = 0;
    int r = option_count(text, &rows, error);
    *(size_t *)field = MIN(rows, TOP_LIMIT_UNSET - 1);
    return r;
}

static const Option options[] = {
    {"rows", 'n', "N", parse_rows, FIELD(top.limit), "Show N rows (25; all in JSON); 0 shows all"},
    {"by", 0, "KEY", parse_key, FIELD(top.key), "Add up by KEY (function)"},
    {"inclusive", 0, NULL, option_flag, FIELD(top.inclusive),
     "Order by total time, callees included"},
    {"callers", 0, "GLOB", option_text, FIELD(top.callers), "Show what calls these functions"},
    {"full-names", 0, NULL, option_flag, FIELD(top.full_names),
     "Keep template and parameter lists"},
    {"hide-unresolved", 0, NULL, option_flag, FIELD(top.hide_unresolved),
     "Leave out rows for code without a name"},
    {0},
};
static const OptionGroup group = {
    "Options",
    options,
    "  KEY is function, line, object, process, thread, comm, exe, user, unit, cgroup,\n"
    "  container or host.",
};

/* History may span every program on the host, whose debug information would take far longer to
 * read than the query itself. */
static ReadDetail choose_detail(const Invocation *invocation, const Profile *profile) {
    const TopOptions *top = &invocation->top;
    if (top->key == TOP_LINE)
        return READ_LINES;
    if (top->key != TOP_FUNCTION && !top->callers)
        return READ_NOTHING;
    bool history = streq(profile->source.kind, "history");
    return history && !invocation->read.inlines ? READ_NOTHING : READ_INLINES;
}

static int run(Invocation *invocation, Error *error) {
    ReadOptions *read = &invocation->read;
    read->selection.want_samples = true;

    _cleanup_(profile_freep) Profile *profile = NULL;
    int r = reading_load(read, invocation->socket, &profile, error);
    if (r >= 0)
        r = reading_add_symbols(read, choose_detail(invocation, profile), profile, error);
    if (r < 0)
        return r;

    TopOptions top = invocation->top;
    if (top.limit == TOP_LIMIT_UNSET)
        top.limit = invocation->json ? 0 : DEFAULT_ROWS;
    top.columns = top.full_names ? 0 : terminal_columns(STDOUT_FILENO);
    top.color = terminal_has_color(STDOUT_FILENO);

    _cleanup_(pager_closep) FILE *out = pager_open(!invocation->no_pager && !invocation->json);
    (invocation->json ? top_write_json : top_write_text)(out, profile, &top);
    return reading_check_empty(read, profile->samples.n, "samples", error);
}

const Verb verb_top = {
    .name = "top",
    .synopsis = "[SELECT] [SYMBOLS] [OPTION]...",
    .summary = "Show where the CPU time went",
    .description = READING_RECENT_HELP,
    .groups = {&group, &select_group, &symbols_group},
    .run = run,
};
