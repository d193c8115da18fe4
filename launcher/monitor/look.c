#include "monitor/look.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/thread.h"
#include "proc/job.h"
#include "proc/python/interpreter.h"

enum { MOST_READERS = 4, READ_TIMEOUT_MS = 2000, MOST_STACKS = 256 };

/* Takes in the frames from `depth` outwards. */
static void digest_frames(struct python python, const struct python_stack *stack, size_t depth,
                          uint64_t *digest)
{
    const char *module = "";
    for (; depth < stack->count; depth++) {
        const struct python_frame *frame = &stack->items[depth];
        digest_add(digest, frame->code);
        digest_add(digest, frame->offset);
        python_digest_variables(python, frame, digest);
        if (python_code_owner(frame) == CODE_OF_USER && !equal(frame->file, module)) {
            python_digest_globals(python, frame, digest);
            module = frame->file;
        }
    }
}

static bool runs_code_of(const struct python_stack *stack, const char *part_of_path)
{
    for (size_t i = 0; i < stack->count; i++)
        if (strstr(stack->items[i].file, part_of_path))
            return true;
    return false;
}

/* A main thread that waits for the others has left the work to them. If one of them in turn waits for a
 * program, the exit is only waiting for that, and the program's output is no mere logging. */
static void follow_other_threads(struct python python, struct main_thread *main)
{
    CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
    python_read_stacks(python, &stacks);
    for (size_t i = 0; i < stacks.count; i++) {
        const struct python_frame *frame = python_user_frame(&stacks.items[i]);
        if (frame)
            digest_frames(python, &stacks.items[i], (size_t)(frame - stacks.items[i].items), &main->state);
        if (runs_code_of(&stacks.items[i], "/subprocess.py"))
            main->awaited = AWAITS_THREAD;
    }
}

/* What goes on inside a known wait is no progress, so its frames are left out. A wait that polls goes round
 * in its own frame too. */
static uint64_t digest_state(struct python python, const struct python_stack *stack, struct known_wait wait)
{
    uint64_t digest = 0;
    digest_frames(python, stack,
                  wait.depth + (wait.awaited == AWAITS_FILE_LOCK || wait.awaited == AWAITS_DATA), &digest);
    return digest;
}

static bool has_spinning_library(const struct images *images)
{
    for (size_t i = 0; i < images->count; i++)
        if (is_spinning_library(basename(images->items[i].path)))
            return true;
    return false;
}

static bool is_repl(const struct python_stack *stack)
{
    return !python_user_frame(stack) && (stack->count == 0 || runs_code_of(stack, "/_pyrepl/") ||
                                         runs_code_of(stack, "/IPython/") || runs_code_of(stack, "/code.py"));
}

static void read_main_thread(const struct member *member, struct main_thread *main,
                             struct positions *positions)
{
    const pid_t pid = member->process.pid;
    CLEANUP(interpreter_close) struct interpreter interpreter;
    CLEANUP(python_stack_free) struct python_stack stack = {0};
    struct thread before, after;
    interpreter_open(pid, &interpreter);
    if (!thread_read(pid, &before))
        return;
    if (interpreter.match == KNOWN_PYTHON)
        python_read_main_stack(interpreter.python, &stack);
    if (member->role == ROLE_TRAINER)
        LIST_APPEND(positions, position_of(member->rank, before.own_id, stack.count > 0 ? &stack : NULL));
    /* A Python without a frame is tearing itself down, or is an old REPL. Another program that embeds one is
     * simply outside it. */
    if (stack.count == 0 && !(interpreter.match == KNOWN_PYTHON && member->program >= PROGRAM_PYTHON))
        return;
    const struct known_wait wait =
        stack.count > 0 ? known_wait_of(&stack) : (struct known_wait){.awaited = AWAITS_EXIT};
    const uint64_t state = digest_state(interpreter.python, &stack, wait);
    if (!thread_read(pid, &after))
        return;
    thread_read_wait(&after, interpreter.fd);
    *main = (struct main_thread){
        .is_read = true,
        .state = state,
        .awaited = wait.awaited,
        .switches = after.switches,
        .was_running = before.state == 'R' || after.state == 'R' || before.switches != after.switches,
        .written = thread_written_bytes(pid),
        .on_socket = (after.waits_on & ON_SOCKET) || after.call_hidden,
        .is_repl = is_repl(&stack),
        .may_spin = has_spinning_library(&interpreter.images),
        .instruction_address =
            stack.count > 0 ? stack.items[wait.depth].address + interpreter.layout.at[FRAME_INSTRUCTION]
                            : interpreter.layout.runtime};
    if (wait.awaited == AWAITS_THREAD || wait.awaited == AWAITS_EXIT)
        follow_other_threads(interpreter.python, main);
}

