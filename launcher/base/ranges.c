#include "base/ranges.h"

#include <stdlib.h>

enum { MAX_RANGES_NAMED = 8 };

void numbers_add(struct numbers *numbers, uint32_t number)
{
    size_t at = numbers->count;
    while (at > 0 && numbers->items[at - 1] > number)
        at--;
    if (at > 0 && numbers->items[at - 1] == number)
        return;
    LIST_APPEND(numbers, number);
    memmove(&numbers->items[at + 1], &numbers->items[at], (numbers->count - 1 - at) * sizeof number);
    numbers->items[at] = number;
}

void append_range(struct text *text, size_t earlier, uint32_t first, uint32_t last)
{
    if (earlier < MAX_RANGES_NAMED)
        text_printf(text, first == last ? "%s%u" : "%s%u-%u", earlier > 0 ? ", " : "", first, last);
    else if (earlier == MAX_RANGES_NAMED)
        text_printf(text, " and more");
}

void numbers_describe(const struct numbers *numbers, const char *noun, struct text *text)
{
    if (numbers->count > 0)
        text_printf(text, "%s%s ", noun, numbers->count > 1 ? "s" : "");
    for (size_t first = 0, last = 0, ranges = 0; first < numbers->count; first = ++last) {
        while (last + 1 < numbers->count && numbers->items[last + 1] == numbers->items[last] + 1)
            last++;
        append_range(text, ranges++, numbers->items[first], numbers->items[last]);
    }
}

void numbers_free(struct numbers *numbers)
{
    free(numbers->items);
    *numbers = (struct numbers){0};
}
