/* A thread's registers and stack at one moment, and unwinding them. Private to proc/native/. */
#pragma once

#include "proc/native/native.h"
#include "proc/python/interpreter.h"

/* Registers have their DWARF numbers. */
#ifdef __aarch64__
enum { STACK_POINTER = 31, PROGRAM_COUNTER = 32 };
#else
enum { STACK_POINTER = 7, PROGRAM_COUNTER = 16 };
#endif

enum { REGISTER_COUNT = PROGRAM_COUNTER + 1, STACK_COPY_BYTES = 64 << 10 };

struct capture {
    uint64_t registers[REGISTER_COUNT];
    uint64_t known; /* bit N for register N; 0 if the thread could not be captured */
    uint64_t stack_pointer;
    size_t length;
    uint8_t stack[STACK_COPY_BYTES];
};

/* capture.c */

bool ptrace_is_safe(void);
/* It may block, and must run on a thread that ends soon afterwards: that is what releases a traced
 * thread that was killed meanwhile. */
void capture_thread(pid_t id, bool may_trace, struct interpreter *process, struct capture *capture);

/* What the unwinding process writes for each frame. */
struct unwound_frame {
    uint64_t capture; /* an index */
    uint64_t address, state;
    char function[sizeof((struct native_frame *)0)->function];
};

/* unwind.c. It parses tables that the job controls, so call it only in a process that may crash. `files` has
 * a descriptor, or -1, for each of the process's images, and those that are ELF files get closed. */
void unwind_captures(const struct capture *captures, size_t count, const struct interpreter *process,
                     const int *files, int output);
