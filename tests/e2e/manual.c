/* The help, the man page, the completions, the generated tables and the tour. examples.c has the manual's
 * other examples. */
#include "support/shell.h"

#include <ctype.h>
#include <stdlib.h>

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

Test(manual, the_man_page_has_every_command_with_its_flags)
{
    assert_contains(sh(ALL_COMMANDS).out, "config\n");
    assert_prints(
        sh("sed 's/\\\\f.//g; s/\\\\-/-/g' $MANUAL/man/trainbox.1 >page; for name in $(" ALL_COMMANDS "); do "
           "grep -qx \".B $name\" page || echo $name; "
           "for word in $name $(trainbox $name --help | head -1 | grep -oE -- '--?[a-z]+'); do "
           "grep \"^trainbox $name \" page | grep -qw -- $word || echo $name $word; done; done"),
        "");
}

/* Each line of a session that does not depend on the machine: an exit status, a verdict up to its time, and a
 * sweep's count. */
static void check_shown_line(const char *line, struct outcome run)
{
    const char *output = textf("\n%s\n%s", run.out, run.err), *time = strstr(line, " after ");
    if (strstr(line, "trainbox: ") == line && time)
        assert_contains(output, textf("\n%.*s after ", (int)(time - line), line));
    else if (isdigit((unsigned char)line[0]))
        assert_contains(output, textf("\n%s\n", line));
}

Test(manual, an_ordinary_user_takes_the_tour)
{
    isolate();
    assert_status(sh("mkdir bin && ln -s /usr/bin/python3 bin/python && install -m 644 "
                     "$CHECKOUT/docs/examples/train.py ."),
                  0);
    char *sessions = strdup(sh("sed -n '/^```console/,/^```$/p' $CHECKOUT/docs/tour.md").out);
    struct outcome run = {.out = "", .err = ""};
    for (char *rest = sessions, *line; (line = strsep(&rest, "\n"));) {
        if (line[0] != '$') {
            check_shown_line(line, run);
            continue;
        }
        write_file("command", line + 1);
        run = sh("PATH=$PWD/bin:$PATH; umask 022; as-level user bash command");
        cr_assert_eq(run.status, 0, "%s\n%s", line, run.err);
    }
    free(sessions);
    assert_contains(run.out, "--lr 10 ");
}

Test(manual, links_to_headings_lead_somewhere)
{
    write_file(
        "anchors",
        "cd \"$CHECKOUT\"\n"
        "grep -oP '\\]\\(\\K[^):]*#[^)]+' README.md docs/*.md | while IFS=':#' read -r page file anchor; do\n"
        "  sed -n 's/^##* //p' $(dirname $page)/${file:-${page##*/}} | tr 'A-Z ' a-z- | tr -cd 'a-z0-9_\\n-' "
        "|\n"
        "    grep -qxF -- $anchor && echo found || echo \"$page: $file#$anchor\"\n"
        "done | sort -u\n");
    assert_prints(sh("bash anchors"), "found\n");
}

/* What the help promises, a line each: every command, its long flags, and a live run's name where its usage
 * has a NAME. The flags of `run` come from the option table. */
static void check_all_of_the_help_completes(const char *shell)
{
    struct child live = start("exec trainbox run --name live-%s -- sh -c 'echo ready; cat'", shell);
    await_output(&live, "ready");
    assert_status(sh("for name in $(" ALL_COMMANDS "); do echo trainbox $name; [ $name != run ] || continue; "
                     "trainbox $name --help | sed -nE \"1s/.*NAME.*/trainbox $name live-%s/p; "
                     "s/^ +(-., )?(--[a-z-]+).*/trainbox $name \\2/p\"; done >promised",
                     shell),
                  0);
    assert_contains(file_text("promised"), textf("trainbox stop live-%s\ntrainbox stop --timeout\n", shell));
    /* After a word that it knows, a Tab adds a space. */
    assert_prints(sh("mapfile -t typed < <(sed 's/$/\\tqqqq/' promised); press-tab %s \"${typed[@]}\" | sed "
                     "'s/ qqqq$//'",
                     shell),
                  file_text("promised"));
    assert_status(finish(&live), 0);
}

static void check_completion(const char *shell)
{
    static const char *const cases[][2] = {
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
        {"init -e 1 press-ta", "init -e 1 press-tab"},
        {"report past-r", "report past-run"},
        {"logs past-r", "logs past-run"},
        {"top --folded secr", "top --folded secrets.env"},
        {"run --no-rep", "run --no-report"},
    };
    need(textf("command -v %s", shell), "this shell is not installed");
    check_all_of_the_help_completes(shell);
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
