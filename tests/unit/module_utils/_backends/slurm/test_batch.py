from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.batch import Batch
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Run

ALWAYS = ("--job-name=job", "--comment=jobyard:KEY", "--parsable")
SCRIPT = """#!/bin/bash -l
# Train the model.
#SBATCH --job-name=old --partition gpu
#SBATCH -N 2   # two nodes
#SBATCH --mem-per-cpu=4G
#SBATCH --hold

#SBATCH --output=logs/%x/%j.out
module load cuda
#SBATCH --time=1
srun python train.py
"""


def batch(header=None, tasks=(), **fields):
    run = Run(Path("/home/a b/1"))
    script = {} if header is None else {"_files": {"slurm.script": f"#!/bin/sh\n#SBATCH {header}\ntrue\n"}}
    run.intent = {
        "spec": {"name": "job", "if_active": "attach", **script, **fields},
        "site": {"slurm": {}},
        "key": "KEY",
        "tasks": tasks,
        "job_dir": "/data",
        "python": "/usr/bin/python3",
        "runtime": "/home/a b/runtime.pyz",
    }
    return Batch(run)


def beyond_the_usual(arguments):
    assert set(ALWAYS) <= set(arguments)
    return [argument for argument in arguments if argument not in ALWAYS]


def test_the_batch_script_is_the_users_header_and_the_supervisor():
    wrapped = batch(_files={"slurm.script": SCRIPT}, resources={"memory": "1G"})
    assert wrapped.script() == Path(__file__).with_name("golden.sbatch").read_text()
    assert beyond_the_usual(wrapped.first_arguments([])) == ["--hold", "--mem=1024M"]


@pytest.mark.parametrize(
    ("job", "ahead", "arguments"),
    [
        (batch(), [], ["--output=/home/a b/1/slurm-%j.out"]),
        (batch("-p gpu -W"), [], []),
        (batch("-p gpu", slurm={"partition": "gpu"}), [], ["--partition=gpu"]),
        (batch("-D /elsewhere", chdir="/project"), [], []),
        (batch("", if_active="queue"), [], ["--dependency=singleton"]),
        (batch("-d afterok:3", if_active="queue"), ["7", "8"], ["--dependency=afterok:3,afterany:7:8,singleton"]),
        (batch("-a 0-1", tasks=[0, 1], if_active="queue"), ["7"], ["--dependency=afterany:7"]),
    ],
)
def test_the_first_submission(job, ahead, arguments):
    assert beyond_the_usual(job.first_arguments(ahead)) == arguments


@pytest.mark.parametrize(
    ("header", "task", "arguments"),
    [
        ("-H --begin=noon -d afterok:3 -M a,b", None, ["--dependency=afterany:7", "--open-mode=append"]),
        ("--open-mode=truncate", None, ["--dependency=afterany:7"]),
        ("-a 0-9%2", 4, ["--array=4", "--dependency=afterany:7", "--open-mode=append"]),
    ],
)
def test_a_later_submission(header, task, arguments):
    job = batch(header, tasks=range(10) if task else ())
    part = job._run if task is None else job._run.one_task(task)
    assert beyond_the_usual(job.later_arguments(["7"], part)) == arguments


@pytest.mark.parametrize(
    ("header", "folders"),
    [
        ("-o logs/%x/%j.out", ["/data/logs/job"]),
        ("-D /project -o a/out -e /b/err", ["/b", "/project/a"]),
        ("-o 100%%/out", ["/data/100%"]),
        ("-o logs/%j/out", []),
    ],
)
def test_log_folders(header, folders):
    assert sorted(map(str, batch(header).log_folders())) == folders