/* A Python that merely started another program may still be the one that works. */
static bool needs_stack(const struct member *member, const struct observed *observed, bool closely)
{
    return member->role == ROLE_TRAINER || (member->role == ROLE_WORKER && closely) ||
           (member->role == ROLE_LAUNCHER && member->program == PROGRAM_PYTHON && !observed->starts_ranks);
}

struct request {
    pid_t init, main;
    bool closely;
    enum read_depth depth;
    struct look look;
};

/* A sign of progress that cannot be read is not a sign that is absent. */
static const char hidden_data[] =
    "this host does not show whether it moves data; --heartbeat needs no such figure";
static const char hidden_prompt[] =
    "this host does not show whether it waits for input; if it needs none, add </dev/null";

static void observe(const struct members *job, const struct member *member, struct request *request)
{
    const struct process *process = &member->process;
    struct look *look = &request->look;
    struct observed observed = {.pid = process->pid,
                                .start_ticks = process->start_ticks,
                                .role = member->role,
                                .starts_ranks = member_starts_ranks(job, member),
                                .cpu_ms = ticks_to_ms(process->cpu_ticks + process->reaped_cpu_ticks),
                                .is_runnable = process->state == 'R'};
    if (!io_add_bytes(process->pid, &observed.bytes) && process_is_alive(process))
        look->doubt = hidden_data;
    if (request->depth == READ_ALL && look->processes.count < MOST_STACKS &&
        needs_stack(member, &observed, request->closely))
        read_main_thread(member, &observed.main, &look->positions);
    if (member->role == ROLE_TRAINER && member->ranks > look->ranks) {
        look->ranks = member->ranks;
        look->group = member->group;
    }
    look->in_collective |= member->in_collective;
    if (process->pid == request->main)
        look->is_suspended = process->state == 'T' || process->state == 't';
    LIST_APPEND(&look->processes, observed);
}

/* Init is charged with the CPU time of the orphans that it has collected. */
static void observe_orphans(pid_t init, struct look *look)
{
    struct process process;
    if (process_read(init, &process))
        LIST_APPEND(&look->processes,
                    ((struct observed){
                        .pid = init, .role = ROLE_HELPER, .cpu_ms = ticks_to_ms(process.reaped_cpu_ticks)}));
}

static void run_request(void *context)
{
    struct request *request = context;
    struct look *look = &request->look;
    const int64_t before_us = thread_cpu_us();
    CLEANUP(members_free) struct members job = {0};
    CLEANUP(processes_free) struct processes all = {0}, own = {0};
    members_read(request->init, request->depth, &job);
    for (size_t i = 0; i < job.count; i++) {
        observe(&job, &job.items[i], request);
        LIST_APPEND(&all, job.items[i].process);
        if (!look->processes.items[i].starts_ranks)
            LIST_APPEND(&own, job.items[i].process);
    }
    observe_orphans(request->init, look);
    if (job.count == 0 || !traffic_read(&all, &look->traffic))
        look->doubt = hidden_data;
    look->own_traffic = look->traffic;
    if (own.count < all.count)
        traffic_read(&own, &look->own_traffic);
    look->cpu_us = thread_cpu_us() - before_us;
}

static void free_request(void *context)
{
    look_free(&((struct request *)context)->look);
    free(context);
}

void look_take(pid_t init, pid_t main, bool closely, struct look *look)
{
    static struct async_kind requests = {.run = run_request, .release = free_request, .most = MOST_READERS};
    struct request plain = {.init = init, .main = main, .closely = closely, .depth = READ_WITHOUT_BLOCKING};
    struct request *full = xcalloc(1, sizeof *full);
    *full = plain;
    full->depth = READ_ALL;
    struct async *reader = async_run(&requests, full, READ_TIMEOUT_MS);
    if (reader) {
        *look = full->look;
        full->look = (struct look){0};
        async_abandon(reader);
    } else {
        run_request(&plain);
        *look = plain.look;
    }
    if (!closely)
        return;
    CLEANUP(processes_free) struct processes job = {0};
    job_processes(init, &job);
    look->prompt = job_find_prompt(&job);
    if (look->prompt == PROMPT_UNKNOWN && !look->doubt)
        look->doubt = hidden_prompt;
}

void look_free(struct look *look)
{
    free(look->processes.items);
    positions_free(&look->positions);
    *look = (struct look){0};
}
