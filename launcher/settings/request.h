/* Settings as they were written: each value still text, with the place that it came from. Flags, variables
 * and profiles add to a request, and settings.c turns it into a `struct settings`. */
#pragma once

#include "base/json.h"
#include "settings/options.h"
#include "settings/settings.h"

/* A higher layer beats a lower one. Each profile file is a layer, counted from 1. */
enum { MOST_PROFILES = 16, LAYER_VARIABLES, LAYER_FLAGS };
enum { MOST_VALUES = 10000 };

struct source {
    int layer;
    const char *folder; /* that paths are relative to; NULL for the working folder */
    bool shipped;       /* a built-in profile */
    bool found;         /* a profile that the caller did not name, or one that it extends */
};

struct assignment {
    const struct run_option *option;
    const char *value;
    const char *origin; /* "--shm", "TRAINBOX_SHM" or "trainbox.yaml:3" */
    struct source source;
};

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
    const char *profile;        /* the one in use, as messages name it */
    const char *found_folder;   /* that holds the profile, if it was found and not named */
    const char *distrusted;     /* why a profile that was found is not used */
    struct strings warnings;    /* held back until it is known whether --quiet is on */
    bool help;
    bool takes_json, json;  /* whether --json is a flag of this command, and whether it was given */
    struct strings storage; /* owns all the text above */
};

/* Returns a copy that lives as long as the request. */
const char *request_keep(struct request *request, const char *text);
/* Adds a copy of `assignment`, or one for each item of a comma-separated list. */
void request_add(struct request *request, struct assignment assignment);
/* The strongest assignment to the option called `name`, or NULL if it was not given. */
const struct assignment *request_winner(const struct request *request, const char *name);
/* Whether the assignment takes effect: its option is repeatable, or no stronger assignment sets the same
 * value. */
bool request_uses(const struct request *request, const struct assignment *assignment);
void request_free(struct request *request);

/* Puts the assignment's place before the message of an error in its value. */
bool fail_at(struct error *err, const struct assignment *assignment);

/* Reads flags up to the command, and then the command. */
bool request_add_flags(struct request *request, char *const *argv, struct error *err);
void request_add_variables(struct request *request, char *const *environment);
/* Reads the profile that the flags or variables name, or else the nearest one. */
bool request_add_profile(struct request *request, struct error *err);
/* Fails with "a profile that was found, not named, cannot ACTION". */
bool fail_found_profile(const struct request *request, const struct assignment *assignment,
                        const char *action, struct error *err);
/* Refuses what only a profile that the caller named may ask for. */
bool request_check_trust(const struct request *request, const struct settings *settings, struct error *err);
/* Sets `workdir_bound` where a found profile could choose the working folder of another user's job. */
void request_bound_workdir(const struct request *request, struct settings *settings);

/* settings_load() in two steps, for a caller that wants to know where each value came from. */
bool request_gather(struct request *request, char *const *argv, struct error *err);
bool request_resolve(const struct request *request, usable_memory_fn *usable_memory,
                     struct settings *settings, struct error *err);

/* {"shm": {"value": 2147483648, "from": "trainbox.yaml:1"}, ...}, with every option and then "command". */
json_t *settings_describe(const struct request *request, const struct settings *settings);
