/* The examples of the README and the manual, taken from the pages and run. A block marked `sh` is run, one
 * marked `yaml` or `dotenv` is loaded. One marked `shell` installs something, which install.c and
 * containers.c cover. */
#include "support/shell.h"

#include <glob.h>
#include <stdlib.h>

/* The launchers are stood in for, so that what trainbox is given is all that is tried. clusters.c has the
 * real ones. */
static void make_project(void)
{
    write_file("train.py", "open('trained', 'w')\n");
    write_file("launch", "#!/bin/sh\n"
                         "until [ \"$1\" = trainbox ] || [ \"$1\" = train.py ]; do shift; done\n"
                         "[ \"$1\" = trainbox ] || set python \"$@\"\n"
                         "exec \"$@\"\n");
    assert_status(
        sh("mkdir -p bin data reports runs/exp1 && chmod +x launch && ln -s /usr/bin/python3 bin/python && "
           "for name in srun mpirun torchrun; do ln -s ../launch bin/$name; done"),
        0);
}

/* Saves each block of that kind as `file`, and runs `command`. Returns how many there were. */
static unsigned try_blocks(const char *kind, const char *file, const char *command)
{
    glob_t pages;
    cr_assert_eq(glob(textf("%s/{README,docs/*}.md", getenv("CHECKOUT")), GLOB_BRACE, NULL, &pages), 0);
    const char *fence = textf("\n```%s\n", kind);
    unsigned count = 0;
    for (size_t i = 0; i < pages.gl_pathc; i++) {
        for (const char *block = file_text(pages.gl_pathv[i]); (block = strstr(block, fence)); count++) {
            block += strlen(fence);
            const char *end = strstr(block, "```");
            cr_assert(end, "%s: a block has no end", pages.gl_pathv[i]);
            write_file(file, textf("%.*s", (int)(end - block), block));
            const struct outcome run =
                sh("rm -f trained; PATH=$PWD/bin:$PATH; %s && test -e trained", command);
            cr_expect_eq(run.status, 0, "%s:\n%s%s", pages.gl_pathv[i], file_text(file), run.err);
        }
    }
    globfree(&pages);
    return count;
}

Test(examples, commands_run)
{
    need_root();
    make_project();
    cr_assert_geq(try_blocks("sh", "example", "bash -e example"), 7);
}

Test(examples, profiles_and_env_files_load)
{
    need_root();
    make_project();
    cr_assert_geq(try_blocks("dotenv", "vars", "trainbox run --env-file vars python train.py"), 1);
    cr_assert_geq(try_blocks("yaml", "trainbox.yaml", "trainbox run"), 1);
}

Test(examples, links_lead_somewhere_and_the_readme_lists_every_page)
{
    write_file(
        "links",
        "cd \"$CHECKOUT\"\n"
        "for page in README.md docs/*.md; do\n"
        "  grep -oP '\\]\\(\\K[^):#]+(?=[)#])' $page | while read -r link; do\n"
        "    test -e $(dirname $page)/$link || echo \"$page: $link\"; done\n"
        "  test $page = README.md || grep -qF \"| [${page#docs/}]\" README.md || echo \"unlisted: $page\"\n"
        "done\n");
    assert_prints(sh("bash links"), "");
}

Test(examples, the_demo_fails_and_then_trains)
{
    need_root();
    const struct outcome demo = sh("$CHECKOUT/tools/demo $STAGE/bin/trainbox");
    assert_status(demo, 0);
    assert_contains(demo.out, " 64M ");
    assert_contains(demo.out, "trained on 6 batches");
}
