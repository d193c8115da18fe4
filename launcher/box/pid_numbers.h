/* Choosing the pids in a box's PID namespace.
 *
 * Left alone, every box would count from 2. But programs in different boxes tell each other apart by pid:
 * LMDB's readers, and TensorBoard's files, events.HOST.PID. So the main process gets the pid that the
 * supervisor has outside, which no other process has, and the rest count from a start of the box's own. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* These write to `last_pid`, the descriptor from fresh_proc_mount(), which affects this namespace alone. Not
 * every kernel allows it, so a failure is ignored. The next process gets that pid, or the next free one. */
void pid_numbers_go_to(int last_pid, pid_t next);
void pid_numbers_go_to_start(int last_pid, pid_t supervisor, uint32_t attempt);
