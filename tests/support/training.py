"""Real training frameworks, for tests that run the same jobs on plain hosts and on Slurm."""

import json
import re
import shutil
import subprocess
import time

import pytest

from .cluster import ROOT, built, needs_isolation

_RANKS = {"torchrun": 4, "lightning": 2, "transformers": 2}  # By example.
_PROGRAMS = {
    "plain.py": """
import torch
torch.distributed.init_process_group("gloo")
ranks = torch.tensor(1)
torch.distributed.all_reduce(ranks)
print(f"rank {torch.distributed.get_rank()} of {int(ranks)}\\n", end="")
torch.distributed.destroy_process_group()
""",
    "with_accelerate.py": """
import accelerate, torch
accelerator = accelerate.Accelerator()
print(f"rank {accelerator.process_index} of {int(accelerator.reduce(torch.tensor(1), 'sum'))}\\n", end="")
accelerator.end_training()
""",
    "with_fabric.py": """
import lightning, torch
fabric = lightning.Fabric(accelerator="cpu")
fabric.launch()
print(f"rank {fabric.global_rank} of {int(fabric.all_reduce(torch.tensor(1), reduce_op='sum'))}\\n", end="")
""",
    "with_lightning.py": """
import os, time, torch, pytorch_lightning as lightning

class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
    def on_train_start(self):
        ranks = self.trainer.strategy.reduce(torch.tensor(1), reduce_op="sum")
        print(f"rank {self.global_rank} of {int(ranks)} begins at step {self.global_step}\\n", end="")
    def training_step(self, batch):
        if os.environ["JOB_ATTEMPT"] == "1" and os.environ.get("HOLD_AT") == str(self.global_step):
            with open(os.environ["MARKS"] + "/holding", "a") as file:
                print(self.global_rank, file=file)
            time.sleep(600)
        return self.layer(batch).pow(2).mean()

trainer = lightning.Trainer(
    accelerator="cpu", devices=int(os.environ.get("DEVICES", 2)), max_steps=6, logger=False, enable_progress_bar=False
)
trainer.fit(Line(), torch.utils.data.DataLoader(torch.ones(64, 1)))
""",
}


def _case(ranks, name, *marks, **fields):
    return pytest.param(fields, ranks, id=name, marks=marks)


_SLOW = pytest.mark.slow
_LIGHTNING = {"run": "python with_lightning.py", "framework": "lightning"}
_ACCELERATE = {"framework": "accelerate", "resources": {"gpus": 0}}
_TORCHRUN = "torchrun --nproc-per-node 2"
_FLAGS = "--nnodes $NNODES --node-rank $NODE_RANK"
# Ways to write a job, each with the number of ranks that must meet in one all-reduce.
LAUNCHES = [
    _case(2, "lightning starts its own ranks", run="python with_lightning.py"),
    _case(4, "lightning starts its own ranks on two nodes", _SLOW, **_LIGHTNING, nodes=2),
    _case(4, "lightning with procs on two nodes", _SLOW, **_LIGHTNING, nodes=2, procs=2),
    _case(4, "fabric", _SLOW, run="python with_fabric.py", framework="lightning", nodes=2, procs=2),
    _case(2, "torchrun on one node", _SLOW, run=f"{_TORCHRUN} plain.py"),
    _case(2, "torchrun --standalone", _SLOW, run=f"{_TORCHRUN} --standalone plain.py"),
    _case(4, "torchrun under procs", _SLOW, run=f"{_TORCHRUN} plain.py", procs=2),
    _case(4, "torchrun with flags", _SLOW, run=f"{_TORCHRUN} {_FLAGS} --master-addr $MASTER_ADDR plain.py", nodes=2),
    _case(
        4,
        "torchrun with c10d",
        _SLOW,
        run=f"{_TORCHRUN} --rdzv-backend c10d --rdzv-endpoint $MASTER_ADDR:$MASTER_PORT --local-addr $MASTER_ADDR "
        "--rdzv-conf is_host=$((NODE_RANK == 0)) plain.py",
        nodes=2,
    ),
    _case(
        4, "accelerate without its launcher", _SLOW, **_ACCELERATE, run="python with_accelerate.py", nodes=2, procs=2
    ),
    _case(2, "accelerate as a list", _SLOW, **_ACCELERATE, run=["accelerate", "launch", "with_accelerate.py"], nodes=2),
    _case(
        4,
        "accelerate through torchrun, as on GPUs",
        _SLOW,
        **_ACCELERATE,
        run="accelerate launch --multi_gpu --num_processes 2 with_accelerate.py",
        nodes=2,
    ),
]


