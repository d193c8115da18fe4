/* The settings of a run, each with the place that it came from. */
#pragma once

#include "base/json.h"
#include "settings/request.h"

/* {"shm": {"value": 2147483648, "from": "trainbox.yaml:1"}, ...}, with every option and then "command". */
json_t *settings_describe(const struct request *request, const struct settings *settings);
