/* trainbox report: reports and records as text, as JSON, or as a page with plots. */
#include "report/report.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/runs.h"
#include "report/history.h"
#include "report/render.h"
#include "report/target.h"

#include <stdio.h>
#include <sys/stat.h>

static const char help[] =
    "Usage: trainbox report [FILE|FOLDER|NAME...] [--html OUT] [--json]\n"
    "\n"
    "Shows how a run ended, or how it fares. NAME is a name or an id from 'trainbox\n"
    "ps -a', and FILE is from 'trainbox run --report'; - is stdin. With none of them\n"
    "it shows the latest run. Several runs come as a table. For the ranks of one job,\n"
    "it says which failed first, and why.\n"
    "\n"
    "      --html OUT    Write one self-contained page, with plots, instead of text\n"
    "      --json        Print the report, or an array for a folder or several\n"
    "\n"
    "Examples:\n"
    "  trainbox report\n"
    "  trainbox report bert --html run.html\n"
    "  trainbox report sweep/\n"
    "  trainbox report reports/1234-*.json\n";

/* In `trainbox report --html *.json` the first report would be taken for the page, and lost. */
static bool holds_a_report(const char *path)
{
    CLEANUP(report_free) struct report report = {0};
    struct stat status;
    struct error ignored;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && report_read(path, &report, &ignored);
}

static bool check(const char *html, bool as_json, struct error *err)
{
    if (html && (*html == '\0' || holds_a_report(html)))
        return fail(err, "--html takes the name of the page to write, not of a report: "
                         "`trainbox report run.json --html run.html`");
    return !(html && as_json) || fail(err, "give --html or --json, not both");
}

struct gathered {
    struct report_set set;
    struct strings paths; /* owns those of the set */
    struct known_runs runs;
    bool has_folder;
};

static void gathered_free(struct gathered *gathered)
{
    report_set_free(&gathered->set);
    strings_free(&gathered->paths);
    known_runs_free(&gathered->runs);
}

/* Takes `report` over. A run that is there already is left out: a rank's report may be in FILE and in
 * FILE.rankN. */
static void add(struct gathered *gathered, const char *path, struct report *report)
{
    for (size_t i = 0; report->id && i < gathered->set.count; i++)
        if (equal(gathered->set.items[i].report.id ?: "", report->id))
            return;
    strings_add(&gathered->paths, path);
    LIST_APPEND(&gathered->set,
                ((struct saved_report){gathered->paths.items[gathered->paths.count - 1], *report}));
    *report = (struct report){0};
}

static bool add_file(struct gathered *gathered, const char *path, struct error *err)
{
    CLEANUP(report_free) struct report report = {0};
    const bool read = history_read(report_read, path, &report, err);
    if (read)
        add(gathered, path, &report);
    return read;
}

static bool add_run(struct gathered *gathered, const char *word, struct error *err)
{
    CLEANUP(report_free) struct report report = {0};
    const struct known_run *run = known_runs_find(&gathered->runs, word, err);
    const bool read = run && known_run_read(run, &report, err);
    if (read)
        add(gathered, word ?: "", &report);
    return read;
}

/* A sweep's folder may hold other JSON too, such as each run's settings. */
static bool add_folder(struct gathered *gathered, const char *folder, struct error *err)
{
    cleanup_dir DIR *listing = opendir(folder);
    if (!listing)
        return fail_errno(err, "cannot read %.300s", folder);
    size_t found = 0;
    for (const char *name; (name = next_name(listing));) {
        cleanup_free char *path =
            xasprintf("%s%s%s", folder, strrchr(folder, '\0')[-1] == '/' ? "" : "/", name);
        struct stat status;
        if (name[0] == '.' || !(equal(strrchr(name, '.') ?: "", ".json") || strstr(name, ".json.rank")) ||
            stat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        if (add_file(gathered, path, err))
            found++;
        else
            log_warning("skipped %s", err->message);
    }
    gathered->has_folder = true;
    return found > 0 || fail(err, "%.300s holds no report whose name ends in .json", folder);
}

/* A file beats a name. A folder does so only if no run has that name, since a run's output folder often does.
 */
static bool add_word(struct gathered *gathered, const char *word, struct error *err)
{
    struct stat status;
    const bool exists = stat(word, &status) == 0, is_folder = exists && S_ISDIR(status.st_mode);
    if (!strchr(word, '/') && (!exists || is_folder)) {
        if (add_run(gathered, word, err))
            return true;
        if (!exists && !equal(strrchr(word, '.') ?: "", ".json"))
            return false;
    }
    return (is_folder ? add_folder : add_file)(gathered, word, err);
}

static bool gather(const struct strings *words, struct gathered *gathered, struct error *err)
{
    if (words->count == 0)
        return add_run(gathered, NULL, err);
    for (size_t i = 0; i < words->count; i++)
        if (!add_word(gathered, equal(words->items[i], "-") ? "/dev/stdin" : words->items[i], err))
            return false;
    report_set_sort(&gathered->set);
    return true;
}

static void print_json(const struct report_set *set, bool as_list)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < set->count; i++)
        json_array_append_new(list, report_to_json(&set->items[i].report));
    json_print(as_list ? list : json_array_get(list, 0));
}

static bool save_page(const char *path, const struct text *page, struct error *err)
{
    struct report_target *target = NULL;
    const bool saved = report_target_find(path, &target, err) && report_target_put(target, page, err);
    report_target_free(target);
    return saved;
}

static bool show(const struct strings *words, const char *html, bool as_json, struct error *err)
{
    CLEANUP(gathered_free) struct gathered gathered = {0};
    CLEANUP(text_free) struct text shown = {0};
    if (!check(html, as_json, err) || !gather(words, &gathered, err))
        return false;
    if (as_json) {
        print_json(&gathered.set, gathered.has_folder || words->count > 1);
        return true;
    }
    (html ? html_page : report_text)(&gathered.set, &shown);
    if (html && !equal(html, "-"))
        return save_page(html, &shown, err);
    fputs(text_string(&shown), stdout);
    return true;
}

int command_report(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    CLEANUP(strings_free) struct strings words = {0};
    const char *html = NULL;
    bool as_json = false;
    const struct flag flags[] = {{"--html", .value = &html}, {"--json", .is_given = &as_json}, {0}};
    return read_arguments("report", argv, flags, &words, err) && show(&words, html, as_json, err)
               ? 0
               : COMMAND_FAILED;
}