class Training:
    """A user who has the examples, and whose target has the frameworks."""

    def __init__(self, user, target):
        needs_isolation()
        self.user, self.target = user, target
        self._activate = f"export PATH={built('examples/installed').parent}/bin:$PATH"
        shutil.copytree(ROOT / "examples", user.folder, dirs_exist_ok=True)
        (user.folder / "programs").mkdir()
        for name, text in _PROGRAMS.items():
            (user.folder / "programs" / name).write_text(text)
        # An example cannot finish before its first warning, and has nothing to wait for afterwards.
        setup = f"{self._activate}\nexport STEP_SECONDS=$((JOB_ATTEMPT == 1 ? 3 : 0))"
        site = user.home / "site.yml"
        site.write_text(json.dumps({"all": {"vars": {"jobyard_setup": setup}}}))
        user.inventories.append(site)

    def job(self, file="job.yml", **fields):
        return self.user.job(file, target=self.target, workdir="programs", **fields)

    def ranks(self, **fields):
        """Run a job, and return each process's rank with the number of ranks that its all-reduce met."""
        return ranks_in(self._run(self.job(**fields)))

    def example(self, file, *arguments):
        return self._run(file, "-t", self.target, "--set", f"name={self.user.name}", *arguments)

    def _run(self, *arguments):
        # Frameworks log tracebacks that are none of jobyard's.
        process = self.user.start("jobyard", "run", *arguments)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stdout + stderr
        return stdout

    def assert_resumes_exactly(self, file, *arguments):
        """Take an example through a limit. A step that was lost, repeated or given another batch changes its result."""
        example = file.partition("/")[0]
        start = time.monotonic()
        expected = self._by_hand(example)
        # The warning must not come during the imports, which on a busy machine take minutes.
        until_warning = min(max(60, 2 * round(time.monotonic() - start)), 330)
        log = self.example(file, "--set", f"time={until_warning + 30}s", *arguments)

        stops = re.findall(r"stopped at step (\d+)", log)
        assert stops, log
        assert int(stops[0]) > 0
        starts = re.findall(r"(\d+) ranks begin at step (\d+)", log)
        assert starts == [(str(_RANKS[example]), step) for step in ["0", *stops]], log
        assert _result(log) == pytest.approx(expected, abs=3e-6), log
        return self.user.record("status", self.user.name)

    def _by_hand(self, example):
        """An example's result without jobyard or a limit. This also caches bytecode, which Slurm's user cannot."""
        folder = shutil.copytree(ROOT / "examples" / example, self.user.home / "by-hand")
        ranks = _RANKS[example]
        script = f"""{self._activate} STEP_SECONDS=0 JOB_DONE_FILE=done ACCELERATE_USE_CPU=true
            PL_TRAINER_DEVICES={ranks} torchrun --standalone --nproc-per-node {ranks} train.py"""
        return _result(subprocess.check_output(["bash", "-c", script], cwd=folder, text=True))


def ranks_in(log):
    return sorted((int(rank), int(size)) for rank, size in re.findall(r"rank (\d+) of (\d+)", log))


def one_training_of(size):
    return [(rank, size) for rank in range(size)]


def _result(log):
    (value,) = re.findall(r"finished at step 120 with \w+ (\S+)", log)
    return float(value)
