#include "report/render.h"

#include "base/cleanup.h"

enum { MAX_REPORTS_IN_FULL = 8 };

static const char style[] =
    ":root{color-scheme:light dark;--text:#1c2330;--dim:#5b6575;--rule:#dde1e8;--panel:#f4f6f9;"
    "--use:#2563c9;--bad:#c22f2f;--good:#1d7a45}\n"
    "@media(prefers-color-scheme:dark){:root{--text:#e3e7ee;--dim:#9aa4b4;--rule:#343b48;--panel:#1d222b;"
    "--use:#6ea3f7;--bad:#f27b7b;--good:#5fc98b}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:var(--text);max-width:70rem;margin:2rem auto;"
    "padding:0 1rem;overflow-wrap:anywhere}\n"
    "h1,h2{font-size:1.3rem;line-height:1.3;border-left:5px solid var(--bad);padding-left:.7rem}\n"
    "h2{font-size:1.1rem;margin-top:2.5rem}\n"
    ".ok{border-color:var(--good)}\n"
    "pre{background:var(--panel);padding:.7rem 1rem;border-radius:6px;white-space:pre-wrap}\n"
    "table{border-collapse:collapse;width:100%;margin:1.2rem 0}\n"
    "th,td{text-align:left;vertical-align:top;padding:.3rem 1.2rem .3rem 0;"
    "border-top:1px solid var(--rule)}\n"
    "th{color:var(--dim);font-weight:400}\n"
    "th,td{overflow-wrap:normal}td:last-child{overflow-wrap:anywhere}\n"
    "@media(min-width:50rem){th,td{white-space:nowrap}td:last-child{white-space:normal;width:100%}}\n"
    ".plots{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(26rem,100%),1fr));gap:1rem 2rem;"
    "margin-top:1.5rem}\n"
    "figure{margin:0;break-inside:avoid}\n"
    "figcaption span{color:var(--dim);margin-left:.5rem}\n"
    "svg{width:100%}svg text{font-size:12px;fill:var(--dim)}\n"
    ".grid{stroke:var(--rule)}\n"
    ".area{fill:var(--use);opacity:.13}\n"
    ".use{fill:none;stroke:var(--use);stroke-width:1.8;stroke-linejoin:round}svg circle{fill:var(--use)}\n"
    "line.limit{stroke:var(--bad);stroke-dasharray:6 4}svg text.limit{fill:var(--bad)}\n"
    ".split{display:flex;border-radius:6px;overflow:hidden;color:#fff;text-align:center;line-height:2}\n"
    ".split span{overflow:hidden;white-space:nowrap}.change{font-weight:600}\n"
    ".data{background:#b45309}.peers{background:#7c3aed}.checkpoint{background:#2563c9}"
    ".compute{background:#1d7a45}.other{background:#5b6575}\n"
    ".restart{stroke:var(--dim);stroke-dasharray:2 3}\n";

static void append_escaped(struct text *out, const char *raw)
{
    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, raw);
    for (const char *at = text_string(&printable); *at; at++) {
        if (strchr("&<>\"'", *at))
            text_printf(out, "&#%d;", *at);
        else
            text_append(out, at, 1);
    }
}

static void append_element(struct text *out, const char *tag, const char *attributes, const char *raw)
{
    text_printf(out, "<%s%s>", tag, attributes);
    append_escaped(out, raw);
    text_printf(out, "</%s>\n", tag);
}

static void append_heading(struct text *out, const char *tag, const struct report *report, const char *raw)
{
    append_element(out, tag, report->cause == CAUSE_OK ? " class=\"ok\"" : "", raw);
}

/* A sentence may run over several of the lines. */
static void append_block(struct text *out, const char *tag, const struct strings *lines)
{
    if (lines->count == 0)
        return;
    text_printf(out, "<%s>", tag);
    for (size_t i = 0; i < lines->count; i++) {
        append_escaped(out, lines->items[i]);
        text_printf(out, "\n");
    }
    text_printf(out, "</%s>\n", tag);
}

static void append_table(struct text *out, const struct table *table)
{
    if (table->cells.count == 0)
        return;
    text_printf(out, "<table>\n");
    for (size_t i = 0; i < table->cells.count; i++) {
        const size_t column = i % table->columns;
        const bool heading = table->has_heading ? i < table->columns : column == 0;
        text_printf(out, "%s", column == 0 ? "<tr>" : "");
        append_element(out, heading ? "th" : "td", "", table->cells.items[i]);
        text_printf(out, "%s", column + 1 == table->columns ? "</tr>\n" : "");
    }
    text_printf(out, "</table>\n");
}

static void append_timing(struct text *out, const struct timing *timing)
{
    if (!timing->is_known)
        return;
    CLEANUP(table_free) struct table table = timing_table(timing, MOST_HOT_LINES);
    text_printf(out, "<h3>Where the time went</h3>\n");
    html_time_bar(timing, out);
    if (timing->bottleneck.kind) {
        append_element(out, "p", "", timing->bottleneck.evidence);
        append_element(out, "p", " class=\"change\"", timing->bottleneck.change);
    }
    append_table(out, &table);
}

static void append_report(struct text *out, const struct report *report)
{
    CLEANUP(table_free) struct table facts = report_facts(report);
    CLEANUP(table_free) struct table attempts = report_attempts(report);
    append_block(out, "pre", &report->evidence);
    append_block(out, "p", &report->advice);
    html_plots(report, out);
    append_timing(out, &report->timing);
    append_table(out, &facts);
    append_table(out, &attempts);
}

/* The Content-Security-Policy is a second defence: it blocks scripts and requests even if escaping failed. */
static void append_head(struct text *out, const struct report *report, const char *headline)
{
    cleanup_free char *title = xasprintf("trainbox: %s", headline);
    text_printf(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" "
                     "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n");
    append_element(out, "title", "", title);
    text_printf(out, "<style>\n%s</style>\n</head>\n<body>\n", style);
    append_heading(out, "h1", report, headline);
}

static void append_set(struct text *out, const struct report_set *set)
{
    CLEANUP(strings_free) struct strings conclusion = {0};
    const bool one_job = report_set_is_one_job(set);
    CLEANUP(table_free) struct table rows = one_job ? report_ranks(set) : sweep_table(set);
    (one_job ? report_set_conclude : sweep_conclude)(set, &conclusion);
    const struct report *worst = &set->items[0].report;
    for (size_t i = 1; i < set->count && worst->cause == CAUSE_OK; i++)
        worst = &set->items[i].report;
    append_head(out, worst, conclusion.items[0]);
    append_block(out, "p", &(struct strings){conclusion.items + 1, conclusion.count - 1});
    append_table(out, &rows);
    for (size_t i = 0; i < set->count && i < MAX_REPORTS_IN_FULL; i++) {
        const struct report *report = &set->items[i].report;
        cleanup_free char *label = one_job ? saved_report_label(&set->items[i]) : xstrdup(set->items[i].path);
        cleanup_free char *heading = xasprintf("%s: %s", label, report_headline(report));
        append_heading(out, "h2", report, heading);
        append_report(out, report);
    }
    if (set->count > MAX_REPORTS_IN_FULL)
        text_printf(out, "<p>For the plots of another %s, give its report alone.</p>\n",
                    one_job ? "rank" : "run");
}

void html_page(const struct report_set *set, struct text *out)
{
    const struct report *first = &set->items[0].report;
    if (set->count == 1) {
        append_head(out, first, report_headline(first));
        append_report(out, first);
    } else {
        append_set(out, set);
    }
    text_printf(out, "</body>\n</html>\n");
}
