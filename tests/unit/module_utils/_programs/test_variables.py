import json
import os
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.module_utils._programs import frameworks, variables
from support.cluster import ROOT

UNDER_SRUN = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1"}


def last_rank(base=None, **job):
    """The environment of a job's last rank. Without a base, it inherits from this process."""
    spec = fields.parse({"name": "a", "run": "x", **job})
    nodes, procs = spec.get("nodes", 1), spec.get("procs", 1)
    ranks = [range(node * procs, (node + 1) * procs) for node in range(nodes)]
    layout = variables.Layout([f"n{node}" for node in range(nodes)], ranks, 9, list(range(nodes * procs)))
    given = {**variables.of_node(layout, nodes - 1), **spec.get("env", {}), **(base or {})}
    prepared = variables.environment(given, None if base is None else {})
    whole = variables.of_rank(prepared, spec, layout, nodes - 1, nodes * procs - 1)
    return {os.fsdecode(name): os.fsdecode(value) for name, value in whole.items()}


def named(environment, prefix):
    return {name.removeprefix(prefix): value for name, value in environment.items() if name.startswith(prefix)}


@pytest.mark.parametrize(
    ("job", "local_rank"),
    [({}, None), ({"nodes": 1}, None), ({"procs": 1}, "0"), ({"nodes": 2}, "0"), ({"procs": 3}, "2")],
)
def test_only_a_lone_process_without_procs_has_no_local_rank(job, local_rank, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "5")
    assert last_rank(**job).get("LOCAL_RANK") == local_rank


def test_a_run_that_was_stored_when_procs_had_a_default_keeps_its_local_rank():
    stored = ROOT / "tests/compatibility/format-1/store/jobs/host-n1/active/1/intent.json"
    layout = variables.Layout(["n0"], [range(1)], 9, [])
    assert variables.of_rank({}, json.loads(stored.read_text())["spec"], layout, 0, 0)[b"LOCAL_RANK"] == b"0"


@pytest.mark.parametrize(
    ("job", "base", "values"),
    [
        ({"nodes": 3}, {}, ["3", "2", "n0", "9"]),
        ({"nodes": 2, "procs": 2}, {}, ["4", "3", "n0", "9"]),
        ({"nodes": 2}, {"MASTER_ADDR": "fast", "MASTER_PORT": "8"}, ["2", "1", "fast", "8"]),
        ({"nodes": 2}, {"PET_NNODES": "1:4", "PET_MASTER_PORT": "7"}, ["1:4", "1", "n0", "7"]),
        ({"nodes": 2, "run": ["torchrun", "--standalone", "a.py"]}, {}, ["1:2", "1", "n0", "9"]),
    ],
)
def test_torchrun_is_told_of_every_rank(job, base, values):
    names = ["NNODES", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT"]
    assert named(last_rank(base, **job), "PET_") == dict(zip(names, values, strict=True))


def test_a_lone_torchrun_is_given_only_a_free_port():
    assert named(last_rank({}), "PET_") == {"MASTER_PORT": "9"}


@pytest.mark.parametrize(
    ("job", "base", "threads"),
    [
        ({"nodes": 2, "resources": {"cpus": 8}}, {}, None),
        ({"procs": 2}, {}, "6"),
        ({"procs": 3, "resources": {"cpus": 8}}, {}, "2"),
        ({"procs": 16}, {}, "1"),
        ({"procs": 4, "resources": {"cpus": 8}}, {"SLURM_CPUS_ON_NODE": "96"}, "24"),
        ({"procs": 2}, {"SLURM_CPUS_ON_NODE": "many"}, "6"),
        ({"procs": 2}, {"OMP_NUM_THREADS": "5"}, "5"),
    ],
)
def test_a_nodes_ranks_share_its_cpus(job, base, threads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)))
    assert last_rank(base, **job).get("OMP_NUM_THREADS") == threads


