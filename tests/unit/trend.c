#include "verdict/trend.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"

#include <criterion/criterion.h>
#include <math.h>

/* `shape` gives the share of the limit in use, from the share of the run that has passed. Returns the share
 * of the run that had passed at the first forecast, or 0 if there was none. */
static double first_forecast(double (*shape)(double), int64_t run_ms, int64_t *left_ms)
{
    const uint64_t limit = 30 * GIB;
    struct trend trend = {0};
    for (int64_t at_ms = 0; at_ms < run_ms; at_ms += run_ms / 400) {
        const uint64_t used = (uint64_t)(shape((double)at_ms / (double)run_ms) * (double)limit);
        trend_add(&trend, at_ms, used);
        if ((*left_ms = trend_forecast_ms(&trend, limit - used)) != NEVER)
            return (double)at_ms / (double)run_ms;
    }
    return 0;
}

static double leak(double time)
{
    return 0.2 + 0.8 * time;
}

static double noisy_leak(double time)
{
    return 0.2 + 0.78 * time + 0.02 * sin(time * 1000);
}

static double leak_in_steps(double time)
{
    return 0.2 + 0.8 * floor(time * 40) / 40;
}

static double late_leak(double time)
{
    return time < 0.8 ? 0.5 : 0.5 + (time - 0.8) * 2.5;
}

Test(trend, a_leak_is_foreseen_in_good_time_and_about_right)
{
    double (*const shapes[])(double) = {leak, noisy_leak, leak_in_steps, late_leak};
    const int64_t runs[] = {MINUTE_MS, HOUR_MS, 720 * HOUR_MS};
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(runs); i++) {
        const int64_t run_ms = runs[i % COUNT_OF(runs)];
        int64_t left_ms = 0;
        const double passed = first_forecast(shapes[i / COUNT_OF(runs)], run_ms, &left_ms);
        const double error = (double)left_ms / (double)run_ms / (1 - passed);
        cr_expect(passed > 0 && passed < 0.98 && error > 0.5 && error < 2, "case %zu: at %g, off by %g", i,
                  passed, error);
    }
}

static double loads(double time)
{
    return fmin(time * 4, 0.8);
}

static double warms_up(double time)
{
    return 0.95 * (1 - exp(-time * 8));
}

static double cycles(double time)
{
    return 0.3 + 0.5 * fmod(time * 5, 1);
}

static double jumps(double time)
{
    return time < 0.5 ? 0.1 : 0.99;
}

static double hovers(double time)
{
    return 0.9 + 0.02 * sin(time * 1000);
}

Test(trend, healthy_shapes_raise_no_alarm)
{
    double (*const shapes[])(double) = {loads, warms_up, cycles, jumps, hovers};
    const int64_t runs[] = {10 * SECOND_MS, MINUTE_MS, 30 * MINUTE_MS};
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(runs); i++) {
        int64_t left_ms = 0;
        const double passed = first_forecast(shapes[i / COUNT_OF(runs)], runs[i % COUNT_OF(runs)], &left_ms);
        cr_expect(passed == 0, "case %zu: at %g", i, passed);
    }
}

Test(trend, a_drawing_spans_the_whole_history)
{
    struct trend trend = {0};
    CLEANUP(text_free) struct text line = {0};
    for (uint64_t step = 1; step <= 1600; step++)
        trend_add(&trend, (int64_t)step * SECOND_MS, step - 1);
    trend_draw(&trend, 1600, &line);
    cr_assert_str_eq(line.data, "▁▁▂▂▃▃▄▄▅▅▆▆▇▇██");
}
