/* Prints the table of known errors as Markdown, for docs/errors.md. */
#include "base/cleanup.h"
#include "verdict/errors/known_errors.h"

#include <stdio.h>

static void print_pattern(const char *pattern)
{
    const size_t length = strlen(pattern);
    putchar('`');
    for (size_t i = 0; i < length; i++)
        if (pattern[i] != '*')
            putchar(pattern[i]);
        else if (i > 0 && i < length - 1)
            fputs("…", stdout);
    putchar('`');
}

static void print_row(const struct known_error *row)
{
    static const char *const restarts[] = {[RESTART_MAY_HELP] = "maybe",
                                           [RESTART_HELPS_LATER] = "later",
                                           [RESTART_HELPS_IF_CROWDED] = "if a neighbour held it",
                                           [RESTART_IS_FUTILE] = "no"};
    printf("| `%s`%s | ", row->kind, row->is_result ? " (a result)" : "");
    for (size_t i = 0; i < COUNT_OF(row->patterns) && row->patterns[i]; i++) {
        fputs(i > 0 ? "<br>" : "", stdout);
        print_pattern(row->patterns[i]);
    }
    if (row->raised_in)
        printf(", raised in %s", row->raised_in->name);
    printf(" | %s | ", restarts[row->restart]);
    for (const char *at = row->cure ?: ""; *at; at++)
        putchar(*at == '\n' ? ' ' : *at);
    if (row->variable)
        printf(" `-e %s` %s.", row->variable, row->effect);
    puts(" |");
}

int main(void)
{
    puts("| `kind` | The error says | Restart helps | Cure |\n|---|---|---|---|");
    for (size_t i = 0; i < known_error_count; i++)
        print_row(&known_errors[i]);
    return fflush(stdout) != 0;
}
