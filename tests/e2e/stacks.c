/* What `trainbox dump` says about real jobs. Boxes are named after the test's pid, since tests run side by
 * side. */
#include "proc/python/layout.h"
#include "support/cases.h"

#include <signal.h>
#include <unistd.h>

static const char *box_name(void)
{
    return textf("stacks-%d", getpid());
}

/* Dumps the box until `sign` appears. */
static const char *await_dump(const char *prefix, const char *sign)
{
    await_success("%s trainbox dump %s >dump && grep -q '%s' dump", prefix, box_name(), sign);
    return file_text("dump");
}

static void check_stacks(const char *interpreter, bool with_py_spy)
{
    struct child job =
        start("exec trainbox run --name %s -- %s $STAGE/bin/stack-shapes.py", box_name(), interpreter);
    await_output(&job, "ready\n");
    await_dump("", "waiting to read from stdin");
    const int pid =
        (int)strtol(sh("trainbox dump %s --json | jq .processes[0].outer_pid", box_name()).out, NULL, 10);
    assert_status(sh("trainbox dump --all %s >dump", box_name()), 0);
    if (with_py_spy) {
        need("test -x $TEST_TOOLS/torch/bin/py-spy", "needs py-spy from `make deps-all`");
        assert_prints(sh("$TEST_TOOLS/torch/bin/py-spy dump --nonblocking --json --full-filenames --pid %d "
                         ">spy && compare-stacks.py dump spy",
                         pid),
                      "8 stacks agree with Python\n9 stacks agree with py-spy\n");
    } else {
        assert_prints(sh("compare-stacks.py dump"), "8 stacks agree with Python\n");
    }
    assert_status(finish(&job), 0);
}

/* Each field as CPython's headers name it: before 3.11, in 3.11 and 3.12, and in _Py_DebugOffsets. */
static const char *const members[PYTHON_FIELD_COUNT][3] = {
    [RUNTIME_INTERPRETERS] = {"_PyRuntimeState, interpreters.head", "=", "runtime_state.interpreters_head"},
    [INTERPRETER_NEXT] = {"PyInterpreterState, next", "=", "interpreter_state.next"},
    [INTERPRETER_THREADS] = {"PyInterpreterState, tstate_head", "PyInterpreterState, threads.head",
                             "interpreter_state.threads_head"},
    [THREAD_NEXT] = {"PyThreadState, next", "=", "thread_state.next"},
    [THREAD_FRAME] = {"PyThreadState, frame", "PyThreadState, cframe", "thread_state.current_frame"},
    [THREAD_PTHREAD] = {"PyThreadState, thread_id", "=", NULL},
    [THREAD_NATIVE_ID] = {NULL, "PyThreadState, native_thread_id", "thread_state.native_thread_id"},
    [CFRAME_FRAME] = {NULL, "_PyCFrame, current_frame", NULL},
    [FRAME_PREVIOUS] = {"PyFrameObject, f_back", "_PyInterpreterFrame, previous",
                        "interpreter_frame.previous"},
    [FRAME_CODE] = {"PyFrameObject, f_code", "_PyInterpreterFrame, f_code", "interpreter_frame.executable"},
    [FRAME_INSTRUCTION] = {"PyFrameObject, f_lasti", "_PyInterpreterFrame, prev_instr",
                           "interpreter_frame.instr_ptr"},
    [FRAME_OWNER] = {NULL, "_PyInterpreterFrame, owner", "interpreter_frame.owner"},
    [FRAME_BYTECODE_COPY] = {NULL, NULL, "interpreter_frame.tlbc_index"},
    [FRAME_LOCALS] = {"PyFrameObject, f_localsplus", "_PyInterpreterFrame, localsplus",
                      "interpreter_frame.localsplus"},
    [FRAME_GLOBALS] = {"PyFrameObject, f_globals", "_PyInterpreterFrame, f_globals", NULL},
    [CODE_LOCAL_COUNT] = {"PyCodeObject, co_nlocals", "PyCodeObject, co_nlocalsplus", NULL},
    [CODE_FILE] = {"PyCodeObject, co_filename", "=", "code_object.filename"},
    [CODE_NAME] = {"PyCodeObject, co_name", "=", "code_object.name"},
    [CODE_FIRST_LINE] = {"PyCodeObject, co_firstlineno", "=", "code_object.firstlineno"},
    [CODE_LINE_TABLE] = {"PyCodeObject, co_linetable", "=", "code_object.linetable"},
    [CODE_BYTECODE] = {NULL, "PyCodeObject, co_code_adaptive", "code_object.co_code_adaptive"},
    [CODE_BYTECODE_COPIES] = {NULL, NULL, "code_object.co_tlbc"},
    [OBJECT_TYPE] = {"PyObject, ob_type", "=", "pyobject.ob_type"},
    [TYPE_NAME] = {"PyTypeObject, tp_name", "=", "type_object.tp_name"},
    [BYTES_LENGTH] = {"PyVarObject, ob_size", "=", "bytes_object.ob_size"},
    [BYTES_DATA] = {"PyBytesObject, ob_sval", "=", "bytes_object.ob_sval"},
    [STRING_LENGTH] = {"PyASCIIObject, length", "=", "unicode_object.length"},
    [STRING_STATE] = {"PyASCIIObject, state", "=", "unicode_object.state"},
    [STRING_ASCII_DATA] = {"PyCompactUnicodeObject, utf8_length", "=", "unicode_object.asciiobject_size"},
};

