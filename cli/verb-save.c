#include "export/summary.h"
#include "verb.h"

static void report(const Invocation *invocation, const Output *output, const Profile *profile) {
    FILE *out = output_is_stdout(output) ? stderr : stdout;
    if (invocation->json) {
        Json json = {.out = out};
        json_object_begin(&json, NULL);
        output_json_members(output, &json);
        summary_json_members(&json, profile);
        json_object_end(&json);
    } else if (!invocation->quiet) {
        summary_write_text(out, profile);
        output_describe(output, out);
    }
}

static int run(Invocation *invocation, Error *error) {
    ReadOptions *read = &invocation->read;
    const char *path = invocation->operands.items[0];
    read->selection.fallback = SELECT_NEWEST_SESSION;
    ARRAY_PUSH(invocation->output.paths, path);

    _cleanup_array_ Outputs outputs = {0};
    _cleanup_(profile_freep) Profile *profile = NULL;
    int r = output_check_not_input(path, &read->selection.files, error);
    if (r >= 0)
        r = outputs_plan(&invocation->output, &outputs, &read->selection, error);
    if (r >= 0)
        r = reading_load(read, invocation->socket, &profile, error);
    if (r >= 0)
        r = reading_check_empty(read, profile->samples.n, "samples", error);
    if (r >= 0)
        r = reading_add_symbols(read, outputs_detail(&outputs), profile, error);
    if (r >= 0)
        r = output_save(outputs.items, &invocation->output, profile, error);
    if (r < 0)
        return r;

    if (profile->samples.n == 0)
        log_warning("the selection holds no samples");
    report(invocation, outputs.items, profile);
    return 0;
}

const Verb verb_save = {
    .name = "save",
    .synopsis = "OUTPUT [SELECT] [SYMBOLS] [OPTION]...",
    .summary = "Export a profile for a viewer, or as a snapshot",
    .description = "It takes the newest session unless told otherwise. OUTPUT may be - for stdout.",
    .groups = {&output_group, &select_group, &symbols_group},
    .operand = "an output file, such as callgrind.out or trace.json",
    .max_operands = 1,
    .run = run,
};
