#include "verdict/trend.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <sys/param.h>

enum { PARTS = 4, FEWEST_POINTS = 6, SHORTEST_FORECAST_SPAN_MS = 4000, BARS = 16 };

/* Drops the point whose loss leaves the smallest gap relative to its age, so that recent history stays
 * dense. */
static void thin_out(struct trend *trend, int64_t now)
{
    struct trend_point *points = trend->points;
    size_t least_missed = 1;
    double least_loss = 0;
    for (size_t i = 1; i + 1 < trend->count; i++) {
        const double loss =
            (double)(points[i + 1].at_ms - points[i - 1].at_ms) / (double)(now - points[i].at_ms);
        if (i == 1 || loss < least_loss) {
            least_missed = i;
            least_loss = loss;
        }
    }
    trend->count--;
    memmove(&points[least_missed], &points[least_missed + 1], (trend->count - least_missed) * sizeof *points);
}

void trend_add(struct trend *trend, int64_t at_ms, uint64_t value)
{
    if (trend->count > 0 && at_ms <= trend_last(trend).at_ms) {
        trend->points[trend->count - 1].value = value;
        return;
    }
    if (trend->count == TREND_POINTS)
        thin_out(trend, at_ms);
    trend->points[trend->count++] = (struct trend_point){at_ms, value};
}

struct trend_point trend_last(const struct trend *trend)
{
    return trend->count > 0 ? trend->points[trend->count - 1] : (struct trend_point){0};
}

double trend_at(const struct trend *trend, int64_t at_ms)
{
    struct trend_point before = {0};
    for (size_t i = 0; i < trend->count; before = trend->points[i++]) {
        const struct trend_point after = trend->points[i];
        if (after.at_ms > at_ms)
            return (double)before.value + ((double)after.value - (double)before.value) *
                                              (double)(at_ms - before.at_ms) /
                                              (double)(after.at_ms - before.at_ms);
    }
    return (double)before.value;
}

static bool is_even(const struct trend *trend, int64_t from_ms, struct growth growth)
{
    const double expected = (double)growth.amount / PARTS;
    for (int64_t part = PARTS; part > 0; part--) {
        const double rise = trend_at(trend, from_ms + growth.span_ms * part / PARTS) -
                            trend_at(trend, from_ms + growth.span_ms * (part - 1) / PARTS);
        if (rise < expected / 2 || rise > expected * 2)
            return false;
    }
    return true;
}

/* is_even() checks only a few places, which a sawtooth can pass. This checks every point. */
static bool is_straight(const struct trend *trend, size_t first, struct growth growth)
{
    const struct trend_point from = trend->points[first];
    for (size_t i = first; i < trend->count; i++) {
        const double share = (double)(trend->points[i].at_ms - from.at_ms) / (double)growth.span_ms;
        const double on_line = (double)from.value + share * (double)growth.amount;
        const double off = (double)trend->points[i].value - on_line;
        if (MAX(off, -off) > (double)growth.amount / PARTS)
            return false;
    }
    return true;
}

struct growth trend_steady_growth(const struct trend *trend)
{
    const struct trend_point last = trend_last(trend);
    for (size_t i = 0; i + FEWEST_POINTS <= trend->count; i++) {
        const struct trend_point first = trend->points[i];
        /* If the value was this high before and came down again, it is cycling, not growing. */
        if (first.value >= last.value)
            break;
        const struct growth growth = {last.at_ms - first.at_ms, last.value - first.value};
        if (is_even(trend, first.at_ms, growth) && is_straight(trend, i, growth))
            return growth;
    }
    return (struct growth){0};
}

/* How far ahead growth that has lasted `span_ms` may be projected. Loading a model looks like a leak until it
 * stops, so brief growth is trusted little. */
static int64_t horizon_ms(int64_t span_ms)
{
    if (span_ms >= HOUR_MS)
        return span_ms * 4;
    if (span_ms >= 10 * MINUTE_MS)
        return span_ms / 2;
    return span_ms >= SHORTEST_FORECAST_SPAN_MS ? span_ms / 5 : -1;
}

int64_t trend_forecast_ms(const struct trend *trend, uint64_t room)
{
    const struct growth growth = trend_steady_growth(trend);
    if (growth.span_ms == 0)
        return NEVER;
    const struct trend_point last = trend_last(trend);
    const double lately = (double)last.value - trend_at(trend, last.at_ms - growth.span_ms / 8);
    const bool levels_off = lately < (double)growth.amount / 8 / 2;
    const double left_ms = (double)room / (double)growth.amount * (double)growth.span_ms;
    return levels_off || left_ms > (double)horizon_ms(growth.span_ms) ? NEVER : (int64_t)left_ms;
}

void trend_draw(const struct trend *trend, uint64_t top, struct text *line)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const size_t levels = COUNT_OF(heights);
    for (int64_t bar = 1; bar <= BARS; bar++) {
        const double share = trend_at(trend, trend_last(trend).at_ms * bar / BARS) / (double)MAX(top, 1);
        text_printf(line, "%s", heights[share >= 1 ? levels - 1 : (size_t)(share * (double)levels)]);
    }
}
