/* Profiles and `trainbox config`, as a user meets them. The parsing is in tests/unit/settings.c. */
#include "support/shell.h"

#define SHM_OF(command) command " --json | jq -c .shm"
#define FROM_PROFILE "{\"value\":2147483648,\"from\":\"trainbox.yaml:1\"}\n"
#define FROM_DEFAULT "{\"value\":\"auto\",\"from\":\"default\"}\n"

static void save_profile(const char *text)
{
    write_file("trainbox.yaml", text);
    assert_status(sh("chmod 644 trainbox.yaml"), 0);
}

Test(profiles, config_shows_each_value_and_its_source)
{
    save_profile("shm: 2g\nenv-file: .env\ncommand: [echo, \"a\\e[2J\"]");
    const struct outcome shown = sh("echo TOKEN=secret >.env; chmod 644 .env; TRAINBOX_STALL=90 trainbox "
                                    "config -m 4g -e A=$'\\xff\\n' | tr -s ' '");
    assert_contains(shown.out, "\nshm 2 GiB trainbox.yaml:1\nmemory 4 GiB -m\nswap 0 B default\n");
    assert_contains(shown.out, "\nstall 1m30s TRAINBOX_STALL\n");
    assert_contains(shown.out, "\nenv A=\\xff\\n -e\n");
    assert_contains(shown.out, "\ncommand echo $'a\\x1b[2J' trainbox.yaml:3\n");
    assert_lacks(shown.out, "secret");
    assert_text(sh(SHM_OF("trainbox config -e A=$'\\xff'")).out, FROM_PROFILE);
    assert_text(sh(SHM_OF("trainbox-static config --profile <(echo)")).out, FROM_DEFAULT);
    assert_contains(sh("trainbox config -e A=$'é\\n'").out, textf(" A=é\\n%25s  -e\n", ""));
    assert_contains(sh("trainbox config --help").out, "Examples:");
    assert_status(sh("trainbox config >/dev/full"), 125);
}

Test(profiles, bad_settings_stop_the_run_before_the_job)
{
    const struct outcome mistyped = sh("trainbox run --shm-szie 1g -- touch ran");
    assert_status(mistyped, 125);
    assert_text(mistyped.err, "trainbox: unknown flag '--shm-szie'; did you mean '--shm-size'?\n");
    save_profile("\ncap-add: SYS_ADMIN");
    const struct outcome loosened = sh("trainbox run -- touch ran");
    assert_status(loosened, 125);
    assert_contains(loosened.err, "trainbox.yaml:2: cap-add: ");
    assert_contains(loosened.err, "--profile trainbox.yaml");
    assert_status(sh("test -e ran"), 1);
}

Test(profiles, only_a_mistyped_variable_gets_a_warning)
{
    const struct outcome warned = sh("TRAINBOX_MEMROY=1g trainbox run true");
    assert_status(warned, 0);
    assert_text(warned.err,
                "trainbox: TRAINBOX_MEMROY is not a setting and is ignored; did you mean TRAINBOX_MEMORY?\n");
    assert_text(sh("TRAINBOX_MEMROY=1g trainbox run -q true").err, "");
    assert_text(
        sh("env TRAINBOX_{BOX,ATTEMPT,PORT,SERVICE_HOST,SERVICE_PORT,PORT_80_TCP}=1 trainbox config").err,
        "");
}

Test(profiles, a_found_file_that_others_control_is_passed_over)
{
    static const char *const changes[] = {
        "chown 4242 trainbox.yaml",
        "chmod o+w trainbox.yaml",
        "chgrp 100 trainbox.yaml && chmod g+w trainbox.yaml",
        "mv trainbox.yaml real && ln -s real trainbox.yaml && chown -h 4242 trainbox.yaml",
        "rm trainbox.yaml && mkfifo trainbox.yaml",
    };
    need_root();
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        sh("rm -f trainbox.yaml");
        save_profile("shm: 2g");
        const struct outcome found = sh("%s && " SHM_OF("trainbox config"), changes[i]);
        assert_text(found.out, FROM_DEFAULT);
        assert_contains(found.err, "trainbox.yaml is not used, because ");
        assert_status(sh("trainbox config --strict"), 125);
        if (i < 3)
            assert_text(sh(SHM_OF("trainbox config --profile trainbox.yaml")).out, FROM_PROFILE);
    }
}

Test(profiles, other_users_files_make_no_conflict)
{
    need_root();
    const struct outcome planted =
        sh("touch trainbox.y{a,}ml && chown 4242 trainbox.y* && trainbox run true");
    assert_status(planted, 0);
    assert_contains(planted.err, "trainbox.yaml is not used, because ");
    assert_status(sh("chown 0 trainbox.yml && chmod 644 trainbox.yml"), 0);
    assert_prints(sh("trainbox config --json | jq -r .profile.value"), "trainbox.yml\n");
}

Test(profiles, a_user_trusts_root_and_their_private_group)
{
    need_root();
    save_profile("shm: 2g");
    assert_text(sh(SHM_OF("as-level user trainbox config")).out, FROM_PROFILE);
    assert_status(sh("chown 4242:4242 trainbox.yaml && chmod 664 trainbox.yaml"), 0);
    assert_text(sh(SHM_OF("as-level user trainbox config")).out, FROM_PROFILE);
}

