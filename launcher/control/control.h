/* The control socket of a live box, through which `ps`, `stop` and the other commands reach it. It needs no
 * daemon and stores nothing: the address is abstract, so the kernel removes it when the supervisor ends. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"
#include "control/address.h"
#include "report/report.h"

#include <stdint.h>
#include <sys/types.h>

struct control;

/* Starts listening, once a run, before the job starts. A report without a name gets a generated one. `ps` is
 * told the report's name, command, id, folder and log, so it must outlive the result. Returns NULL only if a
 * live box of this user already has that name. After any other failure the job still runs, but `ps` cannot
 * find it. */
struct control *control_open(struct report *report, struct error *err);

/* Notes the latest value of each metric, for `ps`. Any thread may call it. */
void control_publish(struct control *control, const double values[MOST_METRICS]);

/* Notes what other boxes of the same job may ask for: see monitor/peers.h. It takes NULL, and any thread may
 * call it. */
void control_publish_progress(struct control *control, const json_t *progress);
/* Likewise for what `dump` shows of the GPUs: an object with a "list" for --json, and lines of "text". */
void control_publish_gpus(struct control *control, const json_t *gpus);

/* Readable when control_serve() has something to do; -1 if the box could not be registered. */
int control_fd(const struct control *control);

/* A request that only the supervisor's event loop can carry out. */
struct control_order {
    enum control_request request; /* REQUEST_STOP, _REPORT, _TOP or _ENTRY; 0 if there is none */
    int32_t argument;             /* or -1 if the request has none */
    int client;                   /* for the caller to answer and close; -1 for a stop */
};

/* Serves one request and never blocks. Answers that read /proc are written by a thread; a child process would
 * not do, since under Yama only an ancestor may read the job. `init` is 0 between attempts. */
struct control_order control_serve(struct control *control, pid_t init);
/* Sends the whole answer, unless the client does not read it for some seconds. */
bool control_answer(int client, const struct text *answer);

/* Takes NULL too. The name is free again once the children that inherited the socket have closed it too. */
void control_close(struct control *control);
