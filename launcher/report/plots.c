#include "report/render.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

/* The drawing, and the part of it that the curve may use. */
enum { WIDTH = 540, HEIGHT = 200, LEFT = 64, RIGHT = 520, TOP = 20, BOTTOM = 176 };
enum { MAX_TICKS = 5 };
/* A limit further above the peak than this would flatten the curve, so only the caption names it. */
enum { MAX_LIMIT_OVER_PEAK = 10 };

struct plot {
    const struct report *report;
    const struct timeline *timeline; /* the report's own, or one GPU's */
    const char *title;
    size_t index; /* of the metric */
    double peak, limit;
    double top, step; /* of the vertical axis */
    int ticks;
    int64_t span_ms;
};

static bool is_size(const struct plot *plot)
{
    return metrics[plot->index].unit == UNIT_BYTES;
}

static struct label format_value(const struct plot *plot, double value)
{
    return value > 0 ? metric_format(&metrics[plot->index], value) : (struct label){"0"};
}

static double x_of(const struct plot *plot, int64_t time_ms)
{
    return LEFT + (RIGHT - LEFT) * (double)time_ms / (double)plot->span_ms;
}

static double y_of(const struct plot *plot, double value)
{
    return BOTTOM - (BOTTOM - TOP) * value / plot->top;
}

/* Sizes go by powers of two, and counts by 1, 2 and 5. */
static double round_step(const struct plot *plot, double least)
{
    double step = metrics[plot->index].unit >= UNIT_FRACTION ? 0.1 : 1;
    for (unsigned i = 0; step < least; i++)
        step *= !is_size(plot) && i % 3 == 1 ? 2.5 : 2;
    return step;
}

static int64_t time_step(int64_t span_ms)
{
    static const int64_t seconds[] = {1,   2,   5,    10,   15,   30,    60,    120,  300,
                                      600, 900, 1800, 3600, 7200, 10800, 21600, 43200};
    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        if (seconds[i] * SECOND_MS * (MAX_TICKS + 1) >= span_ms)
            return seconds[i] * SECOND_MS;
    return (span_ms / (24 * HOUR_MS * (MAX_TICKS + 1)) + 1) * 24 * HOUR_MS;
}

static bool limit_fits(const struct plot *plot)
{
    return plot->limit > 0 && (plot->peak == 0 || plot->limit <= MAX_LIMIT_OVER_PEAK * plot->peak);
}

static void choose_scales(struct plot *plot)
{
    const struct report *report = plot->report;

    const double highest = MAX(plot->peak, limit_fits(plot) ? plot->limit : 0);
    plot->top = MAX(highest, is_size(plot) ? MIB : 1);
    plot->step = round_step(plot, plot->top / MAX_TICKS);
    while (plot->ticks * plot->step < plot->top)
        plot->ticks++;
    plot->top = plot->ticks * plot->step;
    plot->span_ms = MAX(report->timeline.items[report->timeline.count - 1].time_ms, SECOND_MS);
    plot->span_ms = MAX(plot->span_ms, plot->timeline->items[plot->timeline->count - 1].time_ms);
    for (size_t i = 0; i < report->attempts.count; i++)
        plot->span_ms = MAX(plot->span_ms, report->attempts.items[i].end_ms);
}

static void draw_line(struct text *out, const char *class, double x1, double y1, double x2, double y2)
{
    text_printf(out, "<line class=\"%s\" x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>\n", class, x1, y1,
                x2, y2);
}

static void draw_label(struct text *out, const char *anchor, double x, double y, struct label label)
{
    text_printf(out, "<text text-anchor=\"%s\" x=\"%.1f\" y=\"%.1f\">%s</text>\n", anchor, x, y, label.text);
}

static void draw_axes(struct text *out, const struct plot *plot)
{
    for (int tick = 0; tick <= plot->ticks; tick++) {
        const double value = tick * plot->step, y = y_of(plot, value);
        draw_line(out, "grid", LEFT, y, RIGHT, y);
        draw_label(out, "end", LEFT - 8, y + 4, format_value(plot, value));
    }
    for (int64_t time_ms = 0; time_ms <= plot->span_ms; time_ms += time_step(plot->span_ms)) {
        const double x = x_of(plot, time_ms);
        draw_line(out, "grid", x, BOTTOM, x, BOTTOM + 5);
        draw_label(out, "middle", x, BOTTOM + 19,
                   time_ms > 0 ? format_duration(time_ms) : (struct label){"0"});
    }
}

