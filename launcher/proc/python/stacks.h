/* The Python stack of each thread of another process, for CPython 3.9 to 3.15. The process is not stopped. */
#pragma once

#include "proc/python/objects.h"

struct python_frame {
    char *file, *function;  /* chosen by the job: any bytes */
    uint32_t line;          /* 0 if it has none */
    uint64_t address, code; /* of the frame and of its code object */
    uint64_t offset;        /* of the current instruction */
};

/* The innermost frame comes first. */
struct python_stack {
    struct python_frame *items;
    size_t count;
    bool cut_short; /* it was too deep, or changed while it was read */
    pid_t thread;   /* as the process itself numbers it; may be 0 or wrong */
};

struct python_stacks {
    struct python_stack *items;
    size_t count;
};

/* The file, function and line of each place in the code that a stack has been at. Threads mostly wait at the
 * same few, so each is read once. Keep one in `struct python` to have that from one reading to the next. */
struct python_places *python_places_create(void);
void python_places_clear(struct python_places *places);
/* Takes NULL too. */
void python_places_free(struct python_places *places);

void python_read_stacks(struct python python, struct python_stacks *stacks);
/* NULL if that thread runs no Python. */
const struct python_stack *python_stack_of(const struct python_stacks *stacks, pid_t thread);
void python_stacks_free(struct python_stacks *stacks);

/* Reads only the thread that started the interpreter. */
void python_read_main_stack(struct python python, struct python_stack *stack);
void python_stack_free(struct python_stack *stack);

/* All tables of known calls go through this. `file` and `function` are shell patterns, in which @(a|b) is a
 * choice. */
bool python_frame_matches(const struct python_frame *frame, const char *file, const char *function);

enum code_owner { CODE_OF_PYTHON, CODE_OF_LIBRARY, CODE_OF_USER };

enum code_owner python_file_owner(const char *file);
enum code_owner python_code_owner(const struct python_frame *frame);
/* The innermost frame of the user's own code, or NULL. It takes NULL too. */
const struct python_frame *python_user_frame(const struct python_stack *stack);

/* That, or else the innermost frame of all. NULL if there is none. */
const struct python_frame *python_telling_frame(const struct python_stack *stack);

/* variables.c */

/* Adds to `digest` the variables that would show a loop in this frame going round. In the user's code those
 * are all of them, and the attributes of the first. In a library they are only the integers, since its
 * polling loops keep the time in floats. Python's own modules only ever loop in order to wait. */
void python_digest_variables(struct python python, const struct python_frame *frame, uint64_t *digest);

/* Adds the variables of the frame's module. */
void python_digest_globals(struct python python, const struct python_frame *frame, uint64_t *digest);

/* These return a string for the caller to free, or NULL. */
char *python_first_string_variable(struct python python, const struct python_frame *frame);
/* The prompt of the input() call that the frame is in. */
char *python_input_prompt(struct python python, const struct python_frame *frame);

/* A `for` loop over a range or a list. */
struct python_loop {
    uint64_t iterator; /* its address, or 0 if there is no such loop */
    uint64_t turns_left;
};

/* In the user's code. It may be one that has been left, so trust it only once `turns_left` is seen to fall.
 */
struct python_loop python_outermost_loop(struct python python, const struct python_stack *stack);
