/* The settings of a run, each with the place that it came from. */
#pragma once

#include "settings/request.h"

#include <jansson.h>

/* {"shm": {"value": 2147483648, "from": "trainbox.yaml:1"}, ...}, with every option and then "command". */
json_t *settings_describe(const struct request *request, const struct settings *settings);
