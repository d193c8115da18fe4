#include "run/recorder.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "report/history.h"
#include "report/presence.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { LOOK_MS = 1000, CLOSE_LOOK_MS = 100, TURN_MS = 100, WRITER_SECONDS = 120 };
#define LONGEST_WAIT_MS (15 * SECOND_MS)

/* The ranks of a job often share one NFS server. So they take turns, and all of them together write at most
 * one record every TURN_MS, and normally a tenth of that. */
static int64_t shortest_gap_ms(const struct recorder *recorder)
{
    return (int64_t)MAX(recorder->report->ranks, 1) * TURN_MS;
}

static int64_t usual_gap_ms(const struct recorder *recorder, int64_t at)
{
    return MAX(MIN((at - recorder->began_at) / 4, MINUTE_MS), 10 * shortest_gap_ms(recorder));
}

/* If memory runs out, trainbox may be killed too, and the last record is all that can tell why. So one is
 * saved each time that the last quarter of the memory halves, until a writer would itself be a burden. */
static bool is_news(const struct outlook *now, const struct outlook *saved)
{
    const struct ceiling *memory = &now->memory;
    const bool tight = memory->room < memory->size / 4 && memory->room > MAX(memory->size / 512, 2 * MIB);
    return now->stalled != saved->stalled ||
           (tight && (saved->memory.size == 0 || memory->room < saved->memory.room / 2));
}

static void describe_running(struct report *report, const struct explanation *stall)
{
    report->cause = CAUSE_RUNNING;
    report->ended_at = wall_clock_ms();
    report->presence.stalled = stall->summary.length > 0;
    free(report->summary);
    report->summary = report->presence.stalled
                          ? xstrdup(stall->summary.data)
                          : xasprintf("running for %s", format_duration(report_duration_ms(report)).text);
    strings_free(&report->evidence);
    strings_free(&report->advice);
    positions_free(&report->positions);
    report_set_error(report, &(struct job_error){0});
    report_add_lines(&report->evidence, &stall->evidence);
    report_add_lines(&report->advice, &stall->advice);
}

/* Like fork(). In the child, the report is that of a run that goes on. */
static pid_t fork_running(const struct recorder *recorder, struct monitor *monitor, struct outlook outlook)
{
    struct presence presence = {.next_update_at = wall_clock_ms() + usual_gap_ms(recorder, now_ms()),
                                .memory = outlook.memory};
    struct explanation stall = {0};
    presence_identify(getpid(), &presence);
    const pid_t child = monitor ? monitor_fork(monitor, &stall) : fork();
    if (child == 0) {
        recorder->report->presence = presence;
        describe_running(recorder->report, &stall);
    }
    return child;
}

/* Waits for the writer before it, whose older record must not land on top of this one. */
__attribute__((noreturn)) static void write_record(const struct recorder *recorder, int done)
{
    const int kept[] = {done, recorder->writer};
    struct text nothing = {0};
    sigset_t all_but_alarm;
    sigfillset(&all_but_alarm);
    sigdelset(&all_but_alarm, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &all_but_alarm, NULL);
    alarm(WRITER_SECONDS);
    prctl(PR_SET_NAME, "trainbox-record");
    if (close_other_descriptors(kept, COUNT_OF(kept)) &&
        (recorder->writer < 0 || read_all(recorder->writer, 0, &nothing)))
        history_save(recorder->report);
    _exit(0);
}

/* `running` is NULL for the last record. */
static void start_writer(struct recorder *recorder, struct monitor *monitor, const struct outlook *running)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    const pid_t child = running ? fork_running(recorder, monitor, *running) : fork();
    if (child == 0)
        write_record(recorder, ends[1]);
    close(ends[1]);
    close_descriptor(child > 0 ? &recorder->writer : &ends[0]);
    if (child > 0) {
        recorder->writer = ends[0];
        recorder->writer_pid = child;
    }
}

static bool writer_ends_by(const struct recorder *recorder, int64_t deadline)
{
    CLEANUP(text_free) struct text nothing = {0};
    return recorder->writer < 0 || read_all_by(deadline, recorder->writer, 0, &nothing) || errno != ETIMEDOUT;
}

void recorder_start(struct recorder *recorder, int64_t delay_ms)
{
    const struct report *report = recorder->report;
    const int64_t turn = report->rank < report->ranks ? report->rank : 0;
    if (recorder->began_at > 0)
        return;
    recorder->began_at = now_ms();
    recorder->look_at = recorder->keeps_history ? recorder->began_at + delay_ms + turn * TURN_MS : NEVER;
}

void recorder_look(struct recorder *recorder, struct monitor *monitor)
{
    const int64_t now = now_ms();
    if (now < recorder->look_at)
        return;
    const struct outlook outlook = monitor ? monitor_outlook(monitor) : recorder->saved;
    const int64_t gap_ms = is_news(&outlook, &recorder->saved) ? shortest_gap_ms(recorder)
                                                               : usual_gap_ms(recorder, recorder->saved_at);
    if ((recorder->saved_at == 0 || now - recorder->saved_at >= gap_ms) && writer_ends_by(recorder, now)) {
        start_writer(recorder, monitor, &outlook);
        recorder->saved_at = now;
        recorder->saved = outlook;
    }
    const bool is_close =
        now - recorder->began_at < 10 * SECOND_MS || outlook.memory.room < outlook.memory.size / 4;
    recorder->look_at = now + (is_close ? CLOSE_LOOK_MS : LOOK_MS);
}

void recorder_answer(const struct recorder *recorder, struct monitor *monitor, int client)
{
    if (fork_running(recorder, monitor, monitor ? monitor_outlook(monitor) : recorder->saved) != 0)
        return;
    struct text json = {0};
    report_encode(recorder->report, &json);
    if (close_other_descriptors(&client, 1))
        control_answer(client, &json);
    _exit(0);
}

void recorder_finish(struct recorder *recorder)
{
    /* Under a home that has long stopped answering, a second writer would only hang too. */
    if (!writer_ends_by(recorder, now_ms()) && now_ms() - recorder->saved_at > WRITER_SECONDS * SECOND_MS)
        close_descriptor(&recorder->writer);
    else if (recorder->keeps_history)
        start_writer(recorder, NULL, NULL);
}

/* A container or a scheduler kills the writer once we exit. So wait: a second, or 1% of a long run. */
void recorder_close(struct recorder *recorder)
{
    const int64_t wait_ms = MAX(SECOND_MS, MIN(report_duration_ms(recorder->report) / 100, LONGEST_WAIT_MS));
    if (recorder->writer >= 0 && writer_ends_by(recorder, now_ms() + wait_ms))
        waitpid(recorder->writer_pid, NULL, 0);
    close_descriptor(&recorder->writer);
}
