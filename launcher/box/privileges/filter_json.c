/* Docker's seccomp profiles, which Podman and Kubernetes also use. */
#include "box/privileges/filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "box/privileges/capabilities.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define MAX_FILE_SIZE MIB
enum { MAX_RULES = 2048, MAX_ARGUMENTS = 6, MAX_ERRNO = 4095 };
/* Calls added since Linux 5.1 have the same number, in this range, on every ABI. */
enum { FIRST_RECENT_CALL = 424, LAST_RECENT_CALL = 511 };

#ifdef __aarch64__
#define DOCKER_ARCHITECTURE "arm64"
#else
#define DOCKER_ARCHITECTURE "amd64"
#endif

struct compiler {
    struct field_reader fields;
    scmp_filter_ctx context;
    uint64_t capabilities;
    uint32_t default_action;
    uint32_t first_unnamed_call;
    size_t rule_count;
    bool allows_execve;
};

struct conditions {
    struct scmp_arg_cmp items[MAX_ARGUMENTS];
    unsigned count;
    bool any; /* runc reads two conditions on one argument as alternatives */
};

struct field_choice {
    const char *name; /* NULL ends a table */
    uint32_t value;
};

static const struct field_choice actions[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_LOG", SCMP_ACT_LOG},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {0},
};

static const struct field_choice operators[] = {
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* The ABIs that this machine can run besides its own. */
static const struct field_choice other_abis[] = {
#ifdef __aarch64__
    {"SCMP_ARCH_ARM", SCMP_ARCH_ARM},
#else
    {"SCMP_ARCH_X86", SCMP_ARCH_X86},
    {"SCMP_ARCH_X32", SCMP_ARCH_X32},
#endif
    {0},
};

static uint64_t read_integer(struct field_reader *fields, const json_t *object, const char *key,
                             json_int_t most)
{
    const json_t *value = field_get(object, key);
    const json_int_t number = json_integer_value(value);
    if (!value || (json_is_integer(value) && number >= 0 && number <= most))
        return (uint64_t)number;
    cleanup_free char *expected = xasprintf("a whole number from 0 to %lld", most);
    field_refuse(fields, key, expected);
    return 0;
}

static uint32_t read_choice(struct field_reader *fields, const json_t *object, const char *key,
                            const struct field_choice *choices)
{
    const char *name = json_string_value(field_get(object, key));
    for (const struct field_choice *choice = choices; name && choice->name; choice++)
        if (equal(choice->name, name))
            return choice->value;
    if (!fields->failed && name)
        fail(fields->err, "\"%s\": \"%s\" is not supported", key, name);
    else if (!fields->failed)
        fail(fields->err, "\"%s\" must be a word such as \"%s\"", key, choices->name);
    fields->failed = true;
    return 0;
}

static const char *list_string(const json_t *list, size_t index)
{
    return json_string_value(json_array_get(list, index));
}

static bool list_contains(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (equal(list_string(list, i), text))
            return true;
    return false;
}

static uint32_t read_action(struct field_reader *fields, const json_t *object, const char *key,
                            const char *errno_key)
{
    const uint32_t action = read_choice(fields, object, key, actions);
    const uint64_t errnum =
        field_get(object, errno_key) ? read_integer(fields, object, errno_key, MAX_ERRNO) : EPERM;
    return action == SCMP_ACT_ERRNO(0) || action == SCMP_ACT_TRACE(0) ? action | (uint32_t)errnum : action;
}

static bool lets_through(uint32_t action)
{
    return action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG;
}

static void add_abis(struct compiler *compiler, const json_t *object, const char *key)
{
    const json_t *names = field_list(&compiler->fields, object, key, JSON_STRING);
    for (const struct field_choice *abi = other_abis; abi->name; abi++)
        if (list_contains(names, abi->name))
            seccomp_arch_add(compiler->context, abi->value); /* an ABI that is left out can make no call */
}

static bool add_architectures(struct compiler *compiler, const json_t *profile)
{
    const json_t *map = field_list(&compiler->fields, profile, "archMap", JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(map); i++)
        add_abis(compiler, json_array_get(map, i), "subArchitectures");
    add_abis(compiler, profile, "architectures");
    return !compiler->fields.failed;
}

static bool kernel_is_at_least(const char *version)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, version) >= 0;
}

