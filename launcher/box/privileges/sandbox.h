/* Who the job is and what it may do: its user, capabilities and system calls. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "box/privileges/user.h"
#include "settings/settings.h"

struct sandbox;

/* In the supervisor, before any namespace: looks up --user and compiles --seccomp, so that bad input is
 * refused first. It notes the capabilities held now, since a user namespace will seem to grant them all. */
bool sandbox_prepare(const struct settings *settings, struct sandbox **sandbox, struct error *err);
void sandbox_free(struct sandbox *sandbox);

/* Its name and home are NULL without --user. */
const struct user *sandbox_user(const struct sandbox *sandbox);

/* What the job will hold after its exec. */
uint64_t sandbox_capabilities(const struct sandbox *sandbox);

/* In the job, after the last step that needs privilege. */
bool sandbox_enter(const struct sandbox *sandbox, bool in_user_namespace, struct error *err);

/* sandbox_enter() may keep CAP_SYS_ADMIN until the exec. This gives it up now, for a process that a running
 * job could trace before then. */
bool sandbox_settle(const struct sandbox *sandbox, struct error *err);

/* In init, once the job is forked: gives up what the job could otherwise borrow by tracing init, and keeps
 * what it needs to inspect and signal the job. */
bool sandbox_restrain_init(const struct sandbox *sandbox, bool in_user_namespace, struct error *err);

/* For `trainbox exec`, which enters a box's sandbox from another process. Keys are never renamed, because the
 * two may be of different releases. sandbox_from_json() returns NULL unless everything is there. */
json_t *sandbox_to_json(const struct sandbox *sandbox);
struct sandbox *sandbox_from_json(json_t *json);