static void check_offsets(uint8_t minor)
{
    const char *source =
        "#define Py_BUILD_CORE\n#include <Python.h>\n#include <frameobject.h>\n#include <stddef.h>\n"
        "#include <internal/pycore_runtime.h>\n#include <internal/pycore_interp.h>\n";
    if (minor == 11 || minor == 12)
        source = textf("%s#include <internal/pycore_frame.h>\n", source);
    for (enum python_field field = 0; field < PYTHON_FIELD_COUNT; field++) {
        const char *member = members[field][minor < 11 ? 0 : minor < 13 ? 1 : 2];
        const unsigned offset = python_table_entry(minor, field);
        cr_assert(member || offset == 0, "field %d of 3.%d is not checked", field, minor);
        if (member && (minor < 13 || offset != 0))
            source = textf("%s_Static_assert(offsetof(%s%s) == %u, \"\");\n", source,
                           minor < 13 ? "" : "_Py_DebugOffsets, ",
                           member[0] == '=' ? members[field][0] : member, offset);
    }
    write_file("offsets.c", source);
    assert_status(sh("cc -fsyntax-only %s -I$TEST_TOOLS/python3.%d/include/python3.%d offsets.c",
                     minor == 9 ? "-Dco_linetable=co_lnotab" : "", minor, minor),
                  0);
}

