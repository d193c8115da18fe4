/* trainbox report: saved reports as text, or as a page with plots. */
#include "report/report.h"
#include "base/cleanup.h"
#include "cli/commands.h"
#include "report/render.h"
#include "report/save.h"

#include <stdio.h>
#include <sys/stat.h>

static const char help[] =
    "Usage: trainbox report FILE... [--html OUT]\n"
    "\n"
    "Shows a report that 'trainbox run --report FILE' saved. Given the reports of all\n"
    "the ranks of a job, it says which rank failed first, and why. A FILE of - is stdin.\n"
    "\n"
    "      --html OUT    Write one self-contained page, with plots, instead of text\n"
    "\n"
    "Examples:\n"
    "  trainbox report run.json\n"
    "  trainbox report run.json --html run.html\n"
    "  trainbox report reports/1234-*.json\n";

struct arguments {
    bool help;
    const char *html;
    struct strings files;
};

static void arguments_free(struct arguments *arguments)
{
    strings_free(&arguments->files);
}

static bool parse(char *const *argv, struct arguments *arguments, struct error *err)
{
    for (bool flags = true; *argv && !arguments->help; argv++) {
        const char *word = *argv;
        if (!flags || word[0] != '-' || equal(word, "-"))
            strings_add(&arguments->files, equal(word, "-") ? "/dev/stdin" : word);
        else if (equal(word, "--"))
            flags = false;
        else if (equal(word, "--help") || equal(word, "-h"))
            arguments->help = true;
        else if (equal(word, "--html"))
            arguments->html = argv[1] ? *++argv : "";
        else if (starts_with(word, "--html="))
            arguments->html = strchr(word, '=') + 1;
        else
            return fail(err, "unknown flag '%.100s'; the only flag of `trainbox report` is --html OUT", word);
    }
    return true;
}

/* In `trainbox report --html *.json` the first report would be taken for the page, and lost. */
static bool holds_a_report(const char *path)
{
    CLEANUP(report_free) struct report report = {0};
    struct stat status;
    struct error ignored;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && report_read(path, &report, &ignored);
}

static bool check(const struct arguments *arguments, struct error *err)
{
    if (arguments->html && (*arguments->html == '\0' || holds_a_report(arguments->html)))
        return fail(err, "--html takes the name of the page to write, not of a report: "
                         "`trainbox report run.json --html run.html`");
    return arguments->files.count > 0 ||
           fail(err, "no report given; save one with `trainbox run --report run.json`, then name it here");
}

static bool read_reports(const struct strings *files, struct report_set *set, struct error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        LIST_APPEND(set, (struct saved_report){.path = files->items[i]});
        if (!report_read(files->items[i], &set->items[i].report, err))
            return false;
    }
    report_set_sort(set);
    return true;
}

static bool save_page(const char *path, const struct text *page, struct error *err)
{
    struct report_target *target = NULL;
    const bool saved = report_target_find(path, &target, err) && report_target_put(target, page, err);
    report_target_free(target);
    return saved;
}

static bool show(const struct arguments *arguments, struct error *err)
{
    CLEANUP(report_set_free) struct report_set set = {0};
    CLEANUP(text_free) struct text shown = {0};
    if (!check(arguments, err) || !read_reports(&arguments->files, &set, err))
        return false;
    (arguments->html ? html_page : report_text)(&set, &shown);
    if (arguments->html && !equal(arguments->html, "-"))
        return save_page(arguments->html, &shown, err);
    fputs(text_string(&shown), stdout);
    return true;
}

int command_report(char *const *argv, struct error *err)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    if (!parse(argv, &arguments, err))
        return COMMAND_FAILED;
    if (arguments.help)
        fputs(help, stdout);
    return arguments.help || show(&arguments, err) ? 0 : COMMAND_FAILED;
}
