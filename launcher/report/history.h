/* The history: a folder with a record of each run, and the logs of detached runs. docs/inspecting.md
 * describes it.
 *
 * Only a run's own trainbox writes its record, by renaming a finished draft into place, so nothing is locked.
 * Every function here waits for as long as the disk takes. */
#pragma once

#include "report/report.h"

enum { HISTORY_MAX_RUNS = 1000 };

/* Saves the report as the run's record, and now and then prunes the history. Failures are passed over. */
void history_save(const struct report *report);

/* Makes the run's log, and sets `report->log`. Returns its descriptor, or -1. */
int history_open_log(struct report *report, struct error *err);

/* Appends the path of each record. A history that does not exist is empty. */
bool history_list(struct strings *paths, struct error *err);

/* report_read() or report_read_head() */
typedef bool report_reader(const char *path, struct report *report, struct error *err);

/* Reads a record, or any other report. One that says `running` becomes `lost` if its run is. */
bool history_read(report_reader *reader, const char *path, struct report *report, struct error *err);
