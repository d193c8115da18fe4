/* The history of one figure, in fixed memory: close points for the recent past, sparse ones for long ago. */
#pragma once

#include "base/text.h"

enum { TREND_POINTS = 128 };

/* Starts as {0}. Times are since the job started. */
struct trend {
    struct trend_point {
        int64_t at_ms;
        uint64_t value;
    } points[TREND_POINTS];
    size_t count;
};

void trend_add(struct trend *trend, int64_t at_ms, uint64_t value);
/* {0} for an empty trend. */
struct trend_point trend_last(const struct trend *trend);
/* Between two points, the straight line through them. */
double trend_at(const struct trend *trend, int64_t at_ms);

struct growth {
    int64_t span_ms; /* 0 if there is none */
    uint64_t amount;
};

/* The longest stretch, up to the last point, in which the figure rose at about one rate. */
struct growth trend_steady_growth(const struct trend *trend);

/* When the figure will have risen by `room`, counted from the last point; NEVER unless it can be foreseen. */
int64_t trend_forecast_ms(const struct trend *trend, uint64_t room);

/* Appends "▁▂▃▅▇█", where the full height stands for `top`. */
void trend_draw(const struct trend *trend, uint64_t top, struct text *line);