#define VERSION_TEST(minor)                                                                                  \
    Test(stacks, python_3_##minor##_agrees_with_its_headers_itself_and_py_spy, HEAVY)                        \
    {                                                                                                        \
        need_root();                                                                                         \
        check_stacks(need_python("3." #minor), true);                                                        \
        check_offsets(minor);                                                                                \
    }

VERSION_TEST(9)
VERSION_TEST(10)
VERSION_TEST(11)
VERSION_TEST(12)
VERSION_TEST(13)
VERSION_TEST(14)

/* py-spy does not read this one yet. */
Test(stacks, python_3_15_agrees_with_its_headers_and_itself, HEAVY)
{
    check_stacks(need_python("3.15"), false);
    check_offsets(15);
}

Test(stacks, free_threaded_python, HEAVY)
{
    check_stacks(need_python("3.14t"), false);
}

Test(stacks, debians_stripped_python, HEAVY)
{
    need_root();
    check_stacks("/usr/bin/python3", true);
}

Test(stacks, python_in_a_shared_library, HEAVY)
{
    need_python("3.10");
    write_file("main.c",
               "int Py_BytesMain(int, char **);\nint main(int c, char **v) { return Py_BytesMain(c, v); }\n");
    assert_status(
        sh("lib=$TEST_TOOLS/python3.10/lib; cc main.c -o embedder $lib/libpython3.10.so -Wl,-rpath,$lib"), 0);
    check_stacks("env PYTHONHOME=$TEST_TOOLS/python3.10 ./embedder", false);
}

Test(stacks, python_whose_file_is_deleted)
{
    check_stacks(
        "sh -c 'cp /usr/bin/python3 gone; exec 9<gone; rm gone; PYTHONHOME=/usr exec /proc/self/fd/9 $0'",
        false);
}

Test(stacks, a_busy_job_with_deep_stacks_is_unharmed)
{
    write_file("job.py", "import os, threading\n"
                         "def dive(n): return dive(n - 1) + 1 if n else sum(x for x in range(999))\n"
                         "def work():\n"
                         "    while not os.path.exists('done'): assert dive(300) == 498801\n"
                         "threading.Thread(target=work).start()\n"
                         "print('ready', flush=True); work()\n");
    struct child job = start("exec trainbox run --name %s -- python3 job.py", box_name());
    await_output(&job, "ready\n");
    /* The few frames that start a thread are folded too, so only ten or more show a dive. */
    assert_contains(await_dump("", "[0-9][0-9] more frames"), "job.py:2 in dive\n");
    assert_status(
        sh("for i in {1..20}; do trainbox dump %s >/dev/null || exit; done; touch done", box_name()), 0);
    assert_prints(finish(&job), "ready\n");
}

static const char *dump_scene(const char *level, const char *scene, const char *sign)
{
    const char *prefix = level ? textf("as-level %s", level) : "";
    struct child job = start("exec %s trainbox run -q --shm 100m --name %s -- stuck-workers.py %s", prefix,
                             box_name(), scene);
    await_output(&job, "ready\n");
    const char *dump = await_dump(prefix, sign);
    assert_status(sh("%s trainbox stop %s", prefix, box_name()), 0);
    finish(&job);
    return dump;
}

static void check_deadlock(const char *dump)
{
    const char *finding = strstr(dump, "is probably deadlocked: a forked child");
    cr_assert(finding, "%s", dump);
    assert_contains(finding, marked_place("stuck-workers.py", "deadlock"));
    assert_contains(finding, "spawn");
    assert_contains(dump, "): waiting for a child\n");
    assert_contains(dump, "| 1 other thread: sleeping\n");
}

AT_EACH_LEVEL(stacks, a_fork_deadlock_is_located)
{
    check_deadlock(dump_scene(level, "fork-deadlock", "deadlocked"));
}

#define DUMP_DEADLOCK                                                                                        \
    "mkfifo /tmp/out; trainbox run --name stuck -- stuck-workers.py fork-deadlock >/tmp/out &\n"             \
    "read ready </tmp/out\n"                                                                                 \
    "until grep -qs deadlocked dump; do sleep 0.2; trainbox dump stuck >dump || exit; done; cat dump\n"

Test(stacks, a_fork_deadlock_is_located_in_stock_docker, HEAVY)
{
    need_docker_engine();
    write_file("steps", DUMP_DEADLOCK "trainbox stop stuck");
    const struct outcome outcome = sh("in-docker -u 1000 -- sh steps");
    assert_status(outcome, 0);
    check_deadlock(outcome.out);
}

Test(stacks, a_fork_deadlock_is_located_under_yama, HEAVY)
{
    need_guest();
    write_file("steps",
               DUMP_DEADLOCK "cat /proc/$(sed -n 's/.* \\([0-9]*\\)) is probably.*/\\1/p' dump)/mem 2>&1\n"
                             "trainbox stop stuck");
    const struct outcome outcome =
        sh("guest sh -c 'echo 1 >/proc/sys/kernel/yama/ptrace_scope && as-level unprivileged sh steps'");
    assert_status(outcome, 0);
    check_deadlock(outcome.out);
    assert_contains(outcome.out, "/mem: Permission denied");
}

Test(stacks, idle_pool_workers_are_folded_and_not_called_deadlocked)
{
    const char *dump = dump_scene(NULL, "idle-pool", "7 x .*: waiting on a lock");
    assert_lacks(dump, "probably");
    assert_lacks(dump, "zombie");
}

Test(stacks, idle_dataloader_workers_are_not_called_deadlocked)
{
    need("test -d /usr/lib/python3/dist-packages/torch", "needs Debian's PyTorch");
    const char *dump = dump_scene(NULL, "idle-loader", "4 x .*: waiting on a pipe");
    assert_contains(dump, " in _worker_loop\n");
    assert_lacks(dump, "probably");
}

Test(stacks, a_dead_worker_is_pointed_out_with_where_its_parent_waits)
{
    const char *finding = strstr(dump_scene(NULL, "dead-worker", "died of SIGKILL"), "died of SIGKILL");
    assert_contains(finding, "probably still waits for it");
    assert_contains(finding, marked_place("stuck-workers.py", "dead worker"));
}

Test(stacks, children_that_ended_well_are_only_zombies)
{
    assert_lacks(dump_scene(NULL, "zombies", "has not collected 3 ended children"), "probably");
}

Test(stacks, a_dump_says_what_each_wait_is_for)
{
    struct child job = start("exec trainbox run --name %s hangs.py wait-for-everything", box_name());
    await_output(&job, "ready\n");
    await_dump("", textf("waits for the peer at 127.0.0.1:%ld$", strtol(file_text(job.out_path), NULL, 10)));
    await_dump("", "waits for the lock on /.*/model.lock, held by [a-z.3]* (pid ");
    await_dump("", "waits for sleep (pid ");
    await_dump("", "waits for an answer to \"Which account? \"");
    assert_prints(
        sh("trainbox dump %s --json | jq -c '[.processes[] | [.name, .role, (.threads | length)]][1], "
           "(.processes[0].threads[0].python[0] | [.function, .library])'",
           box_name()),
        "[\"sleep\",\"helper\",1]\n[\"ask\",false]\n");
    assert_contains(sh("trainbox dump %s --jsn", box_name()).err, "unknown flag '--jsn'");
    finish(&job);
}

Test(stacks, five_thousand_threads_all_get_their_stacks)
{
    struct child job = start("exec trainbox run --name %s hangs.py many-threads 5000", box_name());
    await_output(&job, "ready\n");
    assert_contains(await_dump("", "5000 other threads: waiting on a lock"),
                    marked_place("hangs.py", "deadlock"));
    assert_status(finish(&job), 0);
}

/* The job counts the signals that it sends itself, while its thread is stopped again and again. */
Test(stacks, stopping_a_running_thread_loses_no_signal)
{
    write_file("job.py", "import os, signal\n"
                         "sent = got = 0\n"
                         "def count(*_):\n    global got; got += 1\n"
                         "signal.signal(signal.SIGUSR1, count); print('ready', flush=True)\n"
                         "while not os.path.exists('done'):\n"
                         "    os.kill(os.getpid(), signal.SIGUSR1); sent += 1\n"
                         "print(sent - got)\n");
    struct child job = start("exec trainbox run --name %s python3 job.py", box_name());
    await_output(&job, "ready\n");
    assert_status(
        sh("for i in {1..100}; do trainbox dump --all %s || exit; done >dumps; touch done", box_name()), 0);
    assert_contains(file_text("dumps"), "[native] libc.so.6");
    assert_prints(finish(&job), "ready\n0\n");
}

/* The library's unwinding tables are overwritten on disk, where the unwinder reads them. */
Test(stacks, damaged_unwinding_tables_hurt_nobody)
{
    build_spinning_libraries(".");
    struct child job =
        start("exec trainbox run --name %s env LD_LIBRARY_PATH=. hangs.py collective-hang", box_name());
    await_dump("", "libnccl.so.2 in ncclCommFinalize");
    write_file("damage.py", "import random, sys\n"
                            "random.seed(sys.argv[1])\n"
                            "with open('libnccl.so.2', 'r+b') as library:\n"
                            "    library.seek(int(sys.argv[2], 16) + random.randrange(200))\n"
                            "    library.write(random.randbytes(4))\n");
    assert_status(
        sh("at=$(objdump -h libnccl.so.2 | awk '$2 == \".eh_frame_hdr\" { print $6 }'); for i in {1..30}; do "
           "python3 damage.py $i $at && trainbox dump %1$s | grep -q collective_hang || exit; done; "
           "trainbox stop %1$s",
           box_name()),
        0);
    cr_assert_eq(finish(&job).signal, SIGTERM);
}
