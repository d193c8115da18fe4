/* The files and the network that the job sees. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

/* In init, inside the box's mount namespace, after /proc and /dev/shm are in place: applies --volume, --tmpfs
 * and --read-only. Does nothing where none is asked for. The caller must then enter the working folder again
 * by name, since from the old one ".." may lead to covered files. */
bool view_mount(const struct settings *settings, struct error *err);

/* In init, inside a new network namespace. */
bool view_raise_loopback(struct error *err);
