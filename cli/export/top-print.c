#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "export/grid.h"
#include "export/summary.h"
#include "export/top.h"

#define BAR_WIDTH 10
/* On a narrower terminal, names need the room more. */
#define BAR_COLUMNS_MIN 100

static size_t rows_to_print(const Top *top, const TopOptions *options) {
    return options->limit > 0 ? MIN(options->limit, top->rows.n) : top->rows.n;
}

static void add_bar(Grid *grid, double share) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    _cleanup_array_ Buffer bar = {0};
    for (int left = (int)(MIN(share, 1) * BAR_WIDTH * 8 + 0.5); left > 0; left -= 8)
        buffer_puts(&bar, !grid_can_draw(grid) ? "#" : eighths[MIN(left, 8)]);
    grid_add(grid, buffer_string(&bar));
}

static int64_t ranking_ns(const TopRow *row, const TopOptions *options) {
    return options->inclusive ? row->total_ns : row->self_ns;
}

static void add_row(Grid *grid, const Top *top, const TopRow *row, const TopOptions *options) {
    char samples[24];
    snprintf(samples, sizeof(samples), "%" PRIu64,
             options->inclusive ? row->total_samples : row->self_samples);
    int64_t ns = ranking_ns(row, options), hottest_ns = ranking_ns(top->rows.items, options);
    add_bar(grid, ns > 0 ? (double)ns / (double)hottest_ns : 0);
    grid_add(grid, summary_percent((double)row->self_ns, (double)top->totals.cpu_ns).text);
    grid_add(grid, summary_percent((double)row->total_ns, (double)top->totals.cpu_ns).text);
    grid_add(grid, units_span(ns).text);
    grid_add(grid, samples);
    grid_add(grid, *row->name ? row->name : "[none]");
    grid_add(grid, row->object);
}

static void write_table(FILE *out, const Top *top, const TopOptions *options) {
    TopKey key = options->key;
    char title[16] = "";
    for (size_t i = 0; top_key_name(key)[i]; i++)
        title[i] = (char)toupper(top_key_name(key)[i]);
    bool is_path = key == TOP_LINE || key == TOP_EXE || key == TOP_CGROUP;
    bool of_code = top_key_is_code(key);
    const GridColumn columns[] = {
        {options->columns >= BAR_COLUMNS_MIN ? "" : NULL, .style = "33"},
        {of_code ? "SELF" : "SHARE", .right = true, .style = options->inclusive ? NULL : "1"},
        {of_code ? "TOTAL" : NULL, .right = true, .style = options->inclusive ? "1" : NULL},
        {"CPU", .right = true},
        {"SAMPLES", .right = true},
        {title, .fit = is_path ? GRID_CUT_START : GRID_CUT_END},
        {!of_code            ? NULL
         : key == TOP_OBJECT ? "PATH"
                             : "OBJECT",
         .fit = key == TOP_OBJECT ? GRID_CUT_START : GRID_CUT_END, .style = "2"},
    };
    _cleanup_(grid_freep) Grid *grid =
        grid_new(columns, ELEMENTSOF(columns), options->columns, options->color);
    for (size_t i = 0; i < rows_to_print(top, options); i++)
        add_row(grid, top, &top->rows.items[i], options);
    fputc('\n', out);
    grid_write(grid, out);
}

void top_write_text(FILE *out, const Profile *profile, const TopOptions *options) {
    _cleanup_(top_freep) Top *top = top_new(profile, options);
    summary_write_text(out, profile);
    if (options->callers) {
        _cleanup_array_ Buffer glob = {0};
        text_escape(&glob, options->callers);
        fprintf(out, "Callers: of %s%s\n", glob.items,
                top->rows.n > 0 ? "" : ", which matches no function");
    }
    if (top->rows.n > 0)
        write_table(out, top, options);
}

void top_write_json(FILE *out, const Profile *profile, const TopOptions *options) {
    _cleanup_(top_freep) Top *top = top_new(profile, options);
    Json json = {.out = out};
    json_object_begin(&json, NULL);
    summary_json_members(&json, profile);
    json_array_begin(&json, "rows");
    for (size_t i = 0; i < rows_to_print(top, options); i++) {
        const TopRow *row = &top->rows.items[i];
        json_newline(&json);
        json_object_begin(&json, NULL);
        json_string_or_null(&json, "name", row->name);
        json_string_or_null(&json, "object", row->object);
        json_uint(&json, "self_samples", row->self_samples);
        json_int(&json, "self_ns", row->self_ns);
        json_uint(&json, "total_samples", row->total_samples);
        json_int(&json, "total_ns", row->total_ns);
        json_object_end(&json);
    }
    json_array_end(&json);
    json_object_end(&json);
}
