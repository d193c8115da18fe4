/* A request holds the settings as they were written: each value is still text, and knows where it came from.
 * Flags, variables and profiles add to it, and request_resolve() turns it into a `struct settings`. */
#pragma once

#include "base/json.h"
#include "settings/options.h"
#include "settings/settings.h"

/* A source's layer is its precedence: a higher one wins. Profile files take the layers from 1 to
 * MOST_PROFILES, and variables and flags come above them. */
enum { MOST_PROFILES = 16, LAYER_VARIABLES, LAYER_FLAGS };
enum { MOST_VALUES = 10000, MOST_WARNINGS = 10 };

struct source {
    int layer;
    const char *folder; /* the base of relative paths; NULL for the working folder */
    bool shipped;       /* a built-in profile */
    bool found;         /* a trainbox.yaml picked up without --profile, or a file that it extends */
};

/* One value given for one option. */
struct assignment {
    const struct run_option *option;
    const char *value;  /* empty only for --no-NAME */
    const char *origin; /* "--shm", "TRAINBOX_SHM" or "trainbox.yaml:3" */
    struct source source;
};

static inline bool is_cancelled(const struct assignment *assignment)
{
    return assignment->option->cancellable && *assignment->value == '\0';
}

/* 0, below every source, for an option that was not given. */
static inline int layer_of(const struct assignment *assignment)
{
    return assignment ? assignment->source.layer : 0;
}

struct request {
    struct {
        struct assignment *items;
        size_t count;
    } assignments; /* the weakest first: by layer, then by option, then as written */
    struct strings command;
    const char *command_origin;
    const char *command_folder; /* where a profile's command runs; NULL for the working folder */
    const char *profile;        /* the name of the profile in use, for messages */
    const char *found_folder;   /* the profile's folder, if it was picked up without --profile */
    const char *distrusted;     /* if a trainbox.yaml was skipped as unsafe, the message that says why */
    struct strings warnings;    /* held back until it is known whether --quiet is on */
    bool help;
    bool takes_json, json;  /* whether --json is a flag of this command, and whether it was given */
    struct strings storage; /* owns all the text above */
};

/* Returns a copy of `text` that lives as long as the request. */
const char *request_keep(struct request *request, const char *text);
/* Adds a copy of `assignment`, or one for each item of a comma-separated list. */
void request_add(struct request *request, struct assignment assignment);
/* The strongest assignment to the option called `name`, or NULL if it was not given. */
const struct assignment *request_winner(const struct request *request, const char *name);
/* Whether the assignment takes effect: its option is repeatable, or no stronger assignment sets the same
 * value. */
bool request_uses(const struct request *request, const struct assignment *assignment);
void request_free(struct request *request);

/* Prefixes the message in `err` with where the value came from, such as "trainbox.yaml:3: shm". Returns
 * false. */
bool fail_at(struct error *err, const struct assignment *assignment);

/* Reads flags up to the command, and then the command. */
bool request_add_flags(struct request *request, char *const *argv, struct error *err);
void request_add_variables(struct request *request, char *const *environment);
/* Reads the profile that the flags or variables name, or else the nearest one. */
bool request_add_profile(struct request *request, struct error *err);
/* Fails with "a profile that was found, not named, cannot ACTION". */
bool fail_found_profile(const struct request *request, const struct assignment *assignment,
                        const char *action, struct error *err);
/* Runs the `found_profile` check of each value from a found profile. Under --strict it also fails if a
 * trainbox.yaml was skipped as unsafe. */
bool request_check_trust(const struct request *request, const struct settings *settings, struct error *err);
/* Sets `workdir_bound` and `found_folder` if the caller gave --user and a found profile is in use. */
void request_record_bounds(const struct request *request, struct settings *settings);

/* The two steps of settings_load(), for a caller that needs the request to tell where values came from. */
bool request_gather(struct request *request, char *const *argv, struct error *err);
bool request_resolve(const struct request *request, usable_memory_fn *usable_memory,
                     struct settings *settings, struct error *err);

/* {"shm": {"value": 2147483648, "from": "trainbox.yaml:1"}, ...}, with every option and then "command". */
json_t *settings_describe(const struct request *request, const struct settings *settings);
