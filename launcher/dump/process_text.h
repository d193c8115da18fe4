/* One process as text. Shared by the files of this folder alone. */
#pragma once

#include "base/text.h"
#include "dump/snapshot.h"

/* Appends what the main thread does, then lines for its stack and for the other threads. No id is among them,
 * so identical workers get identical text. */
void describe_process(const struct snapshot *snapshot, struct text *out);
/* "train.py:7" */
void append_place(struct text *out, const struct python_frame *frame);
