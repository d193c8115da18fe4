#include "verdict/gather.h"

#include "base/amount.h"

uint64_t memory_allowance(const struct settings *settings, const struct meminfo *host)
{
    return settings->memory + MIN(settings->swap, host->swap);
}

static struct ceiling own_ceiling(const struct settings *settings, const struct meminfo *host, uint64_t used)
{
    return (struct ceiling){OWN_LIMIT, settings->memory, excess(memory_allowance(settings, host), used)};
}

static struct ceiling enclosing_ceiling(const struct usage *enclosing)
{
    return (struct ceiling){ENCLOSING_LIMIT, enclosing->memory_limit,
                            excess(enclosing->memory_limit, enclosing->anonymous + enclosing->shared)};
}

static bool is_enclosed(const struct counters *counters)
{
    return counters->enclosing.memory_limit > 0 && counters->enclosing.memory_limit < counters->host.total;
}

/* The tighter of the two that are not trainbox's. */
static struct ceiling outer_ceiling(const struct counters *counters)
{
    const struct meminfo *host = &counters->host;
    const struct ceiling enclosing = enclosing_ceiling(&counters->enclosing);
    if (is_enclosed(counters) && enclosing.room <= host->available + host->free_swap)
        return enclosing;
    return (struct ceiling){HOST_LIMIT, host->total, host->available + host->free_swap};
}

struct ceiling ceiling_nearest(const struct settings *settings, const struct counters *counters,
                               uint64_t used)
{
    const struct ceiling own = own_ceiling(settings, &counters->host, used), outer = outer_ceiling(counters);
    return settings->memory > 0 && (own.room <= outer.room || outer.size == 0) ? own : outer;
}

/* A cgroup namespace hides the limits above it. If the machine had more memory free than the job can have
 * taken since the last sample, the machine did not run out. Then a hidden limit was probably hit. */
static struct ceiling host_or_hidden(const struct settings *settings, const struct counters *now,
                                     uint64_t used, struct ceiling host)
{
    const uint64_t peak = now->own.has_memory ? now->own.memory_peak : now->enclosing.memory_peak;
    const uint64_t most = peak > 0 ? peak : settings->memory;
    if (most == 0 || host.room <= excess(most, used) / 4 * 5 + host.size / 10)
        return host;
    return (struct ceiling){HIDDEN_LIMIT, MAX(peak, used), excess(peak, used)};
}

struct ceiling ceiling_hit(const struct settings *settings, const struct counters *before,
                           const struct counters *now, uint64_t used)
{
    if (now->own.limit_hits > 0)
        return own_ceiling(settings, &now->host, used);
    if (is_enclosed(now) && now->enclosing.limit_hits > before->enclosing.limit_hits)
        return enclosing_ceiling(&before->enclosing);
    const struct ceiling outer = outer_ceiling(before);
    return outer.owner == HOST_LIMIT ? host_or_hidden(settings, now, used, outer) : outer;
}
