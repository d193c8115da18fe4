/* Reading nvidia-smi's CSV. Any cell can hold words such as "[N/A]" in place of its value, and messages can
 * stand between the rows or in place of them. The exit status adds nothing, and is often 0 all the same. */
#include "gpu/survey.h"

#include "base/cleanup.h"
#include "base/format.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

/* NVML's reasons for a lower clock: a slowdown by the hardware, two for heat, and the power brake. */
enum { HARMFUL_THROTTLING = 0x8 | 0x20 | 0x40 | 0x80 };
/* Keeps sums of sizes in range. */
#define LARGEST_NUMBER ((int64_t)INT32_MAX)

struct table {
    char *rest;
    const char *line;
    struct strings heading, row;
};

static void table_free(struct table *table)
{
    strings_free(&table->heading);
    strings_free(&table->row);
}

/* Moves to the next line. The first that has a column called `key` is the heading. */
static bool next_line(struct table *table, const char *key)
{
    strings_free(&table->row);
    if (!(table->line = strsep(&table->rest, "\n")))
        return false;
    cleanup_free char *copy = xstrdup(table->line);
    bool has_key = false;
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        word += strspn(word, " ");
        strings_add(&table->row, word);
        has_key |= equal(word, key);
    }
    if (has_key && table->heading.count == 0) {
        table->heading = table->row;
        table->row = (struct strings){0};
    }
    return true;
}

/* "" unless the line is a row with that column. A heading may end in a unit, as "memory.used [MiB]" does. */
static const char *cell(const struct table *table, const char *column)
{
    for (size_t i = 0; table->row.count == table->heading.count && i < table->heading.count; i++)
        if (starts_with(table->heading.items[i], column) &&
            strchr(" ", table->heading.items[i][strlen(column)]))
            return table->row.items[i];
    return "";
}

/* -1 if it is not one. */
static int64_t number(const struct table *table, const char *column)
{
    const char *digits = cell(table, column);
    char *end = NULL;
    const int64_t value = strtoll(digits, &end, 10);
    return isdigit((uint8_t)*digits) && strchr(" ", *end) && value <= LARGEST_NUMBER ? value : -1;
}

static void copy_words(const struct table *table, const char *column, char *out, size_t size)
{
    const char *words = cell(table, column);
    snprintf(out, size, "%s", words[0] == '[' || equal(words, "N/A") ? "" : words);
}

uint64_t pci_address_find(const char *text)
{
    static const char hex[] = "0123456789abcdefABCDEF";
    for (const char *at = text; *at; at++) {
        const size_t length = strspn(at, hex);
        const char *bus = at + length;
        if (length >= 4 && length <= 8 && bus[0] == ':' && strspn(bus + 1, hex) == 2 && bus[3] == ':' &&
            strspn(bus + 4, hex) == 2)
            return 1 + (strtoull(at, NULL, 16) << 16 | strtoull(bus + 1, NULL, 16) << 8 |
                        strtoull(bus + 4, NULL, 16));
        at += length > 0 ? length - 1 : 0;
    }
    return 0;
}

static struct gpu read_gpu(const struct table *table)
{
    const int64_t total = number(table, "memory.total"), used = number(table, "memory.used");
    const int64_t percent = number(table, "utilization.gpu");
    /* Newer drivers take the old name in the query, and print the new one. */
    const char *reasons = *cell(table, "clocks_event_reasons.active")
                              ? cell(table, "clocks_event_reasons.active")
                              : cell(table, "clocks_throttle_reasons.active");
    struct gpu gpu = {.index = (uint32_t)number(table, "index"),
                      .address = pci_address_find(cell(table, "pci.bus_id")),
                      .health = strstr(table->line, "GPU is lost")          ? GPU_LOST
                                : strstr(table->line, "GPU requires reset") ? GPU_NEEDS_RESET
                                                                            : GPU_HEALTHY,
                      .busy = percent >= 0 && percent <= 100 ? (double)percent / 100 : NAN,
                      .ecc_errors = number(table, "ecc.errors.uncorrected.volatile.total"),
                      .is_throttled = starts_with(reasons, "0x") &&
                                      (strtoull(reasons, NULL, 16) & HARMFUL_THROTTLING) != 0,
                      .is_partitioned = equal(cell(table, "mig.mode.current"), "Enabled")};
    if (total > 0 && used >= 0) {
        gpu.total = (uint64_t)total * MIB;
        gpu.used = (uint64_t)used * MIB;
    }
    copy_words(table, "uuid", gpu.uuid, sizeof gpu.uuid);
    copy_words(table, "name", gpu.name, sizeof gpu.name);
    return gpu;
}