static void draw_curve(struct text *out, const struct plot *plot)
{
    const struct timeline *timeline = plot->timeline;
    CLEANUP(text_free) struct text points = {0};
    double first_x = 0, last_x = 0, last_y = 0;
    for (size_t i = 0; i < timeline->count; i++) {
        const struct timeline_point *point = &timeline->items[i];
        if (isnan(point->values[plot->index]))
            continue;
        last_x = x_of(plot, point->time_ms);
        last_y = y_of(plot, point->values[plot->index]);
        if (points.length == 0)
            first_x = last_x;
        text_printf(&points, " %.1f,%.1f", last_x, last_y);
    }
    text_printf(out, "<polygon class=\"area\" points=\"%.1f,%d%s %.1f,%d\"/>\n", first_x, BOTTOM, points.data,
                last_x, BOTTOM);
    text_printf(out, "<polyline class=\"use\" points=\"%s\"/>\n", points.data + 1);
    text_printf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"/>\n", last_x, last_y);
}

static void draw_marks(struct text *out, const struct plot *plot)
{
    for (size_t i = 1; i < plot->report->attempts.count; i++) {
        const double x = x_of(plot, MIN(plot->report->attempts.items[i].start_ms, plot->span_ms));
        draw_line(out, "restart", x, TOP, x, BOTTOM);
    }
    if (!limit_fits(plot))
        return;
    const double y = y_of(plot, plot->limit);
    draw_line(out, "limit", LEFT, y, RIGHT, y);
    text_printf(out, "<text class=\"limit\" x=\"%d\" y=\"%.1f\">limit</text>\n", LEFT + 4, y - 5);
}

static bool is_of_gpus(size_t index)
{
    return index == METRIC_GPU_MEMORY || index == METRIC_GPU_BUSY;
}

static void draw_plot(struct text *out, struct plot *plot)
{
    cleanup_free char *title = xstrdup(plot->title);
    title[0] = (char)toupper((uint8_t)title[0]);
    choose_scales(plot);
    text_printf(out, "<figure>\n<figcaption><b>%s</b> <span>peak %s", title,
                format_value(plot, plot->peak).text);
    if (plot->limit > 0)
        text_printf(out, ", limit %s", format_value(plot, plot->limit).text);
    else if (!is_of_gpus(plot->index))
        text_printf(out, ", no limit");
    text_printf(
        out, "</span></figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s over time\">\n",
        WIDTH, HEIGHT, title);
    draw_axes(out, plot);
    draw_curve(out, plot);
    draw_marks(out, plot);
    text_printf(out, "</svg>\n</figure>\n");
}

static bool was_ever_known(const struct timeline *timeline, size_t index)
{
    for (size_t i = 0; i < timeline->count; i++)
        if (!isnan(timeline->items[i].values[index]))
            return true;
    return false;
}

static void draw_gpu(struct text *out, const struct report *report, const struct report_gpu *gpu,
                     size_t index)
{
    const bool is_memory = index == METRIC_GPU_MEMORY;
    cleanup_free char *title = xasprintf("GPU %u %s", gpu->index,
                                         !is_memory             ? "busy"
                                         : gpu->memory_peak > 0 ? "memory"
                                                                : "memory, whole card");
    struct plot plot = {.report = report,
                        .timeline = &gpu->timeline,
                        .title = title,
                        .index = index,
                        .peak = NAN,
                        .limit = is_memory ? (double)gpu->memory_total : 0};
    for (size_t i = 0; i < gpu->timeline.count; i++)
        metric_raise(&plot.peak, gpu->timeline.items[i].values[index]);
    if (!isnan(plot.peak))
        draw_plot(out, &plot);
}

static void draw_metric(struct text *out, const struct report *report, size_t index)
{
    /* The totals of a single GPU would only repeat its plots. */
    if (!was_ever_known(&report->timeline, index) || (is_of_gpus(index) && report->gpus.count == 1))
        return;
    cleanup_free char *title =
        xasprintf("%s%s", metrics[index].title, is_of_gpus(index) ? ", all together" : "");
    draw_plot(out, &(struct plot){.report = report,
                                  .timeline = &report->timeline,
                                  .title = title,
                                  .index = index,
                                  .peak = report->peak[index],
                                  .limit = report->limits[index]});
}

void html_plots(const struct report *report, struct text *out)
{
    if (report->timeline.count == 0) {
        text_printf(out, "<p>There is nothing to plot: the run ended before its first sample.</p>\n");
        return;
    }
    text_printf(out, "<div class=\"plots\">\n");
    for (size_t i = 0; i < report->gpus.count; i++) {
        draw_gpu(out, report, &report->gpus.items[i], METRIC_GPU_MEMORY);
        draw_gpu(out, report, &report->gpus.items[i], METRIC_GPU_BUSY);
    }
    for (size_t i = 0; i < metric_count; i++)
        draw_metric(out, report, i);
    text_printf(out, "</div>\n");
    if (report->attempts.count > 1)
        text_printf(out, "<p>Each dotted upright line is a restart.</p>\n");
}
