/* Sets of numbers, written as ranges: "2, 5-7". */
#pragma once

#include "base/text.h"

/* In order, and without repeats. Starts as {0}. */
struct numbers {
    uint32_t *items;
    size_t count;
};

void numbers_add(struct numbers *numbers, uint32_t number);
/* Appends "rank 2" or "ranks 2, 5-7" for the noun "rank", and nothing for an empty set. */
void numbers_describe(const struct numbers *numbers, const char *noun, struct text *text);
void numbers_free(struct numbers *numbers);

/* Appends a range to a list that has `earlier` ones. A long list ends in "and more". */
void append_range(struct text *text, size_t earlier, uint32_t first, uint32_t last);
