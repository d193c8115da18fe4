/* Turning a box's view of itself into the text of `trainbox top`. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* Appends printable lines. It leaves out processes to stay within `rows`, and wraps sentences at `columns`.
 * `view` may be any JSON. */
void top_screen(const json_t *view, size_t rows, size_t columns, struct text *out);
