/* The plots of a report's page, as inline SVG. */
#pragma once

#include "base/text.h"
#include "report/report.h"

/* A figure each for memory, /dev/shm, CPU and processes. No text of the report's gets into them. */
void html_plots(const struct report *report, struct text *out);
