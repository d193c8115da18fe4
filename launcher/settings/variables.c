/* The TRAINBOX_* variables, which stand for flags. */
#include "base/cleanup.h"
#include "base/text.h"
#include "settings/request.h"

/* Not an error, and silent when no option is near: Kubernetes sets TRAINBOX_PORT and the like wherever a
 * service is named trainbox, and an outer box sets TRAINBOX_BOX and TRAINBOX_ATTEMPT. */
static void warn_if_mistyped(struct request *request, const char *variable)
{
    const char *nearest = option_nearest(variable + strlen(VARIABLE_PREFIX));
    if (!nearest)
        return;
    cleanup_free char *warning = xasprintf("%s is not a setting and is ignored; did you mean %s?", variable,
                                           option_variable(nearest).text);
    strings_add(&request->warnings, warning);
}

static const struct run_option *option_of(const char *variable)
{
    const char *name = variable + strlen(VARIABLE_PREFIX);
    const struct run_option *option = option_named(name);
    return option && equal(variable, option_variable(name).text) ? option : NULL;
}

/* The order of the environment is nobody's choice, so it must not decide between two names of one option. */
static bool is_outranked_alias(const struct run_option *option, const char *variable)
{
    const struct variable_name own = option_variable(option->name);
    const char *value = getenv(own.text);
    return !equal(variable, own.text) && value && *value;
}

/* A list has one item a line. */
static void add_variable(struct request *request, const char *entry)
{
    cleanup_free char *variable = xstrdup(entry);
    char *rest = variable;
    strsep(&rest, "=");
    if (!rest || *rest == '\0')
        return;
    const struct run_option *option = option_of(variable);
    if (!option)
        warn_if_mistyped(request, variable);
    if (!option || is_outranked_alias(option, variable))
        return;
    while (rest) {
        const char *value = strsep(&rest, option->kind == KIND_LIST ? "\n" : "");
        if (*value)
            request_add(request, (struct assignment){option, value, variable, {.layer = LAYER_VARIABLES}});
    }
}

void request_add_variables(struct request *request, char *const *environment)
{
    for (; environment && *environment; environment++)
        if (starts_with(*environment, VARIABLE_PREFIX))
            add_variable(request, *environment);
}

void settings_unset_variables(void)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        unsetenv(option_variable(options[i].name).text);
        if (options[i].alias)
            unsetenv(option_variable(options[i].alias).text);
    }
}
