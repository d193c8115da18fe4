#include "cli/top_screen.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/format.h"
#include "report/render.h"

#include <inttypes.h>

static const char *string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static int64_t integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add_size(struct table *table, const json_t *process, const char *key)
{
    table_add_cell(table, field_get(process, key) ? format_size((uint64_t)integer(process, key)).text : "-");
}

static void add_process(struct table *table, const json_t *process, bool shows_gpus)
{
    const json_t *cpus = field_get(process, "cpus");
    const bool is_worker = equal(string(process, "role"), "worker");
    cleanup_free char *pid = xasprintf("%" PRId64, integer(process, "pid"));
    cleanup_free char *who =
        field_get(process, "rank") && (is_worker || equal(string(process, "role"), "trainer"))
            ? xasprintf("%s %" PRId64, is_worker ? "worker of" : "rank", integer(process, "rank"))
            : xstrdup(string(process, "role"));
    cleanup_free char *percent = cpus ? xasprintf("%3.0f%%", 100 * json_number_value(cpus)) : xstrdup("   -");
    cleanup_free char *place = field_get(process, "file")
                                   ? xasprintf("%s:%" PRId64 " in %s", basename(string(process, "file")),
                                               integer(process, "line"), string(process, "function"))
                                   : xstrdup(field_get(process, "activity") ? "" : string(process, "name"));
    table_add_cell(table, pid);
    table_add_cell(table, who);
    table_add_cell(table, percent);
    add_size(table, process, "memory");
    if (shows_gpus)
        add_size(table, process, "gpu_memory");
    table_add_cell(table, string(process, "activity"));
    table_add_cell(table, place);
}

struct row {
    const json_t *process;
    int64_t order[3];
};

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    size_t key = 0;
    while (key + 1 < COUNT_OF(a->order) && a->order[key] == b->order[key])
        key++;
    return (a->order[key] > b->order[key]) - (a->order[key] < b->order[key]);
}

/* Trainers come first and then workers, so that a small screen leaves out what matters least. */
static void append_processes(struct text *out, const json_t *processes, size_t rows)
{
    const size_t count = json_array_size(processes);
    cleanup_free struct row *sorted = xcalloc(count + 1, sizeof *sorted);
    bool shows_gpus = false;
    for (size_t i = 0; i < count; i++) {
        const json_t *process = json_array_get(processes, i);
        const char *role = string(process, "role");
        sorted[i] = (struct row){process,
                                 {equal(role, "trainer")  ? 0
                                  : equal(role, "worker") ? 1
                                                          : 2,
                                  integer(process, "rank"), integer(process, "pid")}};
        shows_gpus |= field_get(process, "gpu_memory") != NULL;
    }
    qsort(sorted, count, sizeof *sorted, compare_rows);

    static const char *const plain[] = {"PID", "WHO", " CPU", "MEMORY", "DOING", "WHERE"};
    static const char *const with_gpus[] = {"PID", "WHO", " CPU", "MEMORY", "GPU", "DOING", "WHERE"};
    CLEANUP(table_free)
    struct table table =
        shows_gpus ? headed_table(with_gpus, COUNT_OF(with_gpus)) : headed_table(plain, COUNT_OF(plain));
    const size_t shown = count < rows ? count : excess(rows, 2);
    for (size_t i = 0; i < shown; i++)
        add_process(&table, sorted[i].process, shows_gpus);
    append_table_text(out, &table);
    if (shown < count)
        text_printf(out, "and %zu more; add `| less` to see all\n", count - shown);
}

static const char *why_no_split(const json_t *view)
{
    const json_t *processes = json_object_get(view, "processes");
    if (json_is_true(json_object_get(view, "stacks_denied")))
        return "This host does not let trainbox read the job's stacks; `trainbox dump` says why.";
    for (size_t i = 0; i < json_array_size(processes); i++)
        if (field_get(json_array_get(processes, i), "activity"))
            return "Too few samples so far. Imports and other start-up are left out.";
    return "No trainer runs a Python that trainbox can read, so its time cannot be split.";
}

void top_screen(const json_t *view, size_t rows, size_t columns, struct text *out)
{
    CLEANUP(timing_free) struct timing timing = {0};
    timing_from_json(&(struct field_reader){.err = &(struct error){0}, .complaint = "is not"}, view, &timing);
    CLEANUP(table_free) struct table table = timing_table(&timing, rows < 40 ? 2 : MOST_HOT_LINES);
    const json_t *processes = json_object_get(view, "processes");
    text_append_printable(out, string(view, "name"));
    text_printf(out, ": %zu process%s, %" PRId64 " samples in %.0fs\n\n", json_array_size(processes),
                json_array_size(processes) == 1 ? "" : "es", integer(view, "samples"),
                json_number_value(json_object_get(view, "seconds")));
    if (timing.is_known)
        append_table_text(out, &table);
    else
        text_printf(out, "%s\n", why_no_split(view));
    append_bottleneck(out, &timing.bottleneck, columns);
    text_printf(out, "\n");
    for (const char *at = out->data; (at = strchr(at, '\n')); at++)
        rows = excess(rows, 1);
    append_processes(out, processes, rows);
}