Test(profiles, what_a_found_file_reads_must_be_trusted_too)
{
    assert_status(sh("touch other.yaml && chmod 666 other.yaml"), 0);
    for (const char *const *key = (const char *const[]){"extends", "env-file", NULL}; *key; key++) {
        save_profile(textf("%s: other.yaml", *key));
        const struct outcome refused = sh("trainbox config");
        assert_status(refused, 125);
        assert_contains(refused.err, "other.yaml: other users can write it");
        assert_status(sh("trainbox config --profile trainbox.yaml"), 0);
    }
}

Test(profiles, a_found_file_cannot_start_another_users_job_behind_a_closed_folder)
{
    need_root();
    assert_status(sh("mkdir -m 700 closed && umask 022 && mkdir -p closed/{notes,project/{src,decoy}} && "
                     "echo secret >closed/notes/file && echo own >closed/project/src/file && "
                     "ln -s $PWD/closed/notes closed/project/decoy/src"),
                  0);
    const char *run = "cd closed/project/src && chmod 644 ../trainbox.yaml && trainbox run -u 4242";
    const char *const escapes[] = {"workdir: ../notes",
                                   textf("volume: ./decoy:%s/closed/project", scratch())};
    for (size_t i = 0; i < sizeof escapes / sizeof *escapes; i++) {
        write_file("closed/project/trainbox.yaml", escapes[i]);
        const struct outcome refused = sh("%s cat file", run);
        assert_status(refused, 125);
        assert_contains(refused.err, "name it with --profile");
        assert_prints(sh("%s --profile ../trainbox.yaml cat file", run), "secret\n");
    }
    assert_status(sh("%s -w . cat file", run), 125);
    write_file("closed/project/trainbox.yaml", "workdir: src");
    assert_prints(sh("%s -w . cat file", run), "own\n");
    assert_prints(sh("%s cat file", run), "own\n");
    assert_prints(sh("%s -w ../../notes cat file", run), "secret\n");
    write_file("closed/project/trainbox.yaml", "workdir: /usr");
    assert_prints(sh("%s pwd", run), "/usr\n");
}

Test(profiles, a_shipped_profile_leaves_the_users_variables_alone)
{
    assert_text(
        sh("NCCL_DEBUG=INFO trainbox run -q --profile distributed printenv NCCL_DEBUG OPENCV_FOR_THREADS_NUM")
            .out,
        "INFO\n1\n");
}

Test(profiles, untrusted_does_not_share_even_a_roomy_dev_shm)
{
    need_root();
    const char *script =
        "mount -t tmpfs -o size=4096g roomy /dev/shm && touch /dev/shm/host && trainbox run $0 ls /dev/shm";
    assert_text(sh("unshare -m sh -c '%s' --profile=none", script).out, "host\n");
    const struct outcome untrusted = sh("unshare -m sh -c '%s' --profile=untrusted", script);
    assert_status(untrusted, 0);
    assert_text(untrusted.out, "");
}

Test(profiles, the_example_in_the_manual_is_valid)
{
    assert_status(sh("umask 022; mkdir data; sed -n '/^```yaml/,/^```$/{/^```/!p}' "
                     "$CHECKOUT/docs/options.md >trainbox.yaml"),
                  0);
    assert_text(sh("trainbox config --json | jq -c .command.value").out, "[\"python\",\"train.py\"]\n");
}

static void make_project(void)
{
    need_root();
    save_profile("extends: pytorch\nshm: 1g\ncommand: python3 train.py --batches 2");
    assert_status(sh("mkdir -p notes/old && cp $STAGE/bin/dataloader.py train.py"), 0);
}

Test(profiles, a_project_trains_from_a_subfolder)
{
    make_project();
    assert_text(sh("cd notes/old && as-level root trainbox run").out, "trained on 2 batches\n");
    assert_text(sh("cd notes/old && trainbox run pwd").out, textf("%s/notes/old\n", scratch()));
}

Test(profiles, a_project_trains_as_a_docker_entrypoint, HEAVY)
{
    make_project();
    need_docker_engine();
    assert_text(sh("cd notes/old && in-docker --entrypoint trainbox-static -- run").out,
                "trained on 2 batches\n");
}

/* Each rank runs a DataLoader with OpenCV. */
static void check_two_ranks_train(const char *profile, const char *expected)
{
    need_root();
    const struct outcome trained =
        sh("unshare -n sh -c 'ip link set lo up && exec \"$@\"' - as-level root trainbox run --profile %s -- "
           "python3 -m torch.distributed.run --nproc_per_node 2 --monitor_interval 0.1 -r 1 -t 1 "
           "$STAGE/bin/opencv-ranks.py",
           profile);
    assert_status(trained, 0);
    cr_assert_eq(occurrences(trained.out, expected), 2, "%s", trained.out);
}

Test(profiles, two_ranks_train_under_distributed, HEAVY)
{
    check_two_ranks_train("distributed", "trained 4 steps on 2 ranks, OpenCV threads: 1\n");
}

Test(profiles, two_ranks_train_under_untrusted, HEAVY)
{
    check_two_ranks_train("untrusted", "trained 4 steps on 2 ranks");
}
