/* Reading a profile, and those that it extends, into a request. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "settings/profile/profile.h"
#include "settings/request.h"
#include "settings/spelling.h"
#include "settings/text_file.h"

#include <libgen.h>

struct chain {
    struct request *request;
    int opened;       /* files so far, counted against MOST_PROFILES */
    int layers;       /* the last layer given to a file */
    bool has_command; /* the command line gave one, which beats any profile's */
};

struct profile_file {
    const struct profile_file *parent; /* the profile that extends this one, or NULL */
    const char *name;                  /* for messages */
    const char *requested_name;        /* the NAME in --profile or `extends`; NULL if a path was given */
    struct source source;
    struct stat status;
    struct text bytes;
};

static void profile_file_free(struct profile_file *file)
{
    text_free(&file->bytes);
}

static bool is_path(const char *reference)
{
    const char *dot = strrchr(reference, '.');
    return strchr(reference, '/') || (dot && (same_word(dot, ".yaml") || same_word(dot, ".yml")));
}

static bool read_profile_file(struct request *request, struct profile_file *file, const char *path,
                              struct error *err)
{
    if (!text_file_read(path, LARGEST_PROFILE, file->source.found, &file->bytes, &file->status, err))
        return false;
    for (const struct profile_file *earlier = file->parent; earlier; earlier = earlier->parent)
        if (earlier->status.st_dev == file->status.st_dev && earlier->status.st_ino == file->status.st_ino)
            return fail(err, "it extends itself, in a cycle");
    /* The paths in a profile from a pipe are relative to the working folder. */
    if (!S_ISREG(file->status.st_mode) || starts_with(path, "/dev/fd/") || equal(path, "/dev/stdin"))
        return true;
    cleanup_free char *copy = xstrdup(path);
    cleanup_free char *folder = realpath(dirname(copy), NULL);
    if (!folder)
        return fail_errno(err, "cannot find its folder");
    file->source.folder = request_keep(request, folder);
    return true;
}

static bool open_by_path(struct request *request, struct profile_file *file, const char *reference,
                         struct error *err)
{
    const struct profile_file *parent = file->parent;
    cleanup_free char *path = path_absolute(parent ? parent->source.folder : NULL, reference, err);
    if (!path)
        return false;
    /* `reference` is relative to the parent profile. Messages give a path from the working folder. */
    const char *slash = parent && !strchr("/~", *reference) ? strrchr(parent->name, '/') : NULL;
    cleanup_free char *name = slash
                                  ? xasprintf("%.*s/%s", (int)(slash - parent->name), parent->name, reference)
                                  : xstrdup(reference);
    file->name = request_keep(request, name);
    return read_profile_file(request, file, path, err) || fail_within(err, "%.400s", name);
}

/* The user's own profile comes before a shipped one, so that a profile added in a later release cannot
 * replace theirs. The exception is an `extends` in a shipped profile, or in the user's profile of the same
 * name: that means the shipped one. */
static bool open_by_name(struct request *request, struct profile_file *file, const char *name,
                         struct error *err)
{
    const struct profile_file *parent = file->parent;
    const bool prefer_shipped =
        parent && parent->requested_name && (parent->source.shipped || equal(parent->requested_name, name));
    cleanup_free char *path = NULL;
    if (!(prefer_shipped && shipped_profile(name)) && !find_user_profile(name, &path, err))
        return false;
    file->requested_name = name;
    if (path)
        return open_by_path(request, file, path, err);
    const char *text = shipped_profile(name);
    if (!text)
        return fail_unknown_profile(name, err);
    cleanup_free char *shown = xasprintf("built-in %s", name);
    file->name = request_keep(request, shown);
    file->source = (struct source){.shipped = true};
    text_append(&file->bytes, text, strlen(text));
    return true;
}

static void add_entries(struct request *request, const struct profile_file *file,
                        const struct profile *profile)
{
    for (size_t i = 0; i < profile->count; i++) {
        const struct profile_entry *entry = &profile->items[i];
        cleanup_free char *origin = xasprintf("%.400s:%zu", file->name, entry->line);
        if (!is_extends(entry->option))
            request_add(request, (struct assignment){entry->option, entry->value, origin, file->source});
        if (entry->doubt && request->warnings.count < MOST_WARNINGS)
            strings_printf(&request->warnings, "%s: this entry of %s %s", origin, entry->option->name,
                           entry->doubt);
    }
}

/* A profile's command runs in the profile's folder. But a profile picked by NAME belongs to no project, so
 * its command runs in the working folder. */
static void take_command(struct request *request, const struct profile_file *file, struct profile *profile)
{
    cleanup_free char *origin = xasprintf("%.400s:%zu", file->name, profile->command_line);
    strings_free(&request->command);
    request->command = profile->command;
    profile->command = (struct strings){0};
    request->command_origin = request_keep(request, origin);
    request->command_folder = file->requested_name ? NULL : file->source.folder;
}

