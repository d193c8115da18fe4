/* From flags, variables and profiles to settings, as `trainbox config --json` would show them. */
#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"
#include "settings/values.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static char folder[] = "/tmp/trainbox-settings.XXXXXX";

static void enter_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    umask(022);
    clearenv();
    setenv("HOME", folder, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(settings, .init = enter_folder, .fini = remove_folder);

static uint64_t sixteen_gib(void)
{
    return 16 * GIB;
}

static void save_bytes(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "we");
    cr_assert(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

static void save(const char *path, const char *text)
{
    save_bytes(path, text, strlen(text));
}

/* One setting as "VALUE from ORIGIN", with ' for " and @ for the test's folder; or else the error. */
static const char *setting(const char *key, const char *flags)
{
    static struct error err;
    CLEANUP(strings_free) struct strings words = {0};
    cleanup_free char *copy = xstrdup(flags);
    for (char *rest = copy, *word; (word = strtok_r(rest, " ", &rest));)
        strings_add(&words, word);
    CLEANUP(request_free) struct request request = {0};
    CLEANUP(settings_free) struct settings settings = {0};
    if (!request_gather(&request, words.items ? words.items : (char *[]){NULL}, &err) ||
        !request_resolve(&request, sixteen_gib, &settings, &err)) {
        cr_assert_eq(err.status, STATUS_REFUSED);
        return err.message;
    }
    json_auto_t *all = settings_describe(&request, &settings);
    const json_t *one = json_object_get(all, key);
    cleanup_free char *value = json_dumps(json_object_get(one, "value"), JSON_ENCODE_ANY | JSON_COMPACT);
    for (char *at = value; *at; at++) {
        if (starts_with(at, folder))
            *(char *)memmove(at, at + strlen(folder) - 1, strlen(at) - strlen(folder) + 2) = '@';
        *at = (char)(*at == '"' ? '\'' : *at);
    }
    snprintf(err.message, sizeof err.message, "%s from %s", value,
             json_string_value(json_object_get(one, "from")));
    return err.message;
}

PRINTF_LIKE(3) static void expect(const char *key, const char *flags, const char *format, ...)
{
    char wanted[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(wanted, sizeof wanted, format, args);
    va_end(args);
    const char *result = setting(key, flags);
    cr_expect(starts_with(result, wanted), "%s with '%s':\n     got %s\n  wanted %s", key, flags, result,
              wanted);
}

/* Each row: the option's name and its default as JSON, then three pairs of a value and the JSON that results.
 * The values are given in turn by a profile, a variable and a flag, each on top of the one before. */
static const char *const layers[][8] = {
    /* clang-format off */
    {"shm", "'auto'", "1k", "1024", "host", "'host'", "50%", "8589934592"},
    {"memory", "null", "1m", "1048576", "2m", "2097152", "0", "null"},
    {"swap", "'unlimited'", "1k", "1024", "0", "0", "unlimited", "'unlimited'"},
    {"memory-swap", "1024", "2k", "2048", "-1", "'unlimited'", "3k", "3072"},
    {"pids-limit", "null", "10", "10", "-1", "null", "30", "30"},
    {"cpus", "null", "0.5", "0.5", "2", "2", "0", "null"},
    {"cpuset-cpus", "null", "0", "'0'", "0-3,8", "'0-3,8'", "none", "null"},
    {"ulimit", "{}", "core=1", "{'core':{'soft':1,'hard':1}}", "core=2:-1", "{'core':{'soft':2,'hard':'unlimited'}}",
            "stack=1k", "{'stack':{'soft':1024,'hard':1024},'core':{'soft':2,'hard':'unlimited'}}"},
    {"threads", "'off'", "4", "4", "auto", "'auto'", "off", "'off'"},
    {"thp", "'auto'", "yes", "'on'", "false", "'off'", "AUTO", "'auto'"},
    {"stop-signal", "'SIGTERM'", "int", "'SIGINT'", "1", "'SIGHUP'", "SIGQUIT", "'SIGQUIT'"},
    {"stop-timeout", "60", "500ms", "0.5", "0", "0", "2m", "120"},
    {"timeout", "null", "1h30m", "5400", "off", "null", "90", "90"},
    {"stall", "600", "off", "null", "1m", "60", "2m", "120"},
    {"on-stall", "'warn'", "kill", "'kill'", "warn", "'warn'", "kill", "'kill'"},
    {"heartbeat", "null", "a", "'@/a'", "~/b", "'@/b'", "/c//./d", "'/c/d'"},
    {"on-oom", "'continue'", "stop", "'stop'", "continue", "'continue'", "stop", "'stop'"},
    {"checkpoint-signal", "null", "USR1", "'SIGUSR1'", "off", "null", "USR2", "'SIGUSR2'"},
    {"restart-on", "'any'", "transient", "'transient'", "any", "'any'", "transient", "'transient'"},
    {"python-hook", "'off'", "on", "'on'", "off", "'off'", "true", "'on'"},
    {"restart", "0", "on-failure:2", "2", "no", "0", "3", "3"},
    {"name", "null", "a", "'a'", "b-%r", "'b-%r'", "c%%", "'c%%'"},
    {"detach", "false", "yes", "true", "0", "false", "true", "true"},
    {"log", "null", "a", "'@/a'", "new/%n.log", "'@/new/%n.log'", "%t", "'@/%t'"},
    {"history", "'on'", "off", "'off'", "true", "'on'", "no", "'off'"},
    {"report", "null", "a", "'@/a'", "/dev/stdout", "'/dev/stdout'", "%h.json", "'@/%h.json'"},
    {"env-file", "[]", "a", "['a']", "b", "['a','b']", "c", "['a','b','c']"},
    {"env", "{}", "A=1", "{'A':'1'}", "A=2", "{'A':'2'}", "B==,", "{'A':'2','B':'=,'}"},
    {"gpus", "null", "all", "'all'", "device=0,1", "'device=0,1'", "2", "'2'"},
    {"workdir", "null", ".", "'@'", "/proc", "'/proc'", "..", "'/tmp'"},
    {"user", "null", "1", "'1'", "a:b", "'a:b'", "c", "'c'"},
    {"volume", "[]", "a:/x", "[{'source':'@/a','target':'/x','read-only':false}]",
            "b:/x/:ro", "[{'source':'@/b','target':'/x','read-only':true}]",
            "c:./c", ("[{'source':'@/b','target':'/x','read-only':true},"
                      "{'source':'@/c','target':'@/c','read-only':false}]")},
    {"tmpfs", "[]", "/x", "[{'target':'/x','size':null}]", "/x:rw,size=1k", "[{'target':'/x','size':1024}]",
           "/y", "[{'target':'/x','size':1024},{'target':'/y','size':null}]"},
    {"read-only", "false", "yes", "true", "0", "false", "true", "true"},
    {"network", "'host'", "none", "'none'", "host", "'host'", "none", "'none'"},
    {"pid", "'auto'", "host", "'host'", "private", "'private'", "auto", "'auto'"},
    {"ipc", "'auto'", "host", "'host'", "private", "'private'", "auto", "'auto'"},
    {"userns", "'auto'", "host", "'host'", "private", "'private'", "auto", "'auto'"},
    {"cap-drop", "[]", "chown", "['CHOWN']", "CAP_KILL,mknod", "['CHOWN','KILL','MKNOD']",
              "all", "['ALL','CHOWN','KILL','MKNOD']"},
    {"cap-add", "[]", "chown", "['CHOWN']", "ALL", "['ALL','CHOWN']", "sys-admin", "['ALL','CHOWN','SYS_ADMIN']"},
    {"seccomp", "'default'", "off", "'off'", "a", "'@/a'", "default", "'default'"},
    {"strict", "false", "on", "true", "off", "false", "1", "true"},
    {"quiet", "false", "TRUE", "true", "no", "false", "yes", "true"},
    {"verbose", "false", "false", "false", "1", "true", "false", "false"},
    /* clang-format on */
};

/* The option's row without the name, or NULL. */
static const char *const *layers_of(const struct run_option *option)
{
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (equal(layers[i][0], option->name))
            return layers[i] + 1;
    return NULL;
}

static void check_layers(const struct run_option *option, const char *name, const char *const *row)
{
    const char *base = equal(option->name, "memory-swap") ? "--profile p.yaml -m1k" : "--profile p.yaml";
    const struct variable_name variable = option_variable(name);
    const bool list = option->repeatable;
    save("p.yaml", "");
    expect(option->name, base, "%s from default", row[0]);
    cleanup_free char *line = xasprintf("\n%s: %s\n", name, row[1]);
    save("p.yaml", line);
    expect(option->name, base, "%s from p.yaml:2", row[2]);
    setenv(variable.text, row[3], 1);
    expect(option->name, base, "%s from %s%s", row[4], list ? "p.yaml:2, " : "", variable.text);
    cleanup_free char *flags = xasprintf("%s --%s=%s", base, name, row[5]);
    cleanup_free char *weaker = xasprintf("p.yaml:2, %s, ", variable.text);
    expect(option->name, flags, "%s from %s--%s", row[6], list ? weaker : "", name);
    settings_unset_variables();
    cr_expect_null(getenv(variable.text));
}

Test(settings, flag_beats_variable_beats_profile_beats_default_for_every_option)
{
    save("a", ""), save("b", ""), save("c", "");
    for (const struct run_option *option = options; option < options + option_count; option++) {
        if (equal(option->name, "profile"))
            continue;
        cr_assert(layers_of(option), "--%s has no row in this test", option->name);
        check_layers(option, option->name, layers_of(option));
        if (option->alias)
            check_layers(option, option->alias, layers_of(option));
    }
}

Test(settings, the_profile_is_chosen_in_the_same_order)
{
    expect("stall", "", "600 from default");
    save("trainbox.yaml", "profile: notebook");
    expect("stall", "", "null from built-in notebook:");
    setenv("TRAINBOX_PROFILE", "pytorch", 1);
    expect("profile", "", "'built-in pytorch' from TRAINBOX_PROFILE");
    expect("stall", "", "600 from default");
    expect("profile", "--profile none", "null from --profile");
}

Test(settings, the_defaults_in_the_help_are_the_real_ones)
{
    for (const struct run_option *option = options; option < options + option_count; option++) {
        if (!option->default_value)
            continue;
        cleanup_free char *flag = xasprintf("--%s=%s", option->name, option->default_value);
        expect(option->name, flag, "%s from --", layers_of(option)[0]);
    }
}

Test(settings, flags)
{
    static const char *const cases[][3] = {
        {"memory", "-m 1k", "1024 from -m"},
        {"memory", "-m1k", "1024"},
        {"memory", "-m=1k", "1024"},
        {"memory", "-qm1k", "1024"},
        {"memory", "-m 2k --memory 1k", "1024"},
        {"command", "-q python -m x --shm 1", "['python','-m','x','--shm','1']"},
        {"command", "-- -q --", "['-q','--']"},
        {"env", "-e HOME -e UNSET -e E=", "{'HOME':'@','E':''}"},
        {"swap", "-m 1m", "0 from default"},
        {"swap", "-m 1m --memory-swap 3m", "2097152 from --memory-swap"},
        {"swap", "-m 1m --memory-swap 0", "0"},
        {"swap", "--memory-swap -1", "'unlimited'"},
        {"cap-add", "--cap-add KILL --cap-drop KILL,ALL", "['KILL']"},
        {"cap-drop", "--cap-drop KILL --cap-add ALL", "['KILL']"},
        {"workdir", "--tmpfs /only/inside -w /only/inside", "'/only/inside'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], cases[i][1], "%s", cases[i][2]);
}

Test(settings, bad_flags_are_refused_with_the_way_out)
{
    static const char *const cases[][2] = {
        {"--memroy 1g", "did you mean '--memory'?"},
        {"--mem 1g", "did you mean '--memory'?"},
        {"--shm_size=1g", "did you mean '--shm-size'?"},
        {"-verbose", "did you mean '--verbose'?"},
        {"--lr 0.1", "own flags go after its command"},
        {"--json", "unknown flag"},
        {"--runtime nvidia", "choose some with --gpus"},
        {"--gpus 0", "--gpus none for no GPU, or --gpus device=0"},
        {"--gpus device=", "neither a GPU's number nor its UUID"},
        {"--gpus 0,x", "'x' is neither"},
        {"--gpus two", "is not all, none, a number"},
        {"--gpus 1-3", "is not all, none, a number"},
        {"--gpus 1.5", "is not all, none, a number"},
        {"-it", "terminal"},
        {"--rm", "leave it out"},
        {"--shm", "--shm needs a value"},
        {"--name --shm 1g", "--name needs a value"},
        {"--name=", "needs a value"},
        {"--shm 15", "--shm: 15 without a unit means bytes; did you mean '15g'?"},
        {"--shm 0", "cannot be 0"},
        {"--shm atuo", "did you mean 'auto'?"},
        {"--pid privat", "did you mean 'private'?"},
        {"--network bridge", "use host or none"},
        {"--strict=maybe", "use true or false"},
        {"--stop-signal SIGTREM", "did you mean 'TERM'?"},
        {"--checkpoint-signal KILL", "no job can catch"},
        {"--cap-add SYS_ADMN", "did you mean 'SYS_ADMIN'?"},
        {"--timeout 5mn", "did you mean 'm'?"},
        {"--cpus nan", "not a number"},
        {"--cpus 0.001", "0.01"},
        {"--pids-limit 4194305", "whole number"},
        {"--cpuset-cpus 3-1", "list of CPUs"},
        {"--cpuset-cpus 0,", "list of CPUs"},
        {"--restart always", "on-failure:3"},
        {"--ulimit nofiles=1", "did you mean 'nofile'?"},
        {"--ulimit nofile=2:1", "above the hard"},
        {"--ulimit nofile", "NAME=SOFT"},
        {"--ulimit nofile=4k", "whole number"},
        {"--ulimit stack=8192", "did you mean '8192k'?"},
        {"--shm 15g --tmpfs /dev/shm", "would cover"},
        {"--shm 15g -v /tmp:/dev/shm/", "would cover"},
        {"--report -", "/dev/stdout"},
        {"--memory-swap 1g", "needs --memory"},
        {"-m 2g --memory-swap 1g", "cannot be below"},
        {"-m 1g --swap 1g --memory-swap 2g", "given twice"},
        {"--name a/b", "no '/'"},
        {"--name a\x1b", "printable"},
        {"--name ..", "neither"},
        {"--name a%", "placeholder"},
        {"--name a%n", "placeholder"},
        {"--report=", "--no-report cancels"},
        {"--report %d.json", "'%d' is not a placeholder"},
        {"-w missing", "No such file"},
        {"-w /dev/null", "Not a directory"},
        {"-v missing:/x", "No such file"},
        {"-v /tmp", "SRC:DST"},
        {"-v /tmp:ro", "SRC:DST"},
        {"-v /tmp:x", "must start with"},
        {"-v /tmp:/", "neither be /"},
        {"-v /tmp:/x:z", "use ro or rw"},
        {"--tmpfs /x:noexec", "unknown option"},
        {"-e =x", "NAME=VALUE"},
        {"-u :a", "USER:GROUP"},
        {"--seccomp of", "'default', 'off'"},
        {"--env-file /dev/zero", "limit of 1 MiB"},
        {"--profile /dev/zero", "limit of 64 KiB"},
        {"--profile pytroch", "did you mean 'pytorch'?"},
        {"--profile x.yaml", "x.yaml: cannot read it: No such file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *result = setting("shm", cases[i][0]);
        cr_expect(strstr(result, cases[i][1]), "%s: %s", cases[i][0], result);
    }
}

Test(settings, a_stronger_source_wins_across_related_options)
{
    save("p.yaml",
         "memory-swap: 9m\nmemory: 1m\nquiet: yes\ncap-add: KILL\nenv: [A=profile]\nworkdir: missing");
    save("a.env", "A=file");
    setenv("TRAINBOX_PROFILE", "p.yaml", 1);
    setenv("TRAINBOX_WORKDIR", "/", 1);
    setenv("TRAINBOX_MEMORY", "", 1);
    expect("swap", "", "8388608 from p.yaml:1");
    expect("swap", "-m 8m", "1048576");
    expect("swap", "-m 1g --swap 1k", "1024 from --swap");
    expect("quiet", "--verbose", "false");
    expect("cap-add", "--cap-drop ALL", "[]");
    expect("env", "--env-file a.env", "{'A':'file'}");
    expect("env", "-e A=flag --env-file a.env", "{'A':'flag'}");
    setenv("TRAINBOX_SHM", "1k", 1);
    setenv("TRAINBOX_SHM_SIZE", "2k", 1);
    expect("shm", "", "1024 from TRAINBOX_SHM");
    setenv("TRAINBOX_ENV", "A=1,2\n\nB=3\n", 1);
    expect("env", "", "{'A':'1,2','B':'3'}");
}

static const char *refusal_of_many(const char *before, int count, const char *after, bool as_env_file)
{
    CLEANUP(text_free) struct text many = {0};
    for (int i = 0; i < count; i++)
        text_printf(&many, "%s%d%s", before, i, after);
    save(".env", many.data);
    return setting("shm", as_env_file ? "--env-file .env" : many.data);
}

Test(settings, each_list_has_its_limit)
{
    cr_expect(strstr(refusal_of_many("--restart ", 10001, " ", false), "at most 10000 values"));
    cr_expect(strstr(refusal_of_many("--tmpfs /", 1025, " ", false), "at most 1024 volumes"));
    cr_expect(strstr(refusal_of_many("A", 10001, "=\n", true), ".env:10001: at most 10000 variables"));
    cr_expect(strstr(refusal_of_many("A=", 30000, "", true), "128 KiB"));
    cr_expect_str_eq(refusal_of_many("A", 10000, "=\n", true), "'auto' from default");
}

Test(settings, a_percent_sign_in_the_folder_is_no_placeholder)
{
    cr_assert(mkdir("50%r", 0700) == 0 && chdir("50%r") == 0);
    expect("report", "--report %r.json", "'@/50%%%%r/%%r.json'");
}

/* Saves ASCII `text` in the encoding and line ends numbered `way`. Returns false past the last one. */
static bool save_as(const char *path, const char *text, size_t way)
{
    static const struct {
        const char *mark, *line_end;
        bool zero_before, zero_after;
    } ways[] = {
        {"", "\n", false, false},
        {"", "\r\n", false, false},
        {"", "\r", false, false},
        {"\xef\xbb\xbf", "\r\n", false, false},
        {"\xff\xfe", "\r\n", false, true},
        {"\xfe\xff", "\n", true, false},
        {"", "\n", false, true},
        {"# gr\xf6\xdf"
         "e\n",
         " \n\t\n\n\t# why\n", false, false},
    };
    if (way == COUNT_OF(ways))
        return false;
    CLEANUP(text_free) struct text bytes = {0};
    text_printf(&bytes, "%s", ways[way].mark);
    for (; *text; text++)
        for (const char *at = *text == '\n' ? ways[way].line_end : (char[]){*text, 0}; *at; at++) {
            text_append(&bytes, "", ways[way].zero_before);
            text_append(&bytes, at, 1);
            text_append(&bytes, "", ways[way].zero_after);
        }
    save_bytes(path, text_string(&bytes), bytes.length);
    return true;
}

Test(settings, a_profile_reads_the_same_however_it_was_saved)
{
    static const char profile[] =
        "---\nSHM_Size: 15 GB # why\nVersion: 1\nmemory:\nenv:\n  A: 010\n  B: no\nRead_Only: On";
    for (size_t way = 0; save_as("trainbox.yml", profile, way); way++) {
        expect("shm", "", "16106127360 from trainbox.yml:");
        expect("env", "", "{'A':'010','B':'no'}");
        expect("read-only", "", "true");
    }
    save("trainbox.yml", "env:\n\u00a0\u00a0X:\u00a0x\u00a0y");
    expect("env", "", "{'X':'x\u00a0y'}");
    for (size_t way = 0; save_as("trainbox.yml", "", way); way++)
        expect("profile", "", "'trainbox.yml'");
}

Test(settings, an_env_file_reads_the_same_however_it_was_saved)
{
    static const char file[] =
        "# why\nexport A=1 # why\n  B = \"x \\\" #y\"\nC='$z\\'\nD=a#b\nE=\nHOME\nUNSET\nexport=2";
    for (size_t way = 0; save_as(".env", file, way); way++)
        expect("env", "--env-file .env",
               "{'A':'1','B':'x \\' #y','C':'$z\\\\','D':'a#b','E':'','HOME':'@','export':'2'}");
    static const char beyond_ascii[] = "\xff\xfe"
                                       "A\0=\0\xe9\0\x3d\xd8\x00\xde";
    save_bytes(".env", beyond_ascii, sizeof beyond_ascii - 1);
    expect("env", "--env-file .env", "{'A':'\xc3\xa9\xf0\x9f\x98\x80'}");
    save(".env", "A='one\r\ntwo'\r\nCOLOR=#fff\r\nB= # why");
    expect("env", "--env-file .env", "{'A':'one\\ntwo','COLOR':'#fff','B':''}");
}

Test(settings, a_bad_env_file_is_refused_by_its_line_without_showing_it)
{
    static const char *const cases[][2] = {
        {"A=1\nB: secret", ".env:2: expected NAME=VALUE"},
        {"\n\nA='secret\nB=2", ".env:3: the ' that starts"},
        {"A=\"x\"secret", ".env:1: text follows"},
        {"\xff\xfe"
         "odd",
         ".env: it is not text"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save(".env", cases[i][0]);
        expect("env", "--env-file .env", "--env-file: %s", cases[i][1]);
        cr_expect_null(strstr(setting("env", "--env-file .env"), "secret"));
    }
}

Test(settings, a_bad_profile_is_refused_by_its_line)
{
    static const char *const cases[][2] = {
        {"\nmemroy: 1g", "2: unknown key 'memroy'; did you mean 'memory'?"},
        {"comand: x", "1: unknown key 'comand'; did you mean 'command'?"},
        {"environment: {}", "1: unknown key 'environment'; did you mean 'env'?"},
        {"shm: 1g\nshm_size: 2g", "2: 'shm_size' is already set on line 1"},
        {"env:\n  A: 1\n  A: 2", "3: env: 'A' is already set on line 2"},
        {"env:\n\tA: 1", "2: this line is indented with a tab"},
        {"shm: 1g\n\tmemory: 1g", "2: this line is indented with a tab"},
        {"shm: [1g]", "1: shm: expected one value, not a list"},
        {"volume:\n  - a: b", "2: volume: expected one value, not a map"},
        {"\n\nshm: 15", "3: shm: 15 without a unit"},
        {"shm:15g", "1: expected lines such as"},
        {"shm: 1g\nmemory:2g\ncpus: 1", "2: not valid YAML"},
        {"shm: 1g\nname: 'a\ncpus: 1", "2: not valid YAML"},
        {"shm: 1g\nname: \x01\n\n", "2: not valid YAML"},
        {"shm: *nothing", "1: not valid YAML"},
        {"name: caf\xe9", "1: name: this is not UTF-8"},
        {"name: \"a\\0b\"", "1: name: this is not UTF-8"},
        {"version: 2", "1: version: this trainbox reads version 1"},
        {"shm: 1g\n---\nshm: 2g", "3: a profile is one YAML document"},
        {"env: [[[[[[[[[[", "1: nested deeper than the limit of 8"},
        {"env: &a [*a]", "1: env: expected one value"},
        {"a: &a [x,x,x,x,x,x,x,x,x]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\nc: &c "
         "[*b,*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\n"
         "d: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]",
         "4: more than the limit of 32 aliases"},
        {"extends: ./trainbox.yaml", "1: extends: ./trainbox.yaml: it extends itself"},
        {"extends: [notebook,notebook,notebook,notebook,notebook,notebook,notebook,notebook,\n"
         "  notebook,notebook,notebook,notebook,notebook,notebook,notebook,notebook]",
         "2: extends: more than the limit of 16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save("trainbox.yaml", cases[i][0]);
        expect("shm", "", "trainbox.yaml:%s", cases[i][1]);
    }
}

Test(settings, each_file_in_a_chain_has_its_own_folder)
{
    cr_assert(mkdir("base", 0700) == 0 && mkdir("sub", 0700) == 0);
    save("base/a.yaml",
         "shm: 1k\nmemory: &size 1k\nswap: *size\nheartbeat: beat\ncommand: ./a\nulimit: {core: 0}");
    save("trainbox.yaml", "extends: [base/a.yaml, distributed]\nmemory: 2k\nreport: r.json");
    cr_assert(chdir("sub") == 0);
    expect("shm", "", "1024 from ../base/a.yaml:1");
    expect("swap", "", "1024");
    expect("ulimit", "", "{'core':{'soft':0,'hard':0}}");
    expect("memory", "", "2048 from ../trainbox.yaml:2");
    expect("thp", "", "'on' from built-in pytorch:");
    expect("heartbeat", "", "'@/base/beat'");
    expect("report", "", "'@/r.json'");
    expect("workdir", "", "'@/base' from ../base/a.yaml:5");
    expect("workdir", "-w .", "'@/sub'");
    expect("workdir", "python x.py", "null");
    save("../base/a.yaml", "extends: ../trainbox.yaml");
    expect("shm", "", "../base/a.yaml:1: extends: ../base/../trainbox.yaml: it extends itself");
}

Test(settings, a_command_gets_a_shell_only_if_it_needs_one)
{
    static const char *const cases[][2] = {
        {"command: python  train.py --lr=0.1", "['python','train.py','--lr=0.1']"},
        {"command: >\n  python\n  train.py\n", "['python','train.py']"},
        {"command: [echo, '', $x, 010]", "['echo','','$x','010']"},
        {"command: a | b", "['/bin/sh','-c','a | b']"},
        {"command: A=1 b", "['/bin/sh'"},
        {"command: exit 3", "['/bin/sh'"},
        {"command: |\n  a\n  b\n", "['/bin/sh'"},
        {"command:", "[] from default"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save("trainbox.yaml", cases[i][0]);
        expect("command", "", "%s", cases[i][1]);
    }
}

Test(settings, flags_after_the_dashes_are_added_to_the_profiles_command)
{
    static const char *const cases[][2] = {
        {"command: python train.py", "['python','train.py','--lr','0.1']"},
        {"command: A=1 b >log 2>&1", "['/bin/sh','-c','A=1 b >log 2>&1 \\'$@\\'','/bin/sh','--lr','0.1']"},
        {"command: a \"$@\" | b", "['/bin/sh','-c','a \\'$@\\' | b','/bin/sh','--lr','0.1']"},
        {"command: a && b", "trainbox.yaml:1: this line may run several programs"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save("trainbox.yaml", cases[i][0]);
        expect("command", "-- --lr 0.1", "%s", cases[i][1]);
        expect("command", "-- ls -l", "['ls','-l']");
    }
}

Test(settings, a_flag_cancels_what_a_profile_or_a_variable_sets)
{
    static const char *const names[] = {"report", "heartbeat", "name", "user", "log"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        cleanup_free char *line = xasprintf("%s: x", names[i]);
        cleanup_free char *flag = xasprintf("--no-%s", names[i]);
        save("trainbox.yaml", line);
        expect(names[i], "", "'");
        expect(names[i], flag, "null from %s", flag);
        setenv(option_variable(names[i]).text, "y", 1);
        expect(names[i], flag, "null from %s", flag);
    }
    expect("name", "--no-name --name z", "'z'");
}

Test(settings, a_profile_takes_merge_keys_and_a_list_of_cpus)
{
    save("trainbox.yaml", "x-small: &small {shm_size: 1k, stall: 5}\n"
                          "x-slow: &slow {stall: 7, timeout: 12:00:00, <<: *slow}\n"
                          "x-env: &env {A: 1, B: 2}\n"
                          "<<: [*small, *slow]\n"
                          "shm: 2k\n"
                          "env: {<<: *env, B: 3}\n"
                          "cpuset-cpus: [0, 2-3]\n");
    expect("shm", "", "2048 from trainbox.yaml:5");
    expect("stall", "", "5 from trainbox.yaml:1");
    expect("timeout", "", "43200 from trainbox.yaml:2");
    expect("env", "", "{'B':'3','A':'1'}");
    expect("cpuset-cpus", "", "'0,2-3'");
    save("trainbox.yaml", "\n<<: defaults");
    expect("shm", "", "trainbox.yaml:2: '<<' takes a map");
}

Test(settings, the_search_ends_at_the_repository_or_the_home_folder)
{
    cr_assert(mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0 && chdir("a/b") == 0);
    save("../../trainbox.yaml", "");
    expect("profile", "", "'../../trainbox.yaml'");
    setenv("HOME", "..", 1);
    expect("profile", "", "null");
    unsetenv("HOME");
    expect("profile", "", "'../../trainbox.yaml'");
    expect("profile", "--profile pytorch", "'built-in pytorch'");
    save("../.git", "");
    expect("profile", "", "null");
    save("../trainbox.yml", "");
    expect("profile", "", "'../trainbox.yml'");
    save("../trainbox.yaml", "");
    expect("profile", "", "there is both");
    cr_assert(rmdir("../b") == 0);
    expect("profile", "", "null");
    expect("report", "--report r.json", "--report: cannot find the working folder");
}

Test(settings, a_user_has_profiles_of_their_own)
{
    cr_assert(mkdir(".config", 0700) == 0 && mkdir(".config/trainbox", 0700) == 0);
    save(".config/trainbox/pytorch.yml", "extends: pytorch\nshm: 1k\ncommand: jupyter lab");
    expect("shm", "--profile pytorch", "1024");
    expect("thp", "--profile pytorch", "'on' from built-in pytorch:");
    expect("workdir", "--profile pytorch", "null");
    expect("shm", "--profile distributed", "'auto'");
    setenv("XDG_CONFIG_HOME", folder, 1);
    expect("shm", "--profile pytorch", "'auto'");
    cr_assert(rename(".config/trainbox", "trainbox") == 0);
    expect("shm", "--profile pytorch", "1024");
}

Test(settings, a_found_profile_cannot_set_an_option_whose_row_does_not_allow_it)
{
    const struct run_option silent = {
        .name = "silent", CUSTOM_FIELD(env), .read = read_env, .repeatable = true};
    for (int found = 0; found <= 1; found++) {
        CLEANUP(request_free) struct request request = {.profile = "p.yaml"};
        CLEANUP(settings_free) struct settings settings = {0};
        struct error err;
        request_add(&request, (struct assignment){&silent, "A=1", "p.yaml:1", {.layer = 1, .found = found}});
        cr_assert_eq(request_resolve(&request, sixteen_gib, &settings, &err), !found);
        cr_expect_eq(settings.env.count, found ? 0 : 1);
        if (found)
            cr_expect_str_eq(err.message, "p.yaml:1: silent: a profile that was found, not named, cannot set "
                                          "this option; if you trust it, name it with --profile p.yaml");
    }
}

Test(settings, a_found_profile_cannot_loosen_the_box_but_a_named_one_can)
{
    static const char *const cases[][3] = {
        {"cap-add: SYS_ADMIN", "", "add capabilities"},
        {"extends: loose.yaml", "", "add capabilities"},
        {"seccomp: off", "", "loosen"},
        {"seccomp: loose.yaml", "", "loosen"},
        {"pid: host", "--read-only", "share"},
        {"shm: host", "--read-only", "/dev/shm"},
        {"volume: /:/host", "--read-only", "open a path"},
        {"volume: link:/x", "--read-only", "open a path"},
        {"volume: /etc:/x:ro", "-u 1", "open a path"},
        {"report: link/passwd", "--read-only", "open a path"},
        {"report: dangling", "-u 1", "open a path"},
        {"log: link/new/folder/x", "-u 1", "open a path"},
        {"log: dangling/x", "-u 1", "open a path"},
        {"log: new/../link/x", "-u 1", "open a path"},
        {"log: new/folder/x", "-u 1", NULL},
        {"report: '%r'", "-u 1", "placeholder"},
        {"report: r-%j.json", "--read-only", "placeholder"},
        {"report: r-%j.json", "", NULL},
        {"ulimit: rtprio=99", "", "higher priority"},
        {"ulimit: NICE=0:40", "-u 1", "higher priority"},
        {"ulimit: core=0,locks=101", "-u 1", "hard limit"},
        {"ulimit: locks=unlimited", "--read-only", "hard limit"},
        {"ulimit: locks=unlimited", "", NULL},
        {"ulimit: [locks=100, rtprio=0]", "-u 1", NULL},
        {"ulimit: locks=50", "-u 1 --ulimit locks=200", NULL},
        {"volume: [.:/a, /etc:/b:ro]\nreport: r.json", "--read-only", NULL},
        {"volume: /:/host\npid: host\nseccomp: default\ncap-drop: ALL\nread-only: true", "", NULL},
    };
    cr_assert(setrlimit(RLIMIT_LOCKS, &(struct rlimit){10, 100}) == 0 &&
              setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0}) == 0 &&
              setrlimit(RLIMIT_NICE, &(struct rlimit){0}) == 0);
    save("loose.yaml", "cap-add: ALL");
    cr_assert(symlink("/etc", "link") == 0 && symlink("/etc/missing", "dangling") == 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save("trainbox.yaml", cases[i][0]);
        const char *result = setting("shm", cases[i][1]);
        const bool refused = strstr(result, "name it with --profile trainbox.yaml");
        cr_expect(cases[i][2] ? refused && strstr(result, cases[i][2]) : equal(result, "'auto' from default"),
                  "%s: %s", cases[i][0], result);
        cleanup_free char *named = xasprintf("--profile trainbox.yaml %s", cases[i][1]);
        expect("stall", named, "600");
    }
}
