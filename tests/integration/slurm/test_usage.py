import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.target import until
from support.usage import BURN, MIB, holding
from support.waiting import eventually


def test_a_scripts_steps_count_on_its_node_and_other_nodes_are_not_measured(login):
    steps = 'srun --nodes=1 --ntasks=1 -w "$SLURMD_NODENAME" bash step.sh\n'
    (login.folder / "step.sh").write_text(f"{BURN}; {holding(150, seconds=2)}")
    (login.folder / "job.sh").write_text(f"#!/bin/bash\n#SBATCH --nodes=2 --mem=500M\ncd {login.folder}\n{steps}")
    record = login.run(slurm={"script": "job.sh"})
    first, second = record["usage"]["nodes"]
    assert first["peak_memory_bytes"] / MIB == pytest.approx(165, abs=20)
    assert first["cpu_s"] >= 0.25
    assert record["usage"]["wall_s"] == first["wall_s"] >= 2
    assert [second["peak_memory_bytes"], record["usage"]["peak_memory_bytes"], record["usage"]["cpu_s"]] == [None] * 3


def test_each_node_of_a_point_is_measured(login):
    run = holding("$((N + 100 * NODE_RANK))")
    record = login.run(run=run, nodes=2, matrix={"N": [20, 60]}, resources={"cpus": 1, "memory": "300M"})
    peaks = [node["peak_memory_bytes"] / MIB for point in record["points"] for node in point["usage"]["nodes"]]
    assert peaks == pytest.approx([30, 130, 70, 170], abs=20)


def test_a_benchmark_is_one_slurm_job_whose_samples_outlive_scancel(login, slurm):
    run = """[ $RANK = 0 ] || exit 0; trap 'exit 0' TERM; echo $SLURM_JOB_ID >> "$MARKS/ran"; """
    run += '[ $(wc -l < "$MARKS/ran") -lt 4 ] || { sleep 300 & wait; }'
    fields = {"nodes": 2, "resources": {"cpus": 1, "memory": "100M"}}
    native_id = login.submit(run=run, matrix={"P": [1, 2]}, benchmark={"runs": 5}, **fields)["native_id"]
    assert login.await_marks("ran", 4) == [native_id] * 4
    slurm.run("scancel", native_id)
    record = login.wait()
    assert (record["state"], [len(point["samples"]) for point in record["points"]]) == ("cancelled", [2, 1])


def test_a_run_of_a_benchmark_that_was_suspended_is_repeated(login, slurm):
    run = f'echo >> "$MARKS/ran"; {until("go")}'
    number = login.submit(run=run, benchmark={"runs": 1})["native_id"]
    login.await_marks("ran")
    slurm.run("scontrol", "suspend", number)
    eventually(lambda: any(processes.stat(pid)[:1] == [b"T"] for pid in login.processes()))
    slurm.run("scontrol", "resume", number)
    login.mark("go")
    record = login.wait()
    assert (record["state"], len(record["points"][0]["samples"]), len(login.marked("ran"))) == ("succeeded", 1, 2)
