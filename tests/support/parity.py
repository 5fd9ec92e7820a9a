"""Running one piece of work twice, under plain sbatch and under jobyard, and setting the two side by side."""

import fnmatch
import json
import re
import shlex
import subprocess
from functools import partial
from pathlib import Path

from .cluster import make_folder
from .waiting import eventually, lines_of

PROBE = Path(__file__).with_name("parity_probe.py")
MANUAL = Path(__file__).parents[2] / "docs/reference/slurm.md"
# Any two jobs differ in these, so only their presence is compared.
EACH_JOBS_OWN = re.compile(
    r"SLURM_(\w*JOB_?ID|TASK_PID|\w+_PORT|JOB_NAME|JOB_(START|END)_TIME|(JOB|STEP)_GPUS)"
    r"|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|\w+_VISIBLE_DEVICES"
)
# Seconds by which two moments may differ on a busy machine.
TOLERANCE = 6


def listed_differences(kind):
    """The patterns of the variables that the manual says differ, for a `script`, a `run` or a `gang`."""
    section = MANUAL.read_text().partition("## Differences from sbatch")[2].partition("\n## ")[0]
    rows = [row.split("|")[1:3] for row in section.splitlines() if row.startswith("| `")]
    scopes = {
        "script": ["any job"],
        "run": ["any job", "`run`"],
        "gang": ["any job", "`run`", "`run` on several nodes"],
    }
    return [name for names, scope in rows if scope.strip() in scopes[kind] for name in re.findall(r"`(.+?)`", names)]


def _without_echoes(lines):
    """At a limit or a preemption Slurm sends TERM twice in a row, and a busy process may get the two as one."""
    events = [(name, float(time)) for name, time in map(str.split, lines)]
    earlier = [("", 0), *events]
    return [now for before, now in zip(earlier, events, strict=False) if now[0] != before[0] or now[1] - before[1] > 3]


class Side:
    """One of the two jobs."""

    def __init__(self, login, name):
        self.login, self.slurm, self.name = login, login.slurm, f"{login.name}-{name}"
        self.notes, self.folder = login.path / name / "notes", login.path / name / "work"
        make_folder(self.notes)
        make_folder(self.folder)

    def filled(self, text):
        return text.replace("PROBE", shlex.join(["/usr/bin/python3", str(PROBE), str(self.notes)]))

    def await_starts(self, count):
        eventually(lambda: len(list(self.notes.glob("*.given"))) >= count)

    def await_signals(self):
        eventually(lambda: all(lines_of(path.with_suffix(".signals")) for path in self.notes.glob("*.given")))

    def await_life(self, since):
        eventually(lambda: all(path.stat().st_mtime > since for path in self.notes.glob("*.alive")))

    def release(self):
        (self.notes / "release").touch()

    def await_end(self):
        eventually(lambda: not self.slurm.live(self.name), timeout=200)

    def given(self):
        """By process: its variables, and the rest of its state under names in brackets."""
        return {path.stem: self._comparable(json.loads(path.read_text())) for path in self.notes.glob("*.given")}

    def _comparable(self, given):
        return {
            name: str(value.count(",")) if EACH_JOBS_OWN.fullmatch(name) else value.replace(str(self.folder), "FOLDER")
            for name, value in given.items()
        }

    def signals(self):
        """By process: each signal's name and time, and then when it was last alive."""
        return {
            path.stem: [*_without_echoes(lines_of(path.with_suffix(".signals"))), ("end", path.stat().st_mtime)]
            for path in self.notes.glob("*.alive")
        }

    def files(self):
        """The contents of the working folder, less Slurm's own remarks, which have ids and times in them.

        A script may also report the KILL of its child, in the instant before its own.
        """
        return {
            re.sub(r"(?<=slurm-)\d+", "ID", path.name): sorted(
                line for line in lines_of(path) if not re.match(r"slurmstepd|srun:|\S+: line \d+: +\d+ Killed ", line)
            )
            for path in self.folder.iterdir()
        }

    def ending(self):
        shown = [self.slurm.shown(job_id) for job_id in self.slurm.jobs(self.name)]
        return [
            (each["JobState"], each["Restarts"], each["JobState"] == "FAILED" and each["ExitCode"]) for each in shown
        ]


class Pair:
    def __init__(self, login, kind, script, job=None):
        """Plain sbatch gets the script. So does jobyard, unless there is a `job`. PROBE stands for the probe."""
        self.kind = kind.partition("-")[0]
        self.plain, self.ours = Side(login, f"{kind}-plain"), Side(login, f"{kind}-ours")
        self.sides = self.plain, self.ours
        path = login.path / f"{kind}-plain/job.slurm"
        path.write_text(self.plain.filled(script))
        argv = ["bash", "-lc", 'sbatch --parsable "$@"', "bash", f"--job-name={self.plain.name}", str(path)]
        self.plain.number = login.as_user(
            partial(subprocess.check_output, argv, cwd=self.plain.folder, text=True)
        ).strip()
        self._login, stem, login.name = login, login.name, self.ours.name
        if job:
            record = login.submit(**job | {"run": self.ours.filled(job["run"]), "chdir": str(self.ours.folder)})
        else:
            record = login.submit_script(self.ours.filled(script), chdir=str(self.ours.folder))
        self.ours.number, login.name = record["native_id"], stem

    def record(self):
        stem, self._login.name = self._login.name, self.ours.name
        record = self._login.wait()
        self._login.name = stem
        return record

    def unlisted_differences(self):
        plain, ours, listed = self.plain.given(), self.ours.given(), listed_differences(self.kind)
        assert plain and plain.keys() == ours.keys()
        return {
            name: (plain[label].get(name), ours[label].get(name))
            for label in plain
            for name in {*plain[label], *ours[label]}
            if plain[label].get(name) != ours[label].get(name)
            and not any(fnmatch.fnmatch(name, each) for each in listed)
        }

    def check(self, state, signals=None):
        """`state` is Slurm's, and `signals` are the names of those that the first process must have got."""
        for side in self.sides:
            side.await_end()
        unlisted = self.unlisted_differences()
        assert not unlisted, "".join(f"\n{name}: {values}" for name, values in sorted(unlisted.items()))
        assert self.ours.ending() == self.plain.ending()
        assert self.plain.ending()[0][0] == state
        assert self.record()["state"] == {"COMPLETED": "succeeded", "CANCELLED": "cancelled"}.get(state, "failed")
        plain_files = self.plain.files()
        if self.kind != "script":  # The output of `run` is in jobyard's log.
            del plain_files["slurm-ID.out"]
        assert self.ours.files() == plain_files
        plain, ours = self.plain.signals(), self.ours.signals()
        for label, events in plain.items():
            assert [name for name, _ in ours[label]] == [name for name, _ in events], label
            assert all(abs(one[1] - other[1]) < TOLERANCE for one, other in zip(events, ours[label], strict=True))
        if signals is not None:
            assert [name for name, _ in plain[min(plain)]] == [*signals, "end"]
