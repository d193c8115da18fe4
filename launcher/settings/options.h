/* The options of `trainbox run`. One table, in options.c, gives the flags, the variables, the profile keys,
 * the defaults, the help, the man page, the completions and `trainbox config`. */
#pragma once

#include "base/format.h"
#include "base/json.h"

struct reading;  /* values.h */
struct resolved; /* values.h */

/* Parses one value into the settings. Called once, or once per item for a repeatable option. */
typedef bool value_reader(const struct reading *reading, struct error *err);
/* The option's value, as `trainbox config --json` shows it. */
typedef json_t *value_describer(const struct resolved *resolved);
/* Frees what the option's field in `struct settings` owns. */
typedef void value_destructor(void *field);
/* Judges a value from a found profile: a trainbox.yaml that was picked up without --profile, and so may not
 * be the caller's own work. It runs after all values are read. Returns NULL to allow the value, or else the
 * end of the sentence "a profile that was found, not named, cannot ...". */
typedef const char *found_profile_check(const struct resolved *resolved);

/* How one type of field is read, shown and freed. values.h lists the types. */
struct value_type {
    value_reader *read;
    value_describer *describe;
    value_destructor *free;                              /* NULL if the field owns nothing */
    struct label (*format_number)(const json_t *number); /* for `trainbox config`; NULL if it has no unit */
};

/* What shell completion offers for the value, besides the option's `words`. */
enum option_completion {
    COMPLETE_NOTHING,
    COMPLETE_FILES,
    COMPLETE_FOLDERS,
    COMPLETE_USERS,
    COMPLETE_VARIABLES,
    COMPLETE_SIGNALS,
    COMPLETE_CAPABILITIES,
    COMPLETE_ULIMITS,
    COMPLETE_PROFILES,
};

struct run_option {
    /* How it is written and documented */
    const char *heading; /* on the first option of each group */
    const char *name, *alias;
    char letter;
    const char *placeholder; /* NULL for a switch */
    const char *summary;     /* a few words that fit on a line */
    const char *details;     /* sentences for the manual */
    const char *words[4];    /* keywords that the value may be; for a choice, in the order of its enum */
    enum option_completion completion;

    /* Its default. With neither of these, the field starts as zero. */
    const char *default_value; /* read as if the user had given it; cannot be a percentage */
    const char *default_note;  /* only for the help, where the default is worked out elsewhere */

    /* Where its value goes. A macro of values.h, such as SIZE_FIELD(memory), sets these two. */
    const struct value_type *type;
    size_t field; /* offset in struct settings */
    /* Each of these, if set, replaces the type's function. */
    value_reader *read;
    value_describer *describe;
    value_destructor *free;

    bool is_limit;        /* for a size or count: 0, off, -1 and unlimited mean "none", and are stored as 0 */
    uint64_t most;        /* for a count: the largest value, if lower than UINT32_MAX */
    bool repeatable;      /* the values from all sources add up; otherwise only the strongest is read */
    bool comma_separated; /* one value may hold several items */
    bool takes_map;       /* a profile may write the item NAME=VALUE as "NAME: VALUE" */
    bool joins_list;      /* a profile may write the one value "A,B" as the list [A, B] */
    bool cancellable;     /* --no-NAME takes back what a variable or a profile set */
    const char *also_sets; /* the name of another option whose value this one changes */

    /* An allow-list: a found profile cannot set an option that leaves this NULL. */
    found_profile_check *found_profile;
};

extern const struct run_option options[];
extern const size_t option_count;

static inline bool option_is_switch(const struct run_option *option)
{
    return !option->placeholder;
}

/* The default as the help shows it, or NULL. */
static inline const char *option_default(const struct run_option *option)
{
    return option->default_value ? option->default_value : option->default_note;
}

/* Finds an option by name or alias, in any letter case and with '_' for '-'. NULL if there is none. */
const struct run_option *option_named(const char *name);
/* The name or alias closest to a mistyped `name`, or NULL if none is close. */
const char *option_nearest(const char *name);

#define VARIABLE_PREFIX "TRAINBOX_"

struct variable_name {
    char text[48];
};

/* "TRAINBOX_SHM_SIZE" for "shm-size" */
struct variable_name option_variable(const char *name);

/* The names that --ulimit takes, indexed by RLIMIT_* number. Ends with a NULL. */
extern const char *const ulimit_names[];
/* Appends "CHOWN", "DAC_OVERRIDE" and so on, in the order of their numbers. */
void capability_names(struct strings *names);
