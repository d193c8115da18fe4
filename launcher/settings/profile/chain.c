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
    int opened, layers;
    bool has_command; /* on the command line */
};

struct link {
    const struct link *extender; /* NULL for the first */
    const char *name;            /* for messages */
    const char *called;          /* the NAME that it was asked for by; NULL if by its path */
    struct source source;
    struct stat status;
    struct text bytes;
};

static void link_free(struct link *link)
{
    text_free(&link->bytes);
}

static bool is_path(const char *reference)
{
    const char *dot = strrchr(reference, '.');
    return strchr(reference, '/') || (dot && (same_word(dot, ".yaml") || same_word(dot, ".yml")));
}

static bool read_link(struct request *request, struct link *link, const char *path, struct error *err)
{
    if (!text_file_read(path, LARGEST_PROFILE, link->source.found, &link->bytes, &link->status, err))
        return false;
    for (const struct link *earlier = link->extender; earlier; earlier = earlier->extender)
        if (earlier->status.st_dev == link->status.st_dev && earlier->status.st_ino == link->status.st_ino)
            return fail(err, "it extends itself, in a cycle");
    /* The paths in a profile from a pipe are relative to the working folder. */
    if (!S_ISREG(link->status.st_mode) || starts_with(path, "/dev/fd/") || equal(path, "/dev/stdin"))
        return true;
    cleanup_free char *copy = xstrdup(path);
    cleanup_free char *folder = realpath(dirname(copy), NULL);
    if (!folder)
        return fail_errno(err, "cannot find its folder");
    link->source.folder = request_keep(request, folder);
    return true;
}

static bool open_by_path(struct request *request, struct link *link, const char *reference, struct error *err)
{
    const struct link *extender = link->extender;
    cleanup_free char *path = path_absolute(extender ? extender->source.folder : NULL, reference, err);
    if (!path)
        return false;
    /* Messages give a path that works from the working folder. */
    const char *slash = extender && !strchr("/~", *reference) ? strrchr(extender->name, '/') : NULL;
    cleanup_free char *name =
        slash ? xasprintf("%.*s/%s", (int)(slash - extender->name), extender->name, reference)
              : xstrdup(reference);
    link->name = request_keep(request, name);
    return read_link(request, link, path, err) || fail_within(err, "%.400s", name);
}

/* The user's own comes first, so that a profile shipped in a later release changes nothing for them. It may
 * extend the shipped one of the same name. */
static bool open_by_name(struct request *request, struct link *link, const char *name, struct error *err)
{
    const struct link *extender = link->extender;
    const bool only_shipped =
        extender && extender->called && (extender->source.shipped || equal(extender->called, name));
    cleanup_free char *path = NULL;
    if (!(only_shipped && shipped_profile(name)) && !find_user_profile(name, &path, err))
        return false;
    link->called = name;
    if (path)
        return open_by_path(request, link, path, err);
    const char *text = shipped_profile(name);
    if (!text)
        return fail_unknown_profile(name, err);
    cleanup_free char *shown = xasprintf("built-in %s", name);
    link->name = request_keep(request, shown);
    link->source = (struct source){.shipped = true};
    text_append(&link->bytes, text, strlen(text));
    return true;
}

static void add_entries(struct request *request, const struct link *link, const struct profile *profile)
{
    for (size_t i = 0; i < profile->count; i++) {
        const struct profile_entry *entry = &profile->items[i];
        cleanup_free char *origin = xasprintf("%.400s:%zu", link->name, entry->line);
        if (!is_extends(entry->option))
            request_add(request, (struct assignment){entry->option, entry->value, origin, link->source});
    }
}

/* A profile that was asked for by name is part of no project, so its command stays in the working folder. */
static void adopt_command(struct request *request, const struct link *link, struct profile *profile)
{
    cleanup_free char *origin = xasprintf("%.400s:%zu", link->name, profile->command_line);
    strings_free(&request->command);
    request->command = profile->command;
    profile->command = (struct strings){0};
    request->command_origin = request_keep(request, origin);
    request->command_folder = link->called ? NULL : link->source.folder;
}

static bool add_link(struct chain *chain, struct link *link, struct error *err);

/* `origin` is the flag, variable or line that names the profile. */
static bool add_reference(struct chain *chain, const struct link *extender, const char *reference,
                          const char *origin, struct error *err)
{
    CLEANUP(link_free)
    struct link link = {
        .extender = extender, .name = reference, .source.found = extender && extender->source.found};
    if (same_word(reference, "none"))
        return true;
    if (chain->opened == MOST_PROFILES)
        return fail(err, "%s: more than the limit of %d profiles in all", origin, MOST_PROFILES);
    if (!(is_path(reference) ? open_by_path : open_by_name)(chain->request, &link, reference, err))
        return fail_within(err, "%s", origin);
    return add_link(chain, &link, err);
}

static bool add_link(struct chain *chain, struct link *link, struct error *err)
{
    CLEANUP(profile_free) struct profile profile = {0};
    if (chain->opened++ == 0)
        chain->request->profile = link->name;
    if (!profile_parse(link->name, &link->bytes, &profile, err))
        return false;
    for (size_t i = 0; i < profile.count; i++) {
        const struct profile_entry *entry = &profile.items[i];
        if (!is_extends(entry->option))
            continue;
        cleanup_free char *origin = xasprintf("%.400s:%zu: extends", link->name, entry->line);
        if (!add_reference(chain, link, entry->value, origin, err))
            return false;
    }
    link->source.layer = ++chain->layers;
    add_entries(chain->request, link, &profile);
    if (profile.command.count > 0 && !chain->has_command)
        adopt_command(chain->request, link, &profile);
    return true;
}

/* A file that someone else left in /tmp must not be able to stop everyone's jobs, so it is passed over. */
static bool add_nearest(struct chain *chain, const char *path, struct error *err)
{
    struct request *request = chain->request;
    CLEANUP(link_free) struct link link = {.name = request_keep(request, path), .source.found = true};
    if (read_link(request, &link, path, err)) {
        request->found_folder = link.source.folder;
        return add_link(chain, &link, err);
    }
    if (err->errnum != EPERM)
        return fail_within(err, "%.400s", path);
    cleanup_free char *reason =
        xasprintf("%.400s is not used, because %s; if you trust it, name it with --profile %.400s", path,
                  err->message, path);
    request->distrusted = request_keep(request, reason);
    return true;
}

bool request_add_profile(struct request *request, struct error *err)
{
    struct chain chain = {.request = request, .has_command = request->command.count > 0};
    const struct assignment *named = request_winner(request, "profile");
    if (named)
        return add_reference(&chain, NULL, named->value, named->origin, err);
    cleanup_free char *path = NULL;
    return find_nearest_profile(&path, err) && (!path || add_nearest(&chain, path, err));
}