/* Counts the tests under "includes" or "excludes" by their result: `results[true]` is how many hold. */
static void run_tests(struct compiler *compiler, const json_t *rule, const char *key, size_t results[2])
{
    const json_t *tests = field_object(&compiler->fields, rule, key);
    const char *kernel = field_string(&compiler->fields, tests, "minKernel");
    const json_t *arches = field_list(&compiler->fields, tests, "arches", JSON_STRING);
    const json_t *caps = field_list(&compiler->fields, tests, "caps", JSON_STRING);
    if (kernel)
        results[kernel_is_at_least(kernel)]++;
    if (json_array_size(arches) > 0)
        results[list_contains(arches, DOCKER_ARCHITECTURE)]++;
    for (size_t i = 0; i < json_array_size(caps); i++) {
        cap_value_t number = 0;
        results[cap_from_name(list_string(caps, i), &number) == 0 &&
                compiler->capabilities & CAPABILITY(number)]++;
    }
}

static bool read_conditions(struct field_reader *fields, const json_t *rule, struct conditions *conditions)
{
    const json_t *list = field_list(fields, rule, "args", JSON_OBJECT);
    if (json_array_size(list) > MAX_ARGUMENTS)
        return fail(fields->err, "\"args\" may hold at most %d conditions", MAX_ARGUMENTS);
    for (unsigned seen = 0; conditions->count < json_array_size(list); conditions->count++) {
        const json_t *item = json_array_get(list, conditions->count);
        struct scmp_arg_cmp *condition = &conditions->items[conditions->count];
        condition->arg = (unsigned)read_integer(fields, item, "index", MAX_ARGUMENTS - 1);
        condition->datum_a = read_integer(fields, item, "value", INT64_MAX);
        condition->datum_b = read_integer(fields, item, "valueTwo", INT64_MAX);
        condition->op = read_choice(fields, item, "op", operators);
        conditions->any |= seen >> condition->arg & 1;
        seen |= 1U << condition->arg;
    }
    return !fields->failed;
}

static bool add_call(struct compiler *compiler, const char *name, uint32_t action,
                     const struct conditions *conditions, struct error *err)
{
    const int call = seccomp_syscall_resolve_name(name);
    if (call == __NR_SCMP_ERROR) /* profiles name the calls of every kernel */
        return true;
    if (call >= (int)compiler->first_unnamed_call && call <= LAST_RECENT_CALL)
        compiler->first_unnamed_call = (uint32_t)call + 1;
    if (equal(name, "execve") && (lets_through(action) || conditions->count == 0))
        compiler->allows_execve = lets_through(action);
    if (action == compiler->default_action) /* libseccomp refuses a rule that changes nothing */
        return true;
    const unsigned rules = conditions->any ? conditions->count : 1;
    for (unsigned i = 0; i < rules; i++) {
        if (++compiler->rule_count > MAX_RULES)
            return fail(err, "a profile may hold at most %d rules", MAX_RULES);
        errno = -seccomp_rule_add_array(compiler->context, action, call, conditions->count / rules,
                                        conditions->items + i);
        if (errno == EEXIST)
            return fail(err, "the rule for %s contradicts an earlier one", name);
        if (errno != 0)
            return fail_errno(err, "libseccomp refuses the rule for %s", name);
    }
    return true;
}

