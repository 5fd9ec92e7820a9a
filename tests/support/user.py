import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pexpect
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes

from .cluster import make_folder
from .waiting import lines_of

BIN = Path(sys.executable).parent
# Lines for a job's `run`: one leaves a mark each time it runs, the other holds the job until `User.finish`.
MARK = 'echo "${TEST_HOST:-here}" >> "$MARKS/ran"'
HOLD = 'until [ -e "$MARKS/finish" ]; do sleep 0.1; done'


def _read(path):
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def command_lines():
    return {pid: _read(f"/proc/{pid}/cmdline") for pid in filter(str.isdigit, os.listdir("/proc"))}


def variables_of(pid):
    return _read(f"/proc/{pid}/environ").split(b"\0")


class User:
    """Someone at a controller, with a home and a project folder of their own."""

    def __init__(self, path, *inventories):
        self.name = f"job-{uuid.uuid4().hex[:8]}"  # Tests share a cluster, so each has a job name of its own.
        self.inventories = list(inventories)
        self.home, self.folder, self.marks = path / "home", path / "project", path / "marks"
        for folder in (self.home, self.folder, self.marks):
            make_folder(folder)
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "JOBYARD_HOME"))
        }
        self.environment["HOME"] = str(self.home)
        for name in ("COLUMNS", "LINES"):  # pytest's workers have them, and they would outrank a terminal's size.
            self.environment.pop(name, None)

    def job(self, file="job.yml", **fields):
        """Write a job file. The job finds in $MARKS a folder where the test can see what it did."""
        fields = {"name": self.name, **fields, "env": {"MARKS": str(self.marks), **fields.get("env", {})}}
        (self.folder / file).write_text(yaml.safe_dump(fields))
        return file

    def jobs(self, *jobs):
        """Write a file of several jobs."""
        listed = [{**job, "env": {"MARKS": str(self.marks), **job.get("env", {})}} for job in jobs]
        (self.folder / "jobs.yml").write_text(yaml.safe_dump(listed))
        return "jobs.yml"

    def kill(self, process):
        """Kill a command and all that it has started, as a power cut would."""
        processes.send([process.pid, *processes.descendants([process.pid])], signal.SIGKILL)
        process.wait()

    def close_connections(self):
        for control in (self.home / ".ansible/cp").glob("*"):
            subprocess.run(["ssh", "-O", "exit", "-S", control, "any"], capture_output=True)

    def marked(self, name):
        return lines_of(self.marks / name)

    def finish(self):
        (self.marks / "finish").touch()

    def processes(self):
        """The command lines of the user's processes on the controller, less ssh's, which stay to be used again."""
        home = b"HOME=" + bytes(self.home)
        found = [line for pid, line in command_lines().items() if home in variables_of(pid)]
        return [line for line in found if not line.startswith(b"ssh")]

    def start(self, program, *arguments, **variables):
        inventories = [word for inventory in self.inventories for word in ("-i", inventory)]
        return subprocess.Popen(
            [BIN / program, *map(str, arguments), *inventories],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def call(self, program, *arguments, exits=0, **variables):
        process = self.start(program, *arguments, **variables)
        stdout, stderr = process.communicate()
        assert process.returncode == exits, stdout + stderr
        # Records may quote the traceback of a job that an earlier test has run on the same hosts.
        assert "Traceback" not in (stderr if "--json" in arguments else stdout + stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def jobyard(self, *arguments, **options):
        return self.call("jobyard", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.jobyard(*arguments, "--json", **options).stdout)

    def record(self, *arguments, **options):
        (record,) = self.json(*arguments, **options)
        return record

    def on_terminal(self, *arguments, **variables):
        """Start the command on a terminal of its own, and return it as a pexpect child."""
        inventories = [word for inventory in self.inventories for word in ("-i", inventory)]
        return pexpect.spawn(
            str(BIN / "jobyard"),
            list(map(str, [*arguments, *inventories])),
            cwd=self.folder,
            env=self.environment | {"TERM": "xterm"} | variables,
            dimensions=(40, 200),
            encoding="utf-8",
            timeout=120,
            # A suite started with `&` has SIGINT ignored, and would pass that on. A terminal's shell does not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def play(self, plays, *arguments, **options):
        (self.folder / "play.yml").write_text(
            plays if isinstance(plays, str) else yaml.safe_dump(plays, sort_keys=False)
        )
        return self.call("ansible-playbook", "play.yml", *arguments, **options)
