"""The cluster `guarded`, with a user at a controller who reaches it."""

import contextlib
import json
import re
import signal
import subprocess
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._machine import processes

from .files import files_holding
from .user import User
from .waiting import eventually


class Site(contextlib.ExitStack):
    def __init__(self, cluster, path):
        super().__init__()
        self.cluster = cluster
        self.user = User(path, cluster.inventory)
        self.ssh_config = cluster.path / "ssh_config"
        self.scratch = (cluster.path / "scratch").readlink()
        self.user.marks = cluster.path / "marks"  # Its accounts can reach nothing of the test's.
        self.user.marks.mkdir()
        self.user.marks.chmod(0o777)
        self.configure_ssh("BatchMode no")  # As users have it.

    def set(self, **variables):
        """Give all hosts these variables, over the cluster's own."""
        path = self.user.home / "variables.json"
        path.write_text(json.dumps({"guarded": {"vars": variables}}))
        self.user.inventories.append(path)

    def configure_ssh(self, text):
        self.ssh_config.write_text(f"{text}\n{self.ssh_config.read_text()}")

    def run_inside(self, *command):
        """As root, where the site's own /etc is."""
        subprocess.run(["nsenter", f"--mount={self.cluster.path}/run/mounts", *command], check=True)

    def log(self):
        return (self.cluster.path / "log/sshd.log").read_text()

    def logins(self):
        return len(re.findall(r"^Accepted \S+ for ", self.log(), re.MULTILINE))

    def refused_logins(self):
        return len(re.findall(r"(?:closed|reset) by (?:authenticating|invalid) user", self.log()))

    def open_master(self):
        """Log in to `factor` as the user would by hand, with the password, and keep the connection."""
        self.configure_ssh(f"ControlPath {self.scratch}/own-%h")
        askpass = self.user.home / "askpass"
        askpass.write_text("#!/bin/sh\necho ann-password\n")
        askpass.chmod(0o755)
        master = subprocess.Popen(
            ["ssh", "-F", self.ssh_config, "-M", "-N", "127.0.0.3"],
            env=self.user.environment | {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"},
        )
        self.callback(master.wait)
        self.callback(master.kill)
        eventually((self.scratch / "own-127.0.0.3").exists)
        return master

    def sessions(self):
        """The processes of sshd that serve a connection."""
        titles = {pid: processes.read_proc(pid, "cmdline") for pid in processes.descendants([self._keeper()])}
        return [pid for pid, title in titles.items() if re.match(rb"sshd(-session)?: ann", title)]

    def processes(self):
        """The command lines of all that is left of a call: here, ssh's included, and on the site."""
        home = b"HOME=" + bytes(self.user.home)
        here = [pid for pid in processes.pids() if home in processes.read_proc(pid, "environ").split(b"\0")]
        there = processes.descendants([self._keeper()])
        lines = [processes.read_proc(pid, "cmdline") for pid in [*here, *there]]
        return [line for line in lines if line and b"[listener]" not in line]

    def _keeper(self):
        return int((self.cluster.path / "run/sshd.pid").read_text().split()[0])

    def add_group_behind(self, count):
        """The group `behind`, of so many names for `inner`."""
        hosts = {f"inner{number}": {"ansible_host": "inner.example"} for number in range(count)}
        inventory = self.user.home / "behind.json"
        inventory.write_text(json.dumps({"guarded": {"children": {"behind": {"hosts": hosts}}}}))
        self.user.inventories.append(inventory)

    def freeze(self, pids):
        assert pids
        processes.send(pids, signal.SIGSTOP)
        self.callback(processes.send, pids, signal.SIGCONT)

    def files_holding(self, secret):
        folders = [self.cluster.path / "homes", self.user.home, *Path("/var/tmp").glob("ansible-*")]
        return files_holding([secret], folders)
