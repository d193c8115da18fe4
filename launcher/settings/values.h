/* What the rows of the option table are built from: the common types of value, the readers of the list
 * options, and the checks on found profiles. */
#pragma once

#include "base/text.h"
#include "settings/request.h"

/* What a value_reader is given. */
struct reading {
    const struct run_option *option;
    const char *text;
    struct source source;
    usable_memory_fn *usable_memory;
    struct settings *settings;
    void *field; /* the option's own, within `settings` */
    struct strings *warnings;
};

/* What a value_describer or a found_profile_check is given: one option, once all values are read. */
struct resolved {
    const struct run_option *option;
    const struct request *request;
    const struct settings *settings;
    const void *field;                   /* the option's own, within `settings` */
    const struct assignment *assignment; /* the one to judge; NULL for a describer */
};

/* values.c */

extern const struct value_type switch_type, choice_type, duration_type, signal_type, size_type, count_type,
    path_type, text_type, custom_type;

/* A row ties itself to a member of `struct settings` with one of the macros below. A member of the wrong C
 * type does not compile. */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types, which cannot be in parentheses */
#define TYPED_FIELD(value_type, c_type, member) \
    .type = &value_type, .field = _Generic(((struct settings *)0)->member, c_type: offsetof(struct settings, member))
/* NOLINTEND(bugprone-macro-parentheses) */

#define SWITCH_FIELD(member)    TYPED_FIELD(switch_type, bool, member)
#define CHOICE_FIELD(member)    TYPED_FIELD(choice_type, unsigned, member)  /* an enum, in the order of `words` */
#define DURATION_FIELD(member)  TYPED_FIELD(duration_type, int64_t, member) /* 0 for "off", if that is in `words` */
#define SIGNAL_FIELD(member)    TYPED_FIELD(signal_type, int, member)       /* likewise */
#define SIZE_FIELD(member)      TYPED_FIELD(size_type, uint64_t, member)
#define COUNT_FIELD(member)     TYPED_FIELD(count_type, uint64_t, member)
#define PATH_FIELD(member)      TYPED_FIELD(path_type, char *, member)      /* made absolute */
#define TEXT_FIELD(member)      TYPED_FIELD(text_type, char *, member)
/* A member of any other type. The row must give `.read`; `trainbox config` shows the value as it was written. */
#define CUSTOM_FIELD(member)    .type = &custom_type, .field = offsetof(struct settings, member)
/* clang-format on */

/* For readers that build on a common type. */
value_reader read_size, read_signal, read_text;
/* Makes `path` absolute, relative to the folder of the profile that gave the value, or else to the working
 * folder. The caller frees the result, which is NULL on failure. */
char *resolve_path(const struct reading *reading, const char *path, struct error *err);
/* Adds "did you mean" to `err` if the text is close to one of the option's `words`. Returns false. */
bool suggest_word(const struct reading *reading, struct error *err);
/* A JSON integer, or "unlimited" for a number too large for one, such as SWAP_UNLIMITED or RLIM_INFINITY. */
json_t *json_amount(uint64_t number);
/* A JSON integer if the number is whole, and else a real. */
json_t *json_decimal(double number);

/* values_lists.c */

value_reader read_volume, read_tmpfs, read_ulimit, read_cap_add, read_cap_drop;
value_describer describe_volumes, describe_tmpfs, describe_ulimits, describe_cap_add, describe_cap_drop;
value_destructor free_volumes, free_tmpfs;

/* values_env.c */

value_reader read_env, read_env_file;
value_describer describe_env;
value_destructor free_env;
/* Appends the variables in `bytes` to `env`. Errors and warnings start with "NAME:LINE". */
bool env_file_parse(const char *name, const struct text *bytes, struct strings *env, struct strings *warnings,
                    struct error *err);

/* values_gpus.c */

value_reader read_gpus;
value_destructor free_gpus;

/* profile/trust.c: for the column `found_profile` */

found_profile_check allow_always;
/* For a file that trainbox reads or writes on the job's behalf, with the caller's rights. */
found_profile_check check_input_path, check_output_path;
found_profile_check check_shm, check_pid, check_volume, check_seccomp, check_ulimit, refuse_cap_add;
