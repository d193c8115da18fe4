/* What is made from the option table: the help, the man page, the completions and docs/options.md. */
#include "support/shell.h"

#define ALL_FLAGS "trainbox config --json | jq -r 'keys[] | select(. != \"command\") | \"--\" + .'"
#define ALL_COMMANDS "trainbox --help | sed -n '/^Commands:/,/^$/s/^  \\([a-z]*\\) .*/\\1/p'"

Test(manual, the_pages_of_options_and_errors_have_the_current_tables)
{
    assert_status(
        sh("for page in options errors; do "
           "sed -n '/^<!-- make .*-table/,/^<!-- end/{/^<!--/!p}' $CHECKOUT/docs/$page.md | "
           "diff - $MANUAL/generated/$page.markdown || { echo run make $page-table; exit 1; }; done"),
        0);
}

Test(manual, the_help_and_the_man_page_have_every_flag, HEAVY)
{
    need("command -v man", "man is not installed");
    const struct outcome page = sh("MANWIDTH=80 man --warnings -l $MANUAL/man/trainbox.1 | tee page");
    assert_text(page.err, "");
    assert_lacks(page.out, "@");
    assert_status(sh("trainbox run --memory 1g --help >help && [ $(wc -L <help) -le 80 ]"), 0);
    assert_contains(sh(ALL_FLAGS).out, "--shm\n");
    assert_text(
        sh("for flag in $(" ALL_FLAGS "); do grep -LE \"^ +(-., )?$flag( |,|$)\" help page; done").out, "");
}

Test(manual, the_man_page_and_the_completions_have_every_command)
{
    assert_contains(sh(ALL_COMMANDS).out, "config\n");
    assert_text(sh("cd \"$MANUAL\" && test -d man || echo no manual; for name in $(" ALL_COMMANDS "); do "
                   "grep -LE \"^.B $name$|_words (.* )?$name .*--version|'$name:|-a $name \" man/* "
                   "completions/*/*; done")
                    .out,
                "");
}

static void check_completion(const char *shell)
{
    static const char *const cases[][2] = {
        {"doc", "doctor"},
        {"run --checkp", "run --checkpoint-signal"},
        {"run -q --on-stall k", "run -q --on-stall kill"},
        {"run -m 2g --pid=pr", "run -m 2g --pid=private"},
        {"run --stop-signal WIN", "run --stop-signal WINCH"},
        {"run --cap-add SYS_ADM", "run --cap-add SYS_ADMIN"},
        {"run --ulimit nof", "run --ulimit nofile="},
        {"run --profile untr", "run --profile untrusted"},
        {"run --profile my-o", "run --profile my-own"},
        {"run --env-file secr", "run --env-file secrets.env"},
        {"run -w chec", "run -w checkpoints"},
        {"run -u nobo", "run -u nobody"},
        {"run -e CHECKO", "run -e CHECKOUT"},
        {"run --shm 1g press-ta", "run --shm 1g press-tab"},
        {"run -- as-level trai", "run -- as-level train.py"},
        {"run as-level --checkp", "run as-level --checkp\n"},
        {"config --js", "config --json"},
        {"init -e 1 press-ta", "init -e 1 press-tab"},
        {"ps --js", "ps --json"},
        {"report --ht", "report --html"},
        {"report past-r", "report past-run"},
        {"logs past-r", "logs past-run"},
        {"logs --fol", "logs --follow"},
        {"stop --tim", "stop --timeout"},
        {"run --no-rep", "run --no-report"},
    };
    need(textf("command -v %s", shell), "this shell is not installed");
    assert_status(sh("mkdir -p checkpoints .config/trainbox && touch secrets.env train.py "
                     ".config/trainbox/my-own.yaml"),
                  0);
    assert_status(sh("trainbox run --name past-run true"), 0);
    await_no_survivors();
    const char *lines = "";
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        lines = textf("%s 'trainbox %s'", lines, cases[i][0]);
    const struct outcome typed = sh("press-tab %s %s", shell, lines);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_contains(typed.out, textf("trainbox %s", cases[i][1]));
}

Test(manual, bash_completes)
{
    check_completion("bash");
}

Test(manual, zsh_completes, HEAVY)
{
    check_completion("zsh");
}

Test(manual, fish_completes, HEAVY)
{
    check_completion("fish");
}
