"""What every kind of test cluster shares: its folder, its ports and its daemons."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import mounts
import processes

USER = pwd.getpwuid(os.getuid()).pw_name
SEARCH_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
MARKER = "JOBYARD_TEST_CLUSTER"
TIMEOUT_S = 120


class ClusterError(Exception):
    exit_code = 1


class Unsupported(ClusterError):
    """This machine cannot run the cluster, so its tests should be skipped."""

    exit_code = 77


def program(name: str) -> str:
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise Unsupported(f"{name} is not installed; run tests/clusters/install as root")
    return os.path.abspath(path)


def setting(name: str, default: int, allowed: range) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or int(text) not in allowed:
        raise ClusterError(f"{name}={text} is not a number from {allowed[0]} to {allowed[-1]}")
    return int(text)


class Cluster:
    def __init__(self, folder: str) -> None:
        self.dir = Path(folder).resolve()
        self._reservations: list[socket.socket] = []
        self._keepers: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def scratch(self) -> Path:
        """A folder that goes with the cluster. Its path is short enough for unix sockets."""
        return (self.dir / "scratch").readlink()

    @property
    def namespace(self) -> Path:
        """A link to the cluster's mount namespace, if it has one of its own."""
        return self.dir / "run" / "mounts"

    def create(self) -> None:
        for name in ("etc", "log", "run"):
            (self.dir / name).mkdir(parents=True, exist_ok=True)
        (self.dir / "scratch").symlink_to(tempfile.mkdtemp(prefix="jobyard-", dir="/tmp"))

    def write(self, name: str, text: str, mode: int = 0o644) -> Path:
        path = self.dir / name
        path.touch()
        path.chmod(mode)
        path.write_text(text)
        return path

    def write_inventory(self, inventory: Mapping[str, object]) -> None:
        # JSON is YAML, and needs no library.
        self.write("inventory.yml", json.dumps(inventory, indent=2) + "\n")

    def reserve_port(self) -> int:
        """Pick a free port that no other test cluster will take, even while its daemon is stopped."""
        # These lie below the range from which the kernel serves outgoing connections.
        for port in random.sample(range(20000, 29000), 200):
            reservation = socket.socket(socket.AF_UNIX)
            try:
                # An abstract name belongs to the network namespace, as a port does, and goes with its last holder.
                reservation.bind(f"\0jobyard-test-port-{port}")
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            except OSError:
                reservation.close()
            else:
                self._reservations.append(reservation)
                return port
        raise ClusterError("found no free port on 127.0.0.1")

    def run(self, *argv: str | Path, env: Mapping[str, str] | None = None) -> str:
        """Run a set-up command to its end, and return its output."""
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=self._environment(env or {})
        )
        if done.returncode:
            raise ClusterError(f"{argv[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def start(self, name: str, argv: Sequence[str | Path], ready: str, env: Mapping[str, str] | None = None) -> None:
        """Start a daemon that stays in the foreground, and wait until it prints the text `ready`."""
        self.wait_until(f"{name} to start", self.launch(name, argv, ready, env))

    def launch(
        self, name: str, argv: Sequence[str | Path], ready: str, env: Mapping[str, str] | None = None
    ) -> Callable[[], bool]:
        """Start a daemon without waiting, and return a function that says whether it is ready."""
        recipe = {"argv": [str(word) for word in argv], "ready": ready, "env": env or {}}
        self.write(f"run/{name}.json", json.dumps(recipe))
        log = self.dir / "log" / f"{name}.log"
        with log.open("ab") as output:
            offset = output.tell()
            self._keepers[name] = subprocess.Popen(
                [sys.executable, "-IS", Path(__file__).with_name("keeper.py"), self._pid_file(name), *argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.dir,
                env=self._environment(env or {}),
                pass_fds=[reservation.fileno() for reservation in self._reservations],
                start_new_session=True,
            )
        return lambda: self._pid_file(name).exists() and ready.encode() in log.read_bytes()[offset:]

    def start_again(self, name: str) -> None:
        recipe = self._recipe(name)
        if self.pid(name) is None:
            self._pid_file(name).unlink(missing_ok=True)
            if self.namespace.is_symlink():
                mounts.enter_network(self.namespace.readlink().parent)
                mounts.enter(self.namespace)
            self.start(name, **json.loads(recipe.read_text()))

    def add_user(self, home: Path) -> None:
        """Move into a mount namespace, in which there is an ordinary user."""
        try:
            mounts.make_site(self.dir, self.scratch, home)
        except PermissionError:
            raise Unsupported("cannot make a mount namespace; run as root under tests/clusters/isolated") from None

    def publish_namespace(self) -> None:
        """Let others join this process's mount namespace, through a process that lasts as long as the cluster."""
        self.start("mounts", ["sleep", "infinity"], ready="")
        self.namespace.symlink_to(f"/proc/{self.pid('mounts')}/ns/mnt")

    def stop(self, name: str) -> None:
        """Stop one daemon, and leave what it started running."""
        self._recipe(name)
        pid = self.pid(name)
        if pid is not None:
            processes.send(pid, signal.SIGTERM)
            processes.send(pid, signal.SIGCONT)
            self.wait_until(f"{name} to stop", lambda: self.pid(name) is None)
        self._pid_file(name).unlink(missing_ok=True)

    def wait_until(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not done():
            for name, keeper in self._keepers.items():
                if keeper.poll() is not None:
                    log = (self.dir / "log" / f"{name}.log").read_text(errors="replace")
                    raise ClusterError("\n".join([f"{name} exited. Its log ends:", *log.splitlines()[-10:]]))
            if time.monotonic() > deadline:
                raise ClusterError(f"gave up waiting for {what}; see {self.dir}/log")
            time.sleep(0.03)

    def pids(self) -> set[int]:
        """Every process of the cluster: its keepers, their daemons and all that those started."""
        return processes.marked_and_descendants(f"{MARKER}={self.dir}")

    def destroy(self) -> None:
        """End every process. Logs and homes stay."""
        self._keepers.clear()
        self.wait_until("the cluster's processes to end", lambda: not processes.kill_from_below(self.pids()))
        for pid_file in self.dir.glob("run/*.pid"):
            pid_file.unlink()
        self.namespace.unlink(missing_ok=True)
        if (self.dir / "scratch").is_symlink():
            # Most ssh masters have left with their connections by now.
            for control in self.scratch.glob("control/*"):
                subprocess.run(["ssh", "-F", "none", "-S", control, "-O", "exit", "localhost"], capture_output=True)
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(self.scratch)
            (self.dir / "scratch").unlink()

    def _environment(self, extra: Mapping[str, str]) -> dict[str, str]:
        libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        return {"PATH": SEARCH_PATH, MARKER: str(self.dir), **libraries, **extra}

    def _recipe(self, name: str) -> Path:
        if not (self.dir / "scratch").is_symlink():
            raise ClusterError(f"no cluster is up in {self.dir}")
        recipes = {path.stem: path for path in self.dir.glob("run/*.json")}
        if name not in recipes:
            raise ClusterError(f"no daemon is named {name}; there are {', '.join(sorted(recipes))}")
        return recipes[name]

    def _pid_file(self, name: str) -> Path:
        return self.dir / "run" / f"{name}.pid"

    def pid(self, name: str) -> int | None:
        if not self._pid_file(name).exists():
            return None
        pid = int(self._pid_file(name).read_text())
        return pid if pid in self.pids() else None
