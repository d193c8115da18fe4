/* trainbox config: the settings that a run would use, and where each came from. */
#include "base/cleanup.h"
#include "base/text.h"
#include "cgroup/limits.h"
#include "cli/commands.h"
#include "settings/request.h"

#include <stdio.h>

static const char help[] = "Usage: trainbox config [--json] [FLAGS] [[--] COMMAND...]\n"
                           "\n"
                           "Shows the settings that 'trainbox run' would use with the same flags, and where\n"
                           "each comes from: a flag, a TRAINBOX_* variable, a line of a profile or the\n"
                           "default. It runs nothing.\n"
                           "\n"
                           "      --json    One JSON object, with sizes in bytes and durations in seconds\n"
                           "\n"
                           "Examples:\n"
                           "  trainbox config\n"
                           "  trainbox config --profile pytorch --memory 50%\n"
                           "  trainbox config --json | jq .shm.value\n";

static void print_row(const char *name, const char *value, const char *origin)
{
    CLEANUP(text_free) struct text printable = {0}, row = {0};
    text_append_printable(&printable, value);
    text_printf(&row, "%-18s ", name);
    text_append_padded(&row, text_string(&printable), 30);
    text_printf(&row, "  ");
    text_append_printable(&row, origin);
    puts(row.data);
}

/* Prints each item as it was written and not as it was resolved, so that secrets from env files stay off the
 * screen. */
static void print_list(const struct request *request, const struct run_option *option)
{
    if (!request_winner(request, option->name))
        print_row(option->name, "none", "default");
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *item = &request->assignments.items[i];
        if (item->option == option)
            print_row(option->name, item->value, item->origin);
    }
}

static void append_value(struct text *text, const struct run_option *option, const json_t *value)
{
    if (json_is_string(value))
        text_printf(text, "%s", json_string_value(value));
    else if (json_is_boolean(value))
        text_printf(text, "%s", json_is_true(value) ? "true" : "false");
    else if (json_is_null(value))
        text_printf(text, "none");
    else if (option->type->format_number)
        text_printf(text, "%s", option->type->format_number(value).text);
    else
        text_printf(text, "%.10g", json_number_value(value));
}

static void print_single(const struct run_option *option, const json_t *setting)
{
    CLEANUP(text_free) struct text value = {0};
    append_value(&value, option, json_object_get(setting, "value"));
    print_row(option->name, text_string(&value), json_string_value(json_object_get(setting, "from")));
}

static void print_table(const struct request *request, const json_t *described)
{
    print_row("SETTING", "VALUE", "FROM");
    for (const struct run_option *option = options; option < options + option_count; option++)
        if (option->repeatable)
            print_list(request, option);
        else
            print_single(option, json_object_get(described, option->name));
    CLEANUP(text_free) struct text command = {0};
    text_append_command(&command, &request->command);
    print_row("command", command.data ? command.data : "none",
              command.data ? request->command_origin : "default");
}

static bool print_settings(const struct request *request, struct error *err)
{
    CLEANUP(settings_free) struct settings settings = {0};
    if (!request_resolve(request, enclosing_memory, &settings, err))
        return false;
    json_auto_t *described = settings_describe(request, &settings);
    if (request->json)
        json_print(described);
    else
        print_table(request, described);
    return true;
}

int command_config(char *const *argv, struct error *err)
{
    CLEANUP(request_free) struct request request = {.takes_json = true};
    if (!request_gather(&request, argv, err))
        return COMMAND_FAILED;
    if (request.help)
        fputs(help, stdout);
    return request.help || print_settings(&request, err) ? 0 : COMMAND_FAILED;
}
