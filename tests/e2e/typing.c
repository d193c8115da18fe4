/* What people type from the habits of shells, Docker and Slurm: it works, or they are told what to type. */
#include "support/shell.h"

Test(typing, an_unknown_command_gets_one_of_like_meaning_and_a_harmless_one_never_gets_stop)
{
    static const char *const rows[][2] = {
        {"kill", "'stop'"},          {"sotp", "'stop'"},          {"list", "'ps'"},
        {"stats", "'ps'"},           {"attach", "'logs -f'"},     {"log", "'logs'"},
        {"history", "'ps -a'"},      {"step", "is started with"}, {"stat", "is started with"},
        {"shop", "is started with"}, {"show", "'report'"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        assert_refused_with(sh("trainbox %s", rows[i][0]), rows[i][1]);
}

Test(typing, flags_reach_the_profiles_command_whole)
{
    write_file("trainbox.yaml", "command: printf '[%s]' --epochs 3\n");
    assert_prints(sh("chmod 644 trainbox.yaml; trainbox run -- --note 'a  b; $c'"),
                  "[--epochs][3][--note][a  b; $c]");
    const struct outcome alone = sh("trainbox run --profile none -- --lr 0.1");
    assert_status(alone, 127);
    assert_contains(alone.err, "the profile's `command`, and there is none");
}

Test(typing, a_command_that_is_not_found_gets_the_hint_that_fits)
{
    const struct outcome variable = sh("trainbox run -- CUDA_VISIBLE_DEVICES=0 python x.py");
    assert_status(variable, 127);
    assert_contains(variable.err, "-e CUDA_VISIBLE_DEVICES=");
    assert_contains(sh("SUDO_USER=ada trainbox run pyhton").err, "sudo changes PATH");
    assert_contains(sh("env -u SUDO_USER trainbox run pyhton").err, "it is not on PATH\n");
}

Test(typing, what_bash_exports_comes_back_the_same)
{
    write_file("values",
               "export A='two words' B='$HOME `x` \"q\" \\' C=$'tab\\there\\n\\e[1m' D=caf$'\\xe9' E=\n"
               "declare -ix F=7; declare -rx G=\"it's\"\n");
    const char *show = "printenv A B C D E F G";
    const struct outcome boxed =
        sh("env -i bash -c '. ./values; export -p' >saved; trainbox run --env-file saved %s", show);
    assert_prints(boxed, sh(". ./values; %s", show).out);
    assert_text(boxed.err, "");
}

Test(typing, a_value_that_a_shell_would_change_stays_and_gets_a_warning)
{
    static const struct {
        const char *flag, *line, *value, *warning;
    } rows[] = {
        {"--env-file", "export A=1 B=2", "1 B=2", "f:2: A takes the rest of the line"},
        {"--env-file", "A=/opt/bin:$PATH", "/opt/bin:$PATH", "f:2: A is taken as it is written"},
        {"--env-file", "A=\"${HOME}/hf\"", "${HOME}/hf", "f:2: A is taken as it is written"},
        {"--env-file", "A=/bin:~/bin", "/bin:~/bin", "f:2: A is taken as it is written"},
        {"--env-file", "A=`pwd`", "`pwd`", "f:2: A is taken as it is written"},
        {"--env-file", "A='$PATH B=2'", "$PATH B=2", NULL},
        {"--env-file", "A=\"\\$PATH B=2\"", "$PATH B=2", NULL},
        {"--env-file", "A=--x=1 --y=2 5$ a~/b # B=$C", "--x=1 --y=2 5$ a~/b", NULL},
        {"--profile", "env:\n  A: ${HOME}/hf", "${HOME}/hf",
         "f:3: this entry of env is taken as it is written"},
        {"--profile", "env: {A: ~/hf}", "~/hf", "f:2: this entry of env is taken as it is written"},
        {"--profile", "env: A=1 B=2", "1 B=2", "f:2: this entry of env takes the rest of the line"},
        {"--profile", "env: {A: '${HOME}'}", "${HOME}", NULL},
        {"--profile", "env: {A: 1 B=2}\nheartbeat: ~/beat", "1 B=2", NULL},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        write_file("f", textf("# A comment\n%s\n", rows[i].line));
        const struct outcome run = sh("HOME=$PWD trainbox run --shm host %s ./f printenv A", rows[i].flag);
        assert_prints(run, textf("%s\n", rows[i].value));
        if (rows[i].warning)
            assert_contains(run.err, rows[i].warning);
        else
            assert_text(run.err, "");
    }
}
