#include "report/metrics.h"

#include "base/cleanup.h"

#include <stdio.h>

/* A saved value may be at most this, which keeps all arithmetic on it in range. */
#define LARGEST_WHOLE 0x1p63
#define LARGEST_FRACTION 1e9

static double read_memory(const struct sample *sample)
{
    return sample->memory.incomplete ? NAN : (double)footprint_total(&sample->memory);
}

/* In a /dev/shm that others use too, only the job's own shared memory counts. */
static double read_shm(const struct sample *sample)
{
    return (double)(sample->shm_is_private ? sample->shm_used : sample->memory.shared);
}

static double read_cpus(const struct sample *sample)
{
    return sample->cpus_busy;
}

static double read_pids(const struct sample *sample)
{
    return (double)count_tasks(&sample->job);
}

static double read_gpu_memory(const struct sample *sample)
{
    return sample->gpus.memory > 0 ? (double)sample->gpus.memory : NAN;
}

static double read_gpu_busy(const struct sample *sample)
{
    return sample->gpus.has_busy ? sample->gpus.busy : NAN;
}

const struct metric metrics[] = {
    [METRIC_MEMORY] = {"memory", "memory", UNIT_BYTES, read_memory, .has_peak = true, .in_ps = true},
    [METRIC_SHM] = {"shm", "/dev/shm", UNIT_BYTES, read_shm, .has_peak = true},
    [METRIC_CPUS] = {"cpus", "CPUs busy", UNIT_FRACTION, read_cpus, .has_peak = false},
    [METRIC_PIDS] = {"pids", "processes and threads", UNIT_COUNT, read_pids, .has_peak = true},
    [METRIC_GPU_MEMORY] = {"gpu_memory", "GPU memory", UNIT_BYTES, read_gpu_memory, .has_peak = true,
                           .in_ps = true},
    [METRIC_GPU_BUSY] = {"gpu_busy", "GPU busy", UNIT_SHARE, read_gpu_busy, .in_ps = true},
};

const size_t metric_count = COUNT_OF(metrics);
_Static_assert(COUNT_OF(metrics) <= MOST_METRICS, "raise MOST_METRICS");

void metrics_read(const struct sample *sample, double values[MOST_METRICS])
{
    for (size_t i = 0; i < metric_count; i++)
        values[i] = metrics[i].read(sample);
}

void metric_raise(double *highest, double value)
{
    if (isnan(*highest) || value > *highest)
        *highest = value;
}

static double rounded(double value, double steps_per_unit)
{
    return value < LARGEST_FRACTION ? (double)(int64_t)(value * steps_per_unit + 0.5) / steps_per_unit
                                    : value;
}

struct label metric_format(const struct metric *metric, double value)
{
    struct label label = {"-"};
    if (isnan(value))
        return label;
    if (metric->unit == UNIT_BYTES)
        return format_size((uint64_t)value);
    if (metric->unit == UNIT_SHARE)
        snprintf(label.text, sizeof label.text, "%.0f%%", value * 100);
    else
        snprintf(label.text, sizeof label.text, metric->unit == UNIT_COUNT ? "%.0f" : "%g",
                 rounded(value, 100));
    return label;
}

json_t *metric_to_json(const struct metric *metric, double value)
{
    if (isnan(value))
        return json_null();
    if (metric->unit >= UNIT_FRACTION)
        return json_real(rounded(value, 1000));
    return json_integer(value < LARGEST_WHOLE ? (json_int_t)value : INT64_MAX);
}

void metrics_from_json(struct field_reader *reader, const json_t *object, double values[MOST_METRICS])
{
    for (size_t i = 0; i < metric_count; i++) {
        const double most = metrics[i].unit >= UNIT_FRACTION ? LARGEST_FRACTION : LARGEST_WHOLE;
        values[i] =
            field_get(object, metrics[i].key) ? field_number(reader, object, metrics[i].key, most) : NAN;
    }
}