static bool add_rule(struct compiler *compiler, const json_t *rule, struct error *err)
{
    const char *name = json_string_value(field_get(rule, "name"));
    const json_t *names = field_list(&compiler->fields, rule, "names", JSON_STRING);
    const uint32_t action = read_action(&compiler->fields, rule, "action", "errnoRet");
    struct conditions conditions = {0};
    size_t includes[2] = {0}, excludes[2] = {0};
    run_tests(compiler, rule, "includes", includes);
    run_tests(compiler, rule, "excludes", excludes);
    if (!read_conditions(&compiler->fields, rule, &conditions))
        return false;
    if (!name && !names)
        return fail(err, "\"names\" is missing");
    if (includes[false] > 0 || excludes[true] > 0)
        return true;
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!add_call(compiler, list_string(names, i), action, &conditions, err))
            return false;
    return !name || add_call(compiler, name, action, &conditions, err);
}

static bool add_rules(struct compiler *compiler, const json_t *profile, struct error *err)
{
    const json_t *rules = field_list(&compiler->fields, profile, "syscalls", JSON_OBJECT);
    if (compiler->fields.failed)
        return false;
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (!add_rule(compiler, json_array_get(rules, i), err))
            return fail_within(err, "syscalls[%zu]", i);
    return compiler->allows_execve || fail(err, "it denies execve, so no job could start; allow that call");
}

/* As in runc, an allow list answers calls that are newer than itself with ENOSYS. The C library falls back
 * from clone3 and its like on that error alone. */
static bool export_filter(const struct compiler *compiler, struct sock_fprog *filter, struct error *err)
{
    const struct sock_filter newer_calls[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, compiler->first_unnamed_call, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_RECENT_CALL, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
    };
    cleanup_close int fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0 ||
        (!lets_through(compiler->default_action) && !write_all(fd, newer_calls, sizeof newer_calls)))
        return fail_errno(err, "cannot compile it");
    errno = -seccomp_export_bpf(compiler->context, fd);
    if (errno != 0)
        return fail_errno(err, "libseccomp cannot compile it");
    const size_t size = (size_t)lseek(fd, 0, SEEK_CUR), steps = size / sizeof(struct sock_filter);
    if (steps > BPF_MAXINSNS)
        return fail(err, "it compiles to %zu instructions, and the kernel takes at most %d", steps,
                    BPF_MAXINSNS);
    *filter = (struct sock_fprog){(unsigned short)steps, xcalloc(1, size)};
    return pread(fd, filter->filter, size, 0) == (ssize_t)size || fail_errno(err, "cannot compile it");
}

bool filter_from_json(const char *json, size_t length, uint64_t capabilities, struct sock_fprog *filter,
                      struct error *err)
{
    json_error_t syntax;
    json_auto_t *profile = json_loadb(json, length, JSON_REJECT_DUPLICATES, &syntax);
    if (!profile)
        return fail(err, "line %d: %s", syntax.line, syntax.text);
    struct compiler compiler = {.fields = {.err = err, .complaint = "must be"},
                                .capabilities = capabilities,
                                .first_unnamed_call = FIRST_RECENT_CALL};
    compiler.default_action = read_action(&compiler.fields, profile, "defaultAction", "defaultErrnoRet");
    if (compiler.fields.failed)
        return false;
    compiler.allows_execve = lets_through(compiler.default_action);
    compiler.context = seccomp_init(compiler.default_action);
    if (!compiler.context)
        return fail(err, "this kernel does not support its \"defaultAction\"");
    const bool compiled = add_architectures(&compiler, profile) && add_rules(&compiler, profile, err) &&
                          export_filter(&compiler, filter, err);
    seccomp_release(compiler.context);
    return compiled;
}

bool filter_from_file(const char *path, uint64_t capabilities, struct sock_fprog *filter, struct error *err)
{
    CLEANUP(text_free) struct text content = {0};
    if (!read_file(AT_FDCWD, path, MAX_FILE_SIZE, &content))
        return errno == EFBIG ? fail(err, "--seccomp %s: a profile may be at most %s", path,
                                     format_size(MAX_FILE_SIZE).text)
                              : fail_errno(err, "--seccomp %s", path);
    const size_t mark = starts_with(text_string(&content), "\xEF\xBB\xBF") ? 3 : 0;
    return filter_from_json(text_string(&content) + mark, content.length - mark, capabilities, filter, err) ||
           fail_within(err, "--seccomp %s", path);
}
