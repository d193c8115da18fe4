/* Sharing the terminal between trainbox's process group and the job's.
 *
 * Only one group can have it. Where trainbox is a shell's whole foreground command, the job gets it from the
 * start. Where trainbox shares its group (with `less` in a pipeline, or with a script that must see Ctrl-C
 * too), the job gets it when it first uses it, and the others get it back when they do. The kernel tells of
 * both with SIGTTIN or SIGTTOU. All of this runs in the supervisor, with those signals blocked. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct terminal {
    int fd; /* -1 without a controlling terminal */
    pid_t job_group;
    pid_t eavesdropper; /* 0 without one */
    bool job_wants_it, job_has_it;
};

/* Before the job's exec. */
struct terminal terminal_open(pid_t job_group);
void terminal_close(struct terminal *terminal);

/* Gives the job the terminal if it wants it and trainbox is in the foreground. Returns whether it did. */
bool terminal_offer(struct terminal *terminal);
/* Returns whether the job had it. */
bool terminal_take_back(struct terminal *terminal);

/* Some process of the job's group was stopped by the terminal. Returns whether the group should go on at
 * once. */
bool terminal_stopped_job(struct terminal *terminal, int signal);

enum resumption { STAY_SUSPENDED, RESUME, RESUME_ORPHANED };

/* The job's main process was stopped by `signal`. Where a shell expects it, trainbox stops in the same way,
 * and this returns once it has been continued, with that SIGCONT still to be forwarded. `forwarded` says that
 * the signal came through trainbox. */
enum resumption terminal_job_suspended(struct terminal *terminal, int signal, bool forwarded);

/* Another process of trainbox's group, such as `less`, was stopped for using the terminal. Takes the terminal
 * back from the job and continues that process. Returns whether it could. */
bool terminal_yield_to_peer(struct terminal *terminal);

/* The eavesdropper is a child of the supervisor in the job's process group. The terminal sends Ctrl-C and
 * Ctrl-Z only to the foreground group, so this is how trainbox learns of them. It passes Ctrl-C and Ctrl-\ on
 * to trainbox's own group, where a calling script must see them too, and the stop signals to the supervisor.
 *
 * Init cannot do this job: a PID namespace never ends while its init is in a group that was made inside
 * it. */

/* Call with all signals blocked. Returns 0 on failure; the job then still runs. */
pid_t eavesdropper_start(pid_t job_group);

/* Waits until it has passed on what it heard and has exited. `eavesdropper` may be 0, or gone already. */
void eavesdropper_stop(pid_t eavesdropper);
