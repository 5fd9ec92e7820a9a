from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.checkpoint import warn_when_up
from support.cluster import make_folder
from support.slurm import faulty
from support.target import ending
from support.waiting import eventually


def test_a_script_from_windows_runs_once_with_its_own_lines(login, slurm):
    script = """#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=2   # four tasks
#SBATCH --output=logs/%x/out-%j.txt
#SBATCH -e logs/err.txt
#SBATCH --comment="my own"
echo "once ${RANK-no rank} [$1] $JOB_ATTEMPT"
srun sh -c 'echo $SLURMD_NODENAME' | sort | xargs
echo trouble >&2
#SBATCH --partition=nope
exit 3
"""
    login.submit_script(b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode(), ["a 'b', $c"])
    record = login.wait()
    assert (record["message"], record["hosts"]) == ("the script on n1 exited with 3", ["n1", "n2"])
    logs = Path(record["job_dir"], "logs")
    assert (
        logs / login.name / f"out-{record['native_id']}.txt"
    ).read_text() == "once no rank [a 'b', $c] 1\nn1 n1 n2 n2\n"
    assert (logs / "err.txt").read_text() == "trouble\n"
    assert sorted(login.output("script").splitlines()) == [b"n1 n1 n2 n2", b"once no rank [a 'b', $c] 1", b"trouble"]
    assert slurm.jobs(login.name, "%k")[:2] == ["my", "own"]


def test_a_missing_interpreter_is_named(login):
    login.submit_script("#!/opt/gone/bash -l\ntrue\n")
    record = login.wait()
    assert record["exit_code"] == 127
    assert record["log_tail"][-1].startswith("The interpreter '/opt/gone/bash' is not on this node.")


def test_the_job_outranks_the_script_which_outranks_the_inventory(login, slurm):
    login.variables["jobyard_slurm"] = {"partition": "short", "time": "3", "mem": "7G", "nice": 5}
    script = "#!/bin/sh\n#SBATCH -p main --mem-per-cpu=200 -t 9\n#SBATCH --hold\ntrue\n"
    shown = slurm.shown(login.submit_script(script, resources={"memory": "1G"})["native_id"])
    assert [shown[key] for key in ("Partition", "TimeLimit", "MinMemoryNode", "Nice", "Reason")] == [
        "main",
        "00:09:00",
        "1G",
        "5",
        "JobHeldUser",
    ]


def test_each_task_of_an_array_runs_once_and_has_an_outcome(login):
    script = """#!/bin/bash
#SBATCH --array=1-7:2%3
echo $SLURM_ARRAY_TASK_ID >> "$MARKS/ran"
[ $SLURM_ARRAY_TASK_ID != 5 ]
"""
    login.submit_script(script)
    record = login.wait()
    assert sorted(login.marked("ran")) == ["1", "3", "5", "7"]
    assert record["message"].startswith("1 of 4 tasks failed; task 5: the script on n")
    assert [point["state"] for point in record["points"]] == ["succeeded", "succeeded", "failed", "succeeded"]


def test_an_array_whose_waiting_tasks_were_scancelled_is_no_success(login, slurm):
    script = '#!/bin/bash\n#SBATCH -a 0-2%1\necho >> "$MARKS/ran"\nuntil [ -e "$MARKS/go" ]; do sleep 0.1; done\n'
    number = login.submit_script(script)["native_id"]
    login.await_marks("ran")
    slurm.run("scancel", f"{number}_1", f"{number}_2")
    login.mark("go")
    assert [point["state"] for point in login.wait()["points"]] == ["succeeded", "cancelled", "cancelled"]


def test_a_task_of_an_array_is_retried_alone(login):
    script = """#!/bin/bash
#SBATCH -a 0-1
echo $SLURM_ARRAY_TASK_ID:$JOB_ATTEMPT >> "$MARKS/ran"
[ $SLURM_ARRAY_TASK_ID:$JOB_ATTEMPT != 1:1 ]
"""
    login.submit_script(script, retry={"error": 1})
    assert login.wait()["state"] == "succeeded"
    assert sorted(login.marked("ran")) == ["0:1", "1:1", "1:2"]


def test_a_script_that_requeues_itself_on_a_signal_goes_on(login, slurm):
    script = """#!/bin/bash
#SBATCH --signal=B:USR1@30
trap 'scontrol requeue $SLURM_JOB_ID; exit 0' USR1
echo $JOB_ATTEMPT >> "$MARKS/ran"
[ $JOB_ATTEMPT = 2 ] || { sleep 600 & wait; }
"""
    number = login.submit_script(script)["native_id"]
    login.await_marks("ran")
    slurm.run("scancel", "--batch", "--signal=USR1", number)
    eventually(lambda: slurm.jobs(login.name, "%T") == ["PENDING"])
    assert login.record()["state"] == "pending"
    slurm.hurry(number)
    assert (ending(login.wait()), login.marked("ran")) == (("succeeded", None, 0), ["1", "2"])


def test_the_warning_reaches_a_scripts_tasks_on_every_node(login):
    script = """#!/bin/bash
#SBATCH -N 2
srun bash -c 'trap "echo saved on $SLURMD_NODENAME; exit" USR1; echo >> "$MARKS/up"; while :; do sleep 0.1; done'
"""
    warn_when_up(login, 2, script)
    assert login.wait()["reason"] == "timeout"
    assert sorted(login.output("script").splitlines()) == [b"saved on n1", b"saved on n2"]