#define NO_HANDLE "Unable to determine the device handle for GPU"

/* After NO_HANDLE comes "1: ", "0000:3B:00.0: " or both, and then the reason. A GPU that has fallen off the
 * bus often gives only "Unknown Error". */
static struct gpu read_unreachable_gpu(const char *rest)
{
    const size_t digits = strspn(rest, "0123456789");
    const bool has_index = digits > 0 && digits < 4 && starts_with(rest + digits, ": ");
    return (struct gpu){.index = has_index ? (uint32_t)strtoul(rest, NULL, 10) : GPU_NO_INDEX,
                        .address = pci_address_find(rest),
                        .health = strstr(rest, "reset") ? GPU_NEEDS_RESET : GPU_LOST,
                        .busy = NAN,
                        .ecc_errors = -1};
}

static enum driver_state read_complaint(const char *line)
{
    static const struct {
        const char *words;
        enum driver_state state;
    } complaints[] = {
        {"cannot run nvidia-smi", DRIVER_NO_PROGRAM},   {"couldn't find libnvidia-ml", DRIVER_NO_PROGRAM},
        {"couldn't communicate", DRIVER_NOT_LOADED},    {"Driver Not Loaded", DRIVER_NOT_LOADED},
        {"version mismatch", DRIVER_MISMATCHED},        {"Insufficient Permissions", DRIVER_FORBIDDEN},
        {"blocked by the operating", DRIVER_FORBIDDEN}, {"No devices were found", DRIVER_NO_GPU},
    };
    for (size_t i = 0; i < COUNT_OF(complaints); i++)
        if (strstr(line, complaints[i].words))
            return complaints[i].state;
    return DRIVER_GARBLED;
}

void gpus_parse(char *text, struct gpu_survey *survey)
{
    CLEANUP(table_free) struct table table = {0};
    table.rest = text;
    survey->state = DRIVER_GARBLED;
    while (next_line(&table, "index") && survey->gpus.count < MOST_GPUS) {
        if (number(&table, "index") >= 0) {
            LIST_APPEND(&survey->gpus, read_gpu(&table));
            copy_words(&table, "driver_version", survey->version, sizeof survey->version);
        } else if (starts_with(table.line, NO_HANDLE) && read_complaint(table.line) == DRIVER_GARBLED) {
            LIST_APPEND(&survey->gpus, read_unreachable_gpu(table.line + strlen(NO_HANDLE)));
        } else if (table.row.count > 0 && survey->state == DRIVER_GARBLED) {
            survey->state = read_complaint(table.line);
            if (!survey->complaint[0])
                snprintf(survey->complaint, sizeof survey->complaint, "%s", table.line);
        }
    }
    if (survey->gpus.count > 0)
        survey->state = DRIVER_ANSWERED;
    else if (table.heading.count > 0 && !survey->complaint[0])
        survey->state = DRIVER_NO_GPU;
}

void gpu_holders_parse(char *text, struct gpu_survey *survey)
{
    CLEANUP(table_free) struct table table = {0};
    table.rest = text;
    while (next_line(&table, "gpu_uuid")) {
        const int64_t pid = number(&table, "pid"), memory = number(&table, "used_gpu_memory");
        for (size_t i = 0; pid > 0 && i < survey->gpus.count && survey->holders.count < MOST_GPU_HOLDERS; i++)
            if (equal(survey->gpus.items[i].uuid, cell(&table, "gpu_uuid")))
                LIST_APPEND(&survey->holders,
                            ((struct gpu_holder){.gpu = survey->gpus.items[i].index,
                                                 .pid = (pid_t)pid,
                                                 .memory = memory > 0 ? (uint64_t)memory * MIB : 0,
                                                 .rank = NO_RANK}));
    }
}
