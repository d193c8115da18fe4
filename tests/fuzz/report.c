/* Saved reports, separated by NULs: read, ranked, shown as text and as a page, and written again. */
#include "report/report.h"
#include "fuzz.h"
#include "report/presence.h"
#include "report/render.h"

static void check_is_plain_text(const char *text)
{
    for (const char *at = text; *at; at += utf8_length(at))
        assert(utf8_length(at) > 0 && (*at == '\n' || (uint8_t)*at >= ' ') && *at != 0x7f);
}

static void check_reads_back(const struct report *report)
{
    CLEANUP(text_free) struct text json = {0};
    CLEANUP(report_free) struct report again = {0};
    struct error err;
    report_encode(report, &json);
    assert(report_decode(json.data, json.length, &again, &err) && again.cause == report->cause);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text bytes = input_text(data, size);
    CLEANUP(report_set_free) struct report_set set = {0};
    for (const char *json = bytes.data; json <= bytes.data + size; json += strlen(json) + 1) {
        struct error err;
        LIST_APPEND(&set, (struct saved_report){.path = "file"});
        if (!report_decode(json, strlen(json), &set.items[set.count - 1].report, &err))
            return 0;
        struct report *report = &set.items[set.count - 1].report;
        if (report->cause == CAUSE_RUNNING && report->presence.pid % 2 == 1)
            presence_declare_lost(report, FATE_SILENT);
        check_reads_back(report);
    }
    CLEANUP(text_free) struct text shown = {0};
    CLEANUP(text_free) struct text page = {0};
    report_set_sort(&set);
    report_text(&set, &shown);
    html_page(&set, &page);
    check_is_plain_text(shown.data);
    check_is_plain_text(page.data);
    assert(!strstr(page.data, "<script") && !strstr(page.data, "=\"nan") && !strstr(page.data, "=\"inf"));
    return 0;
}
