#pragma once

#include "base/text.h"
#include "explain/report/report.h"

/* A figure each for memory, /dev/shm, CPU and processes. They hold only numbers, and no text of the report's.
 */
void html_plots(const struct report *report, struct text *out);
