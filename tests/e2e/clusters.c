/* Under the real Open MPI, MPICH, torchrun, Ray and Kubernetes API server. */
#include "support/shell.h"

#define TORCHRUN "$TEST_TOOLS/torch/bin/torchrun --nnodes 2 --node-rank $NODE --master-addr node0 "
#define RAY_JOB "$TEST_TOOLS/ray/bin/python $STAGE/bin/ray-tasks.py"
#define MANIFEST "$CHECKOUT/docs/examples/kubernetes-job.yaml"

TestSuite(clusters, .init = need_root, HEAVY);

static void need_environment(const char *name)
{
    need(textf("test -d $TEST_TOOLS/%s/bin", name), "needs the conda-forge environments of `make deps-all`");
}

static void assert_two_ranks_share_a_node(const char *launcher)
{
    const struct outcome outcome = sh("on-loopback as-level root %s trainbox run --shm 1g true", launcher);
    cr_assert_neq(outcome.status, 0);
    assert_contains(outcome.err, "trainbox: rank ");
    assert_contains(outcome.err, "the ranks on this node must share it");
}

#define OPEN_MPI "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 2"

Test(clusters, open_mpi_ranks_communicate_through_shared_memory)
{
    need("command -v mpirun.openmpi && python3 -c 'import mpi4py'", "needs Open MPI and mpi4py");
    static const char *const levels[] = {"root", "user", "unprivileged"};
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        const struct outcome outcome = sh("on-loopback as-level %s " OPEN_MPI " --mca btl self,vader "
                                          "trainbox run --report %s-%%r.json mpi-exchange.py",
                                          levels[i], levels[i]);
        assert_status(outcome, 0);
        assert_text(outcome.out, "2 ranks communicated on 1 /dev/shm\n");
        assert_text(sh("jq -c '[.rank, .ranks]' %s-[01].json", levels[i]).out, "[0,2]\n[1,2]\n");
    }
    assert_two_ranks_share_a_node(OPEN_MPI);
}

Test(clusters, mpich_ranks_are_recognised_and_keep_their_launchers_socket)
{
    need("command -v mpirun.mpich", "needs MPICH");
    assert_status(
        sh("on-loopback mpirun.mpich -n 2 trainbox run --report %%r.json -- sh -c 'test -S /dev/fd/$PMI_FD'"),
        0);
    assert_text(sh("jq -c '[.rank, .ranks]' [01].json").out, "[0,2]\n[1,2]\n");
    assert_two_ranks_share_a_node("mpirun.mpich -n 2");
}

Test(clusters, ranks_on_one_node_may_be_given_one_name)
{
    need("command -v mpirun.mpich", "needs MPICH");
    assert_prints(sh("on-loopback mpirun.mpich -n 2 trainbox run --name ranked$$ printenv TRAINBOX_BOX | "
                     "sed s/$$// | sort"),
                  "ranked-0\nranked-1\n");
}

Test(clusters, torchrun_trains_on_two_nodes_in_a_box_each)
{
    need_environment("torch");
    const struct outcome outcome =
        sh("on-loopback two-nodes 'trainbox run --shm 2g --report %%h-%%r.json -- " TORCHRUN
           "$STAGE/bin/gloo-train.py'");
    assert_contains(outcome.out, "rank 0 of 2 learnt 3.00");
    assert_contains(outcome.out, "rank 1 of 2 learnt 3.00");
    assert_contains(outcome.out, "node0: 0");
    assert_contains(outcome.out, "node1: 0");
    assert_contains(sh("trainbox report node0-0.json node1-1.json").out, "all 2 runs succeeded");
}

Test(clusters, the_reports_of_two_nodes_name_the_rank_that_ran_out_of_memory)
{
    need_environment("torch");
    const struct outcome outcome = sh(
        "on-loopback two-nodes '" TORCHRUN "--no-python trainbox run --memory 700m "
        "--report rank%%r.json -- $TEST_TOOLS/torch/bin/python $STAGE/bin/gloo-train.py --leaking-rank 1'");
    assert_contains(outcome.err, "trainbox: rank 1: out of memory");
    assert_contains(outcome.out, "node0: 1");
    const char *shown = sh("trainbox report rank0.json rank1.json | head -n 2").out;
    cr_assert(strstr(shown, "rank 1 on node1 ") == shown, "%s", shown);
    assert_contains(shown, "failed first: out-of-memory\n1 other probably ended because of it.");
}

