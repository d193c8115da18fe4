/* The common types of value: how each is read, shown and freed. */
#include "settings/values.h"

#include "base/cleanup.h"
#include "base/paths.h"
#include "settings/spelling.h"
#include "settings/units.h"

bool suggest_word(const struct reading *reading, struct error *err)
{
    const char *nearest = nearest_word(reading->text, reading->option->words);
    if (nearest)
        return fail_advising(err, "did you mean '%s'?", nearest);
    return false;
}

char *resolve_path(const struct reading *reading, const char *path, struct error *err)
{
    return path_absolute(reading->source.folder, path, err);
}

json_t *json_amount(uint64_t number)
{
    return number > INT64_MAX ? json_string("unlimited") : json_integer((json_int_t)number);
}

json_t *json_decimal(double number)
{
    const json_int_t whole = (json_int_t)number;
    return (double)whole == number ? json_integer(whole) : json_real(number);
}

/* Whether a field of 0 means that the option is off, and is not the number zero. */
static bool zero_means_off(const struct run_option *option)
{
    return option->is_limit || word_index("off", option->words) >= 0;
}

static bool is_turned_off(const struct reading *reading)
{
    return (zero_means_off(reading->option) && means_off(reading->text)) ||
           (reading->option->is_limit && means_unlimited(reading->text));
}

static bool read_switch(const struct reading *reading, struct error *err)
{
    *(bool *)reading->field = means_on(reading->text);
    if (means_on(reading->text) || means_off(reading->text))
        return true;
    return fail_unknown(err, "value", reading->text, (const char *const[]){"true", "false", NULL});
}

static json_t *describe_switch(const struct resolved *resolved)
{
    return json_boolean(*(const bool *)resolved->field);
}

static bool read_choice(const struct reading *reading, struct error *err)
{
    for (unsigned i = 0; reading->option->words[i]; i++) {
        const char *word = reading->option->words[i];
        if (same_word(reading->text, word) || (means_on(word) && means_on(reading->text)) ||
            (means_off(word) && means_off(reading->text))) {
            *(unsigned *)reading->field = i;
            return true;
        }
    }
    return fail_unknown(err, "value", reading->text, reading->option->words);
}

static json_t *describe_choice(const struct resolved *resolved)
{
    return json_string(resolved->option->words[*(const unsigned *)resolved->field]);
}

static bool read_duration(const struct reading *reading, struct error *err)
{
    *(int64_t *)reading->field = 0;
    return is_turned_off(reading) || parse_duration(reading->text, reading->field, err) ||
           suggest_word(reading, err);
}

static json_t *describe_duration(const struct resolved *resolved)
{
    const int64_t milliseconds = *(const int64_t *)resolved->field;
    if (milliseconds == 0 && zero_means_off(resolved->option))
        return json_null();
    return json_decimal((double)milliseconds / SECOND_MS);
}

static struct label format_seconds(const json_t *number)
{
    return format_duration((int64_t)(json_number_value(number) * SECOND_MS));
}

bool read_signal(const struct reading *reading, struct error *err)
{
    *(int *)reading->field = 0;
    return is_turned_off(reading) || parse_signal(reading->text, reading->field, err);
}

static json_t *describe_signal(const struct resolved *resolved)
{
    const int signal = *(const int *)resolved->field;
    return signal ? json_string(format_signal(signal).text) : json_null();
}

bool read_size(const struct reading *reading, struct error *err)
{
    *(uint64_t *)reading->field = 0;
    return is_turned_off(reading) || parse_size(reading->text, reading->usable_memory, reading->field, err) ||
           suggest_word(reading, err);
}

static struct label format_bytes(const json_t *number)
{
    return format_size((uint64_t)json_integer_value(number));
}

static bool read_count(const struct reading *reading, struct error *err)
{
    const uint64_t least = zero_means_off(reading->option) ? 1 : 0;
    const uint64_t most = reading->option->most ? reading->option->most : UINT32_MAX;
    *(uint64_t *)reading->field = 0;
    return is_turned_off(reading) || parse_count(reading->text, least, most, reading->field, err);
}

static json_t *describe_amount(const struct resolved *resolved)
{
    const uint64_t amount = *(const uint64_t *)resolved->field;
    return amount == 0 && zero_means_off(resolved->option) ? json_null() : json_amount(amount);
}

static bool read_path(const struct reading *reading, struct error *err)
{
    char **path = reading->field;
    *path = resolve_path(reading, reading->text, err);
    return *path != NULL;
}

bool read_text(const struct reading *reading, struct error *err)
{
    (void)err;
    *(char **)reading->field = xstrdup(reading->text);
    return true;
}

static json_t *describe_text(const struct resolved *resolved)
{
    return json_from_text(*(char *const *)resolved->field);
}

static json_t *describe_as_written(const struct resolved *resolved)
{
    const struct request *request = resolved->request;
    if (!resolved->option->repeatable) {
        const struct assignment *winner = request_winner(request, resolved->option->name);
        return json_from_text(winner ? winner->value : resolved->option->default_value);
    }
    json_t *list = json_array();
    for (size_t i = 0; i < request->assignments.count; i++)
        if (request->assignments.items[i].option == resolved->option)
            json_array_append_new(list, json_from_text(request->assignments.items[i].value));
    return list;
}

/* clang-format off */
const struct value_type
    switch_type   = {read_switch,   describe_switch,     NULL,         NULL},
    choice_type   = {read_choice,   describe_choice,     NULL,         NULL},
    duration_type = {read_duration, describe_duration,   NULL,         format_seconds},
    signal_type   = {read_signal,   describe_signal,     NULL,         NULL},
    size_type     = {read_size,     describe_amount,     NULL,         format_bytes},
    count_type    = {read_count,    describe_amount,     NULL,         NULL},
    path_type     = {read_path,     describe_text,       free_pointer, NULL},
    text_type     = {read_text,     describe_text,       free_pointer, NULL},
    custom_type   = {NULL,          describe_as_written, NULL,         NULL};
/* clang-format on */
