/* The caller's live boxes, with no daemon and no file. Each supervisor listens on an abstract socket, which
 * the kernel removes with it, and both ends check who is at the other. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"
#include "report/metrics.h"

#include <stdint.h>
#include <sys/types.h>

struct control;

/* Registers this process as a box, once a run, before the job starts. A NULL `name` gets a generated one.
 * `command` must outlive the control. Returns NULL only if a live box of this user has that name: after any
 * other failure the box merely cannot be found. */
struct control *control_open(const char *name, const struct strings *command, struct error *err);
const char *control_name(const struct control *control);

/* Notes the latest value of each metric, for `ps`. Any thread may call it. */
void control_publish(struct control *control, const double values[MOST_METRICS]);

/* Readable when control_serve() has something to do; -1 if the box could not be registered. */
int control_fd(const struct control *control);

/* Serves one request and never blocks: the answer is written by a thread, which inherits the caller's signal
 * mask. `init` is 0 between attempts. Returns true if the box was asked to stop. */
bool control_serve(struct control *control, pid_t init);

/* Takes NULL too. The name is free again once no child that was forked meanwhile holds the socket either. */
void control_close(struct control *control);
