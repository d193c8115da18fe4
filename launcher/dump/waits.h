/* Calls that are known to wait, and to do no work of their own. */
#pragma once

#include "proc/native/native.h"
#include "proc/python/stacks.h"

enum awaited {
    AWAITS_UNKNOWN,
    AWAITS_PEERS,     /* a collective or a rendezvous */
    AWAITS_DEVICE,    /* a GPU */
    AWAITS_GRADIENTS, /* a backward pass, which may compute, and under DDP also waits for the peers */
    AWAITS_EXIT,      /* the main thread has ended, and other threads keep the process */
    AWAITS_THREAD,
    AWAITS_FILE_LOCK,
    AWAITS_DATA,
    AWAITED_COUNT,
};

/* Scripts read these words, in JSON. NULL for AWAITS_UNKNOWN. */
const char *awaited_name(enum awaited awaited);

struct known_wait {
    enum awaited awaited;
    const char *call; /* "barrier", or NULL. It may point into the stack. */
    size_t depth;     /* of the call's frame in the stack; 0 for an unknown wait */
};

/* The wait that this very call is. */
struct known_wait known_wait_at(const struct python_frame *frame);
/* The wait that a thread is in, by its Python stack. It takes NULL too. */
struct known_wait known_wait_of(const struct python_stack *stack);

/* Whether a file of this name is a GPU's driver or a library of collectives. These spin while they wait. */
bool is_spinning_library(const char *name);
/* If such a library is what the thread runs, the frame through which it entered one. Otherwise NULL. */
const struct native_frame *spinning_call_of(const struct native_stack *stack);