static bool add_profile_file(struct chain *chain, struct profile_file *file, struct error *err);

/* `origin` is the flag, variable or line that names the profile. */
static bool add_reference(struct chain *chain, const struct profile_file *parent, const char *reference,
                          const char *origin, struct error *err)
{
    CLEANUP(profile_file_free)
    struct profile_file file = {
        .parent = parent, .name = reference, .source.found = parent && parent->source.found};
    if (same_word(reference, "none"))
        return true;
    if (chain->opened == MOST_PROFILES)
        return fail(err, "%s: more than the limit of %d profiles in all", origin, MOST_PROFILES);
    if (!(is_path(reference) ? open_by_path : open_by_name)(chain->request, &file, reference, err))
        return fail_within(err, "%s", origin);
    return add_profile_file(chain, &file, err);
}

static bool add_profile_file(struct chain *chain, struct profile_file *file, struct error *err)
{
    CLEANUP(profile_free) struct profile profile = {0};
    if (chain->opened++ == 0)
        chain->request->profile = file->name;
    if (!profile_parse(file->name, &file->bytes, &profile, err))
        return false;
    for (size_t i = 0; i < profile.count; i++) {
        const struct profile_entry *entry = &profile.items[i];
        if (!is_extends(entry->option))
            continue;
        cleanup_free char *origin = xasprintf("%.400s:%zu: extends", file->name, entry->line);
        if (!add_reference(chain, file, entry->value, origin, err))
            return false;
    }
    /* Numbered after the profiles that it extends, so that it beats them. */
    file->source.layer = ++chain->layers;
    add_entries(chain->request, file, &profile);
    if (profile.command.count > 0 && !chain->has_command)
        take_command(chain->request, file, &profile);
    return true;
}

/* Adds the trainbox.yaml that was found. An untrusted one is skipped with a warning, not an error: otherwise
 * a file left in /tmp could stop every user's jobs. */
static bool add_nearest(struct chain *chain, const char *path, struct error *err)
{
    struct request *request = chain->request;
    CLEANUP(profile_file_free)
    struct profile_file file = {.name = request_keep(request, path), .source.found = true};
    if (read_profile_file(request, &file, path, err)) {
        request->found_folder = file.source.folder;
        return add_profile_file(chain, &file, err);
    }
    if (err->errnum != EPERM)
        return fail_within(err, "%.400s", path);
    cleanup_free char *reason =
        xasprintf("%.400s is not used, because %s; if you trust it, name it with --profile %.400s", path,
                  err->message, path);
    request->distrusted = request_keep(request, reason);
    return true;
}

static bool add_chain(struct request *request, struct error *err)
{
    struct chain chain = {.request = request, .has_command = request->command.count > 0};
    const struct assignment *named = request_winner(request, "profile");
    if (named)
        return add_reference(&chain, NULL, named->value, named->origin, err);
    cleanup_free char *path = NULL;
    return find_nearest_profile(&path, err) && (!path || add_nearest(&chain, path, err));
}

/* Whether words added to the end of a shell's line would reach the one program that it runs. */
static bool is_one_command(const char *line)
{
    for (const char *at = line; *at; at++)
        if (strchr("|;#\n", *at) || (*at == '&' && (at == line || at[-1] != '>')))
            return false;
    return true;
}

/* The words after `sh -c LINE` become $0, $1 and so on, and are dropped unless LINE uses them. */
static bool make_room_for_arguments(struct request *request, struct error *err)
{
    struct strings *command = &request->command;
    if (command->count != 3 || !equal(command->items[1], "-c") ||
        word_index(basename(command->items[0]), (const char *const[]){"sh", "bash", "dash", "zsh", NULL}) < 0)
        return true;
    cleanup_free char *line = xstrdup(command->items[2]);
    for (size_t length = strlen(line); length > 0 && line[length - 1] == '\n';)
        line[--length] = '\0';
    if (!strstr(line, "$@") && !strstr(line, "${@}")) {
        if (!is_one_command(line))
            return fail(err, "%s: this line may run several programs; put \"$@\" where the added flags go",
                        request->command_origin);
        free(command->items[2]);
        command->items[2] = xasprintf("%s \"$@\"", line);
    }
    strings_add(command, command->items[0]);
    return true;
}

/* A command line that starts with a flag adds to the profile's command, as with Docker's entrypoint. */
bool request_add_profile(struct request *request, struct error *err)
{
    if (request->command.count == 0 || request->command.items[0][0] != '-')
        return add_chain(request, err);
    CLEANUP(strings_free) struct strings added = request->command;
    request->command = (struct strings){0};
    if (!add_chain(request, err) || !make_room_for_arguments(request, err))
        return false;
    for (size_t i = 0; i < added.count; i++)
        strings_add(&request->command, added.items[i]);
    return true;
}
