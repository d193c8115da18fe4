/* A --report FILE that several ranks write.
 *
 * A rank that fails also saves its report as FILE.rankN, which no other rank touches, and FILE ends up with a
 * failure if there was one. The ranks may be on several hosts, so this takes no lock. */
#pragma once

#include "report/report.h"
#include "report/target.h"

/* `json` is `report`, encoded. It waits for as long as the disk takes. */
bool shared_file_put(const struct report_target *target, const struct report *report, const struct text *json,
                     struct error *err);