@pytest.mark.parametrize("framework", ["lightning", "accelerate"])
def test_a_job_inherits_nothing_that_an_enclosing_one_was_given(framework, monkeypatch):
    alone = last_rank()
    for name, value in last_rank({}, nodes=2, procs=2, framework=framework, resources={"gpus": 0}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TORCHELASTIC_USE_AGENT_STORE", "True")
    assert last_rank() == alone


def test_what_the_user_sets_inside_an_enclosing_job_stays(monkeypatch):
    for name, value in last_rank({}, procs=2, resources={"cpus": 8}).items():
        monkeypatch.setenv(name, value)
    assert last_rank(procs=2, resources={"cpus": 2})["OMP_NUM_THREADS"] == "1"
    assert last_rank(procs=2, env={"OMP_NUM_THREADS": 4})["OMP_NUM_THREADS"] == "4"
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert last_rank(procs=2)["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize("note", ["", "{", "3", "[1]"])
def test_a_damaged_note_of_defaults_is_dropped(note, monkeypatch):
    monkeypatch.setenv("JOBYARD_DEFAULTS", note)
    assert json.loads(last_rank()["JOBYARD_DEFAULTS"]) == {"PET_MASTER_PORT": "9"}


def test_lightning_without_procs_finds_no_sign_of_a_launcher():
    given = last_rank(UNDER_SRUN, nodes=2, framework="lightning")
    assert not {"LOCAL_RANK", "RANK", "SLURM_NTASKS"} & given.keys()
    assert (given["NODE_RANK"], named(given, "PL_TRAINER_")) == ("1", {"NUM_NODES": "2"})


def test_lightning_with_procs_is_told_their_number():
    given = last_rank({}, nodes=2, procs=4, framework="lightning")
    assert named(given, "PL_TRAINER_") == {"NUM_NODES": "2", "DEVICES": "4"}
    assert (given["LOCAL_RANK"], named(given, "SLURM_")) == ("3", {})


@pytest.mark.parametrize(("gpus", "devices"), [(0, "4"), (4, None)])
def test_fabric_keeps_its_own_choice_of_gpus(gpus, devices):
    assert last_rank({}, procs=4, framework="lightning", resources={"gpus": gpus}).get("LT_DEVICES") == devices


def test_a_lone_lightning_process_on_slurm_looks_like_a_task_of_srun():
    given = named(last_rank({"SLURM_JOB_ID": "7"}, procs=1, framework="lightning"), "SLURM_")
    assert [given[name] for name in ("NTASKS", "NTASKS_PER_NODE", "PROCID", "LOCALID")] == ["1", "1", "0", "0"]


@pytest.mark.parametrize(
    ("has_gpu", "job", "uses_cpu"),
    [
        (False, {}, "true"),
        (True, {}, None),
        (True, {"resources": {"gpus": 0}}, "true"),
        (False, {"resources": {"gpus": 1}}, None),
        (True, {"env": {"CUDA_VISIBLE_DEVICES": ""}}, "true"),
        (True, {"env": {"ACCELERATE_USE_CPU": "1"}}, "1"),
        (False, {"env": {"ACCELERATE_USE_CPU": "no"}}, "no"),
    ],
)
def test_accelerate_is_told_to_use_cpus_only_without_gpus(has_gpu, job, uses_cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(frameworks, "_ACCELERATOR_FILES", [f"{tmp_path}/gpu*"])
    if has_gpu:
        (tmp_path / "gpu0").touch()
    given = last_rank({}, nodes=2, framework="accelerate", **job)
    assert given.get("ACCELERATE_USE_CPU") == uses_cpu
    assert ("BASH_FUNC_accelerate%%" in given) == (uses_cpu in ("true", "1"))


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        ("launch a.py 'b c'", "launch|--cpu|--main_process_ip|n0|--main_process_port|9|a.py|b c|"),
        ("launch a.py --use_cache", "launch|--cpu|--main_process_ip|n0|--main_process_port|9|a.py|--use_cache|"),
        ("launch --multi-gpu a.py", "launch|--multi-gpu|a.py|"),
        ("launch --use_fsdp a.py", "launch|--use_fsdp|a.py|"),
        ("launch --config_file=c a.py", "launch|--config_file=c|a.py|"),
        ("env", "env|"),
    ],
)
def test_accelerate_launch_gets_cpu_unless_a_flag_rules_it_out(typed, passed, tmp_path):
    (tmp_path / "accelerate").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    (tmp_path / "accelerate").chmod(0o755)
    given = last_rank({"PATH": f"{tmp_path}:/usr/bin:/bin"}, nodes=2, framework="accelerate", resources={"gpus": 0})
    assert subprocess.check_output(["bash", "-c", f"accelerate {typed}"], env=given, text=True) == passed


def test_a_list_reaches_that_function_with_its_words_unchanged():
    run = ["accelerate", "launch", "a.py", "$HOME; b"]
    assert frameworks.with_launch_flags({"run": run, "framework": "accelerate"}) == "accelerate launch a.py '$HOME; b'"
    assert frameworks.with_launch_flags({"run": run}) == run
