"""What each rank gets of its allocation, and what becomes of srun in `run`."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import JobError
from support.target import ending


def outputs(login, ranks):
    return [login.output(str(rank)).decode().strip() for rank in range(ranks)]


def test_each_node_knows_its_place_and_its_cpus(login):
    login.run(run="echo $SLURM_NODEID $SLURM_NNODES $SLURM_CPUS_PER_TASK $SLURM_PROCID", nodes=2, resources={"cpus": 4})
    assert outputs(login, 2) == ["0 2 4 0", "1 2 4 1"]


def test_a_gang_starts_where_only_the_inventory_leads_to_slurm(login):
    login.variables["jobyard_env"]["PATH"] = "/usr/bin:/bin"
    login.run(run="echo $SLURM_NODEID", nodes=2, slurm={"export": "ALL,PATH=/nowhere"})
    assert outputs(login, 2) == ["0", "1"]


def test_each_node_knows_the_jobs_name(login):
    login.run(run="echo $SLURM_JOB_NAME", nodes=2)
    assert outputs(login, 2) == [login.name] * 2


@pytest.mark.parametrize(("nodes", "options"), [(1, {"ntasks": 1}), (2, {}), (2, {"ntasks_per_node": 2})], ids=str)
def test_slurms_variables_agree_with_the_ranks(login, nodes, options):
    run = """
        echo $RANK $LOCAL_RANK $NODE_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE 4
        echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS $SLURM_NTASKS_PER_NODE $SLURM_CPUS_PER_TASK
    """
    assert login.run(run=run, nodes=nodes, procs=2, resources={"cpus": 8}, slurm=options)["state"] == "succeeded"
    for output in outputs(login, nodes * 2):
        ours, slurms = output.splitlines()
        assert ours == slurms


@pytest.mark.parametrize(
    ("options", "gpus", "cpus"),
    [
        ({"gpus": 4}, 4, 2),
        ({"gpus": 11}, 11, 2),
        ({"gpus_per_node": 3}, 6, 2),
        ({"gres": "gpu:2", "cpus_per_gpu": 3, "mem_per_gpu": "1G"}, 4, 12),
        ({"ntasks_per_node": 3, "gpus_per_task": 1, "cpus_per_task": 2, "mem_per_cpu": 200}, 6, 12),
        ({"ntasks": 8, "ntasks_per_gpu": 2}, 4, 8),
        ({"ntasks": 5, "distribution": "cyclic", "hint": "nomultithread"}, 0, 5),
        ({"exclusive": True, "mem": "0", "gres": "gpu:8"}, 16, 192),
    ],
    ids=str,
)
def test_every_way_of_asking_reaches_every_node(login, options, gpus, cpus):
    record = login.run(run="echo $SLURM_CPUS_ON_NODE ${CUDA_VISIBLE_DEVICES//,/ }", nodes=2, slurm=options)
    assert record["state"] == "succeeded", record["message"]
    shares = [output.split() for output in outputs(login, 2)]
    assert (sum(len(share[1:]) for share in shares), sum(int(share[0]) for share in shares)) == (gpus, cpus)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"slurm": {"ntasks": 100}}, "write nodes"),
        ({"slurm": {"gpus": 12}}, "write nodes"),
        ({"slurm": {"ntasks": 4, "ntasks_per_node": 2}}, "write nodes"),
        ({"slurm": {"nodelist": "n1,n2"}}, "write nodes"),
        ({"nodes": 2, "slurm": {"ntasks": 1}}, "fewer than 2 nodes"),
        ({"slurm": {"input": "/etc/passwd"}}, "PROGRAM < /etc/passwd"),
    ],
    ids=str,
)
def test_options_under_which_run_would_do_other_work_are_refused(login, fields, words):
    with pytest.raises(JobError, match=words):
        login.submit(run="true", **fields)


def test_the_ranks_see_what_the_job_has_asked_for(login):
    login.run(
        run="echo $SLURM_GPUS $SLURM_MEM_PER_CPU ${SLURM_GPUS_PER_SOCKET-unset}",
        nodes=2,
        slurm={"gpus": 4, "mem_per_cpu": 200},
    )
    assert outputs(login, 2) == ["4 200 unset"] * 2


def test_a_gang_runs_in_a_hidden_partition(login):
    record = login.run(run="echo $SLURMD_NODENAME", nodes=2, slurm={"partition": "hidden"})
    assert (record["state"], outputs(login, 2)) == ("succeeded", ["h1", "h2"])


@pytest.mark.cluster(EXTRA_CONF="PrivateData=nodes,partitions,jobs")
def test_a_gang_runs_where_slurm_hides_its_nodes(login):
    record = login.run(run="getent ahosts $MASTER_ADDR >/dev/null; echo $SLURMD_NODENAME", nodes=2)
    assert (record["state"], outputs(login, 2)) == ("succeeded", ["n1", "n2"])


@pytest.mark.parametrize(
    "fields",
    [
        {"run": 'srun touch "$MARKS/ran"'},
        {"run": '/usr/bin/srun touch "$MARKS/ran"'},
        {"run": ["srun", "-n", "2", "sh", "-c", 'touch "$MARKS/ran"']},
        {"setup": "export PATH=/usr/bin:/bin", "run": """sh -c 'srun -N1 touch "$MARKS/ran"'"""},
    ],
    ids=["by name", "by path", "as a list", "after setup"],
)
def test_on_several_nodes_srun_fails_and_names_the_mend(login, fields):
    record = login.run(nodes=2, **fields)
    assert (ending(record)[:2], (login.marks / "ran").exists()) == (("failed", "error"), False)
    assert "slurm.script" in "".join(record["log_tail"])


def test_a_job_that_a_rank_submits_may_call_srun(login):
    login.run(nodes=2, run="""[ $RANK = 1 ] || sbatch -N1 -n1 --wait --wrap='srun echo called > "$MARKS/inner"'""")
    assert login.marked("inner") == ["called"]


def test_on_one_node_each_task_of_srun_has_its_own_rank(login):
    (login.folder / "prolog").write_text("#!/bin/sh\necho export OWN=prolog\n")
    (login.folder / "prolog").chmod(0o755)
    run = "srun sh -c 'echo $RANK $LOCAL_RANK $WORLD_SIZE $OWN' | sort; srun -n1 printenv RANK WORLD_SIZE"
    login.run(run=run, env={"SLURM_TASK_PROLOG": str(login.folder / "prolog")}, slurm={"ntasks": 2})
    assert login.output() == b"0 0 2 prolog\n1 1 2 prolog\n0\n1\n"


def test_several_ranks_of_one_node_may_not_each_start_all_tasks(login):
    job = {"procs": 2, "slurm": {"ntasks_per_node": 2}, "setup": 'srun echo task >> "$MARKS/setup"'}
    record = login.run(run='srun touch "$MARKS/ran"', **job)
    assert (ending(record)[:2], (login.marks / "ran").exists()) == (("failed", "error"), False)
    assert "Leave out srun or procs" in "".join(record["log_tail"])
    assert login.marked("setup") == ["task", "task"]


def test_what_setup_does_to_its_shell_reaches_every_rank(login):
    setup = "ulimit -Sn 4096; ulimit -s unlimited; umask 077; cd /usr; greet() { echo hello; }"
    login.run(setup=setup, run="echo $(ulimit -Sn) $(ulimit -s) $(umask) $PWD $(greet)", nodes=2)
    assert outputs(login, 2) == ["4096 unlimited 0077 /usr hello"] * 2
