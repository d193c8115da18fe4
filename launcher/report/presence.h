/* Telling whether a run whose record says `running` still is. A trainbox that is killed, or whose machine
 * goes down, cannot say so itself. */
#pragma once

#include "report/report.h"

enum fate {
    FATE_RUNNING, /* for certain, or as far as can be told from here */
    FATE_SILENT,  /* it cannot be seen from here, and its record is overdue */
    FATE_KILLED,
    FATE_REBOOTED,
};

/* Fills in who the process `supervisor` of this PID namespace is. */
void presence_identify(pid_t supervisor, struct presence *presence);
bool presence_is_same(const struct presence *a, const struct presence *b);

enum fate presence_fate(const struct report *report);
/* Turns a running report into a lost one, which gives the likely reason. */
void presence_declare_lost(struct report *report, enum fate fate);