def test_a_log_of_a_fixed_name_keeps_every_attempt(login):
    script = "#!/bin/sh\n#SBATCH -o train.log\necho $JOB_ATTEMPT\n[ $JOB_ATTEMPT = 2 ] || exit 75\n"
    login.submit_script(script, retry={"timeout": 1})
    assert Path(login.wait()["job_dir"], "train.log").read_text() == "1\n2\n"


def test_a_log_folder_may_be_named_after_the_job_id_where_slurm_makes_it(login, slurm):
    script = "#!/bin/sh\n#SBATCH -o logs/%j/out\necho hello\n"
    if slurm.release < 23:
        with pytest.raises(InvalidJob, match="logs/%j is named after the job's id"):
            login.submit_script(script)
    else:
        number = login.submit_script(script)["native_id"]
        assert Path(login.wait()["job_dir"], "logs", number, "out").read_text() == "hello\n"


def test_each_task_of_an_array_may_have_a_log_folder(login):
    login.submit_script("#!/bin/sh\n#SBATCH -a 1,2 -o logs/%a/out\necho $SLURM_ARRAY_TASK_ID\n")
    logs = Path(login.wait()["job_dir"], "logs")
    assert [(logs / task / "out").read_text() for task in "12"] == ["1\n", "2\n"]


def test_no_variable_outranks_the_job_where_the_script_agrees_with_it(login, slurm):
    login.variables["jobyard_env"]["SBATCH_PARTITION"] = "short"
    record = login.submit_script("#!/bin/sh\n#SBATCH -p main --hold\ntrue\n", slurm={"partition": "main"})
    assert slurm.shown(record["native_id"])["Partition"] == "main"


def test_a_heterogeneous_job_keeps_its_components(login):
    script = """#!/bin/bash
#SBATCH -N 1 -c 2
#SBATCH hetjob
#SBATCH -N 1 -c 3
srun printenv SLURM_CPUS_ON_NODE : printenv SLURM_CPUS_ON_NODE >/dev/null
echo $SLURM_JOB_CPUS_PER_NODE_HET_GROUP_0 $SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1
"""
    login.submit_script(script)
    assert (login.wait()["state"], login.output("script")) == ("succeeded", b"2 3\n")


@pytest.mark.parametrize(
    "lines",
    ["#PBS -t 1-3%1\n", "#SBATCH -p main\nset -e\n#PBS -t 1-3\n", "#SBATCH -a 7\n#PBS -t 1-3\n"],
    ids=["in the header", "below a command", "against SBATCH"],
)
def test_an_array_of_pbs_runs_all_its_tasks(login, lines):
    login.submit_script(f'#!/bin/bash\n{lines}echo $SLURM_ARRAY_TASK_ID >> "$MARKS/ran"\n')
    record = login.wait()
    assert (record["state"], len(record["points"]), sorted(login.marked("ran"))) == ("succeeded", 3, ["1", "2", "3"])


@pytest.mark.parametrize(
    "lines", ["#PBS -l nodes=2,walltime=0:07:00\n#PBS -o out/log", "#BSUB -n 2\n#BSUB -W 7\n#BSUB -o out/log"]
)
def test_the_lines_of_other_schedulers_count_as_they_do_for_sbatch(login, slurm, lines):
    record = login.submit_script(f"#!/bin/bash\n{lines}\necho $JOB_TIME_SEC\n", checkpoint={"before": "1m"})
    assert login.wait()["state"] == "succeeded"
    assert Path(record["job_dir"], "out/log").read_text() == "360\n"
    assert slurm.shown(record["native_id"])["NumCPUs"] == "2"


def test_the_lines_of_pbs_may_be_ignored(login):
    login.submit_script("#!/bin/bash\n#SBATCH --ignore-pbs\n#PBS -t 1-3\necho ${SLURM_ARRAY_TASK_ID-none}\n")
    assert (login.wait()["state"], login.output("script")) == ("succeeded", b"none\n")


@pytest.mark.parametrize("wait", ["", "--hold"])
def test_an_array_that_jobyard_has_not_asked_for_is_no_success(login, tmp_path, wait):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", f'$REAL --array=1-2 {wait} "$@"')
    record = login.run(run='touch "$MARKS/ran"')
    assert (record["state"], (login.marks / "ran").exists()) == ("failed", False)
    assert "job array" in record["message"]


@pytest.mark.parametrize("way", ["workdir", "chdir", "in place", "matrix"])
def test_a_script_finds_its_neighbours_by_asking_slurm_in_every_attempt(login, way):
    make_folder(login.folder / "jobs")
    (login.folder / "jobs/neighbour").write_text("found\n")
    (login.folder / "jobs/job.slurm").write_text("""#!/bin/bash
me=$(scontrol show job "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}" | sed -n "s/^ *Command=//p" | head -1)
cat "$(dirname "$me")/neighbour" >> "$MARKS/read"
[ $JOB_ATTEMPT = 2 ]
""")
    fields = {
        "workdir": {"workdir": "."},
        "chdir": {"chdir": str(login.folder)},
        "in place": {},
        "matrix": {"workdir": ".", "matrix": {"N": [1]}},
    }[way]
    record = login.run(slurm={"script": "jobs/job.slurm"}, retry={"error": 1}, **fields)
    assert (record["state"], login.marked("read")) == ("succeeded", ["found", "found"])
    assert sorted(path.name for path in (login.folder / "jobs").iterdir()) == ["job.slurm", "neighbour"]
