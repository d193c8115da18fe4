/* Who the job is and what it may do: its user, capabilities and system calls. */
#pragma once

#include "base/error.h"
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

/* In init, once the job is forked: gives up what the job could otherwise borrow by tracing init, and keeps
 * what it needs to inspect and signal the job. */
bool sandbox_restrain_init(const struct sandbox *sandbox, bool in_user_namespace, struct error *err);
