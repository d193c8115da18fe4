/* A private /dev/shm. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Inside the box's mount namespace. */
bool shm_mount(uint64_t size, bool huge_pages, struct error *err);
