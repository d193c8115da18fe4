/* Seccomp filters, compiled and ready to load. */
#pragma once

#include "base/error.h"

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

/* The deny list of tools/compile-filter.c, less the calls that belong to the capabilities in `lifted`. */
void filter_default(uint64_t lifted, struct sock_fprog *filter);

/* Compiles a profile in Docker's JSON for a job that keeps these capabilities. */
bool filter_from_file(const char *path, uint64_t capabilities, struct sock_fprog *filter, struct error *err);
bool filter_from_json(const char *json, size_t length, uint64_t capabilities, struct sock_fprog *filter,
                      struct error *err);

/* Needs CAP_SYS_ADMIN or no_new_privs. */
bool filter_load(const struct sock_fprog *filter, struct error *err);
void filter_free(struct sock_fprog *filter);
