#include "report/presence.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"

#include <sys/stat.h>
#include <sys/utsname.h>

/* How late a record may be. Another host has its own clock, and NFS shows its writes late. */
#define LATE_HERE_MS (30 * SECOND_MS)
#define LATE_ELSEWHERE_MS (15 * MINUTE_MS)
/* The machine's first PID namespace has this inode on every Linux. */
#define FIRST_PID_NAMESPACE 0xeffffffc
enum { NEARLY_FULL_PERCENT = 90 };

/* Looked up once, since a history has many records. */
static const struct presence *here(void)
{
    static struct presence own;
    static bool known;
    struct stat namespace;
    if (!known) {
        read_into(AT_FDCWD, "/proc/sys/kernel/random/boot_id", own.boot_id, sizeof own.boot_id);
        own.boot_id[strcspn(own.boot_id, "\n")] = '\0';
        own.pid_namespace = stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino : 0;
    }
    known = true;
    return &own;
}

void presence_identify(pid_t supervisor, struct presence *presence)
{
    struct process process;
    memcpy(presence->boot_id, here()->boot_id, sizeof presence->boot_id);
    presence->pid_namespace = here()->pid_namespace;
    presence->pid = supervisor;
    presence->start_ticks = process_read(supervisor, &process) ? process.start_ticks : 0;
}

static bool same_boot(const struct presence *a, const struct presence *b)
{
    return *a->boot_id && equal(a->boot_id, b->boot_id);
}

bool presence_is_same(const struct presence *a, const struct presence *b)
{
    return same_boot(a, b) && a->pid_namespace == b->pid_namespace && a->pid == b->pid &&
           a->start_ticks == b->start_ticks;
}

/* Two machines can have one name. But a record that was written after we booted is not of an earlier boot of
 * ours. */
static bool is_of_earlier_boot(const struct report *report)
{
    struct utsname host;
    return *report->presence.boot_id && *here()->boot_id && report->host && uname(&host) == 0 &&
           equal(host.nodename, report->host) &&
           report->ended_at < wall_clock_ms() - clock_ms(CLOCK_BOOTTIME);
}

/* The first PID namespace sees the processes of all others. Their pids differ there, but one that started at
 * the same tick may be the supervisor. */
static bool is_gone_from_machine(const struct presence *presence)
{
    cleanup_dir DIR *proc = here()->pid_namespace == FIRST_PID_NAMESPACE ? opendir("/proc") : NULL;
    for (const char *name; proc && (name = next_name(proc));) {
        uint64_t pid = 0;
        struct process process;
        if (parse_uint64(name, &pid) && process_read((pid_t)pid, &process) &&
            process.start_ticks == presence->start_ticks && !process_is_dead(&process))
            return false;
    }
    return proc != NULL;
}

enum fate presence_fate(const struct report *report)
{
    const struct presence *presence = &report->presence;
    const struct process supervisor = {.pid = presence->pid, .start_ticks = presence->start_ticks};
    const bool is_here = same_boot(presence, here());
    if (is_here && presence->pid_namespace == here()->pid_namespace)
        return process_is_alive(&supervisor) ? FATE_RUNNING : FATE_KILLED;
    if (is_here && is_gone_from_machine(presence))
        return FATE_KILLED;
    if (!is_here && is_of_earlier_boot(report))
        return FATE_REBOOTED;
    const int64_t late_ms = wall_clock_ms() - presence->next_update_at;
    return late_ms > (is_here ? LATE_HERE_MS : LATE_ELSEWHERE_MS) ? FATE_SILENT : FATE_RUNNING;
}

static void describe_fate(const struct report *report, enum fate fate, struct text *summary)
{
    if (fate == FATE_KILLED)
        text_printf(summary, "trainbox was killed, and the job with it");
    else if (fate == FATE_REBOOTED)
        text_printf(summary, "the machine went down, or was restarted");
    else
        text_printf(summary, "nothing has come from %s for %s, so it was probably killed, or is suspended",
                    report->host ?: "its host", format_duration(wall_clock_ms() - report->ended_at).text);
}

void presence_declare_lost(struct report *report, enum fate fate)
{
    const struct ceiling *memory = &report->presence.memory;
    const double percent =
        memory->size > 0 ? 100 * (double)excess(memory->size, memory->room) / (double)memory->size : 0;
    struct text summary = {0};
    text_printf(&summary, "lost after %s or more: ", format_duration(report_duration_ms(report)).text);
    describe_fate(report, fate, &summary);
    if (percent >= NEARLY_FULL_PERCENT) {
        text_printf(&summary, "; memory was at %.0f%% of the %s %s", percent,
                    memory->owner == ENCLOSING_LIMIT ? "container's limit of" : "machine's",
                    format_size(memory->size).text);
        strings_add(&report->advice, "Probably memory ran out, and trainbox was killed along with the job.");
        strings_add(&report->advice,
                    "With a --memory below that size, trainbox outlives the job and can say more.");
    } else if (fate == FATE_KILLED) {
        strings_add(
            &report->advice,
            "That was probably SIGKILL: kill -9, a scheduler's or container's deadline, or a logout.");
    }
    if (report->presence.stalled)
        text_printf(&summary, "; it had %s", report->summary);
    free(report->summary);
    report->summary = summary.data;
    report->cause = CAUSE_LOST;
    report->failed_at = report->ended_at;
}