static void assert_ray_store(const char *prefix, const char *store)
{
    need_environment("ray");
    const struct outcome outcome = sh("on-loopback as-level %s " RAY_JOB, prefix);
    assert_status(outcome, 0);
    assert_contains(outcome.out, textf("ran 4 tasks on an object in %s", store));
}

Test(clusters, ray_alone_falls_back_on_a_file)
{
    assert_ray_store("root", "a file");
}

Test(clusters, ray_gets_shared_memory_in_a_box)
{
    assert_ray_store("root trainbox run --shm 2g", "shared memory");
}

Test(clusters, ray_gets_shared_memory_from_the_broker)
{
    assert_ray_store("unprivileged trainbox run --shm 2g", "shared memory");
}

/* A Job is only warned about; it is its pods that the level refuses. */
Test(clusters, kubernetes_admits_the_example_at_the_restricted_level)
{
    need_environment("kubernetes");
    write_file("script", "set -e\n"
                         "kubectl create --validate=strict --warnings-as-errors -o json -f " MANIFEST " |\n"
                         "    jq '{apiVersion: \"v1\", kind: \"Pod\", metadata: {name: \"good\"}, spec: "
                         ".spec.template.spec}' >pod.json\n"
                         "kubectl create -f pod.json\n"
                         "jq '.metadata.name = \"bad\" | del(.spec.initContainers[0].securityContext)' "
                         "pod.json | kubectl create -f -\n");
    const struct outcome outcome = sh("on-loopback with-kubernetes bash script");
    assert_text(outcome.out, "pod/good created\n");
    assert_contains(outcome.err, "pods \"bad\" is forbidden: violates PodSecurity \"restricted");
}

/* No kubelet runs here. Docker stands in for it, with the example's commands, user and restrictions. */
static struct outcome in_pod(const char *flags, const char *job)
{
    need_docker_engine();
    need_environment("kubernetes");
    write_file("pod",
               "set -e\n"
               "spec() { \"$TEST_TOOLS/kubernetes/bin/kubectl\" label --local a=b -f " MANIFEST
               " -o json | jq -r \".spec.template.spec.$1\"; }\n"
               "flags=(--user \"$(spec securityContext.runAsUser)\" --cap-drop ALL --security-opt "
               "no-new-privileges)\n"
               "mkdir -p -m 777 volume local/bin; cp \"$STAGE/bin/trainbox-static\" local/bin/trainbox\n"
               "touch termination-log; chmod 666 termination-log\n"
               "in-docker \"${flags[@]}\" -v $PWD/volume:/trainbox -v $PWD/local:/usr/local -- $(spec "
               "'initContainers[0].command[]')\n"
               "in-docker \"${flags[@]}\" -v $PWD/volume:/trainbox:ro -v "
               "$PWD/termination-log:/dev/termination-log $1 -- \\\n"
               "    $(spec 'containers[0].command[]') \"${@:2}\"\n");
    return sh("bash pod '%s' %s", flags, job);
}

Test(clusters, the_examples_commands_train_under_its_restrictions)
{
    const struct outcome outcome = in_pod("", "dataloader.py --batches 2");
    assert_status(outcome, 0);
    assert_text(outcome.out, "trained on 2 batches\n");
    assert_text(file_text("termination-log"), "");
}

Test(clusters, a_pods_verdict_goes_to_its_termination_log)
{
    assert_status(in_pod("--memory 200m", "slow-leak.py"), 137);
    assert_contains(file_text("termination-log"), "trainbox: out of memory");
}

static size_t termination_log_after(const char *job)
{
    write_file("job", job);
    sh("rm -f log; touch log; unshare -m sh -c 'mount -t tmpfs dev /dev; mknod /dev/null c 1 3; mkdir "
       "/dev/shm; "
       "touch /dev/termination-log; mount --bind log /dev/termination-log; trainbox run --shm host -- sh "
       "job'");
    return strlen(file_text("log"));
}

Test(clusters, the_termination_log_keeps_the_jobs_words_and_its_size)
{
    cr_assert_eq(termination_log_after("exit 1"), 0);
    cr_assert_eq(termination_log_after("printf %04080d 0 >/dev/termination-log; kill -SEGV $$"), 4096);
    assert_contains(file_text("log"), "0000\ntrainbox: ");
    cr_assert_eq(termination_log_after("printf %04096d 0 >/dev/termination-log; kill -SEGV $$"), 4096);
}
