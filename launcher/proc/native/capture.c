#include "proc/native/capture.h"

#include "base/child.h"
#include "base/cleanup.h"

#include <elf.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

/* A function that calls no other may keep values this far below the stack pointer. */
enum { RED_ZONE = 128 };

static void set_register(struct capture *capture, size_t number, uint64_t value)
{
    capture->registers[number] = value;
    capture->known |= (uint64_t)1 << number;
}

static void set_registers(struct capture *capture, const struct user_regs_struct *user)
{
#ifdef __aarch64__
    for (size_t i = 0; i < COUNT_OF(user->regs); i++)
        set_register(capture, i, user->regs[i]);
    set_register(capture, STACK_POINTER, user->sp);
    set_register(capture, PROGRAM_COUNTER, user->pc);
#else
    const uint64_t values[] = {user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi,
                               user->rbp, user->rsp, user->r8,  user->r9,  user->r10, user->r11,
                               user->r12, user->r13, user->r14, user->r15, user->rip};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        set_register(capture, i, values[i]);
#endif
}

static void copy_stack(struct interpreter *process, struct capture *capture)
{
    capture->stack_pointer = capture->registers[STACK_POINTER] - RED_ZONE;
    const size_t length =
        MIN(ordinary_bytes_at(&process->images, capture->stack_pointer), sizeof capture->stack);
    if (memory_read(&process->memory, capture->stack_pointer, capture->stack, length))
        capture->length = length;
}

static void try_ptrace(const void *context, int output)
{
    (void)context;
    prctl(PR_SET_DUMPABLE, 0);
    ptrace(PTRACE_INTERRUPT, getpid(), NULL, NULL);
    dprintf(output, "survived");
}

/* A seccomp filter may answer ptrace() by killing the caller, as systemd's SystemCallFilter= does. The job
 * would die with the supervisor, so a child tries first. */
bool ptrace_is_safe(void)
{
    CLEANUP(text_free) struct text answer = {0};
    return prctl(PR_GET_SECCOMP) == 0 ||
           (child_run(try_ptrace, NULL, 1000, &answer) == CHILD_ENDED && answer.length > 0);
}

/* PTRACE_SEIZE sends no signal, so the job's parent sees no stop. */
static void capture_running(pid_t id, struct interpreter *process, struct capture *capture)
{
    int status = 0;
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) < 0 || ptrace(PTRACE_INTERRUPT, id, NULL, NULL) < 0 ||
        waitpid(id, &status, __WALL) != id || !WIFSTOPPED(status))
        return;
    struct user_regs_struct user;
    struct iovec buffer = {&user, sizeof user};
    if (ptrace(PTRACE_GETREGSET, id, (long)NT_PRSTATUS, &buffer) == 0 && buffer.iov_len == sizeof user) {
        set_registers(capture, &user);
        copy_stack(process, capture);
    }
    /* If it stopped for a signal of its own before our interrupt, that signal is handed back. */
    const bool is_our_stop = status >> 16 == PTRACE_EVENT_STOP;
    ptrace(PTRACE_DETACH, id, NULL, is_our_stop ? 0L : (long)WSTOPSIG(status));
}

/* The state is read afresh, so that a thread which has gone to sleep meanwhile is not disturbed. */
void capture_thread(pid_t id, bool may_trace, struct interpreter *process, struct capture *capture)
{
    struct thread thread;
    if (!thread_read(id, &thread))
        return;
    thread_read_wait(&thread, -1); /* only for its registers */
    if (thread.state == 'R' && may_trace) {
        capture_running(id, process, capture);
    } else if (thread.stack_pointer) {
        set_register(capture, STACK_POINTER, thread.stack_pointer);
        set_register(capture, PROGRAM_COUNTER, thread.program_counter);
        copy_stack(process, capture);
    }
}
