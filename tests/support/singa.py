"""SINGA as the tests have it: a folder with the stand-in for its binary, and a real ZooKeeper."""

import json
import sys
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._operations import submit
from ansible_collections.jobyard.core.plugins.plugin_utils._programs.singa import controller as singa_controller

from .target import ADDRESSES, Target
from .waiting import eventually, lines_of

_STAND_IN = Path(__file__).with_name("singa_stand_in.py")


def install(home, zookeeper):
    (home / "conf").mkdir(parents=True)
    (home / "conf/singa.conf").write_text(f'zookeeper_host: "{zookeeper}"\nlog_dir: "{home}/log/"\n')
    (home / "singa").write_text(f"#!{sys.executable}\n{_STAND_IN.read_text()}")
    (home / "singa").chmod(0o755)
    return home


def write_conf(folder, processes):
    (folder / "job.conf").write_text(f'cluster {{\n  nworker_groups: {processes}\n  workspace: "runs/a"\n}}\n')
    return "job.conf"


def training(marks, count=0):
    """What the stand-ins say of themselves, once so many have met their peers."""
    eventually(lambda: len(lines_of(marks / "training")) >= count)
    return list(map(json.loads, lines_of(marks / "training")))


def make_exit(marks, process, exit_code):
    (marks / f"exit-{process['pid']}").symlink_to(str(exit_code))


class SingaTarget(Target):
    """Three hosts, each with a SINGA of its own."""

    def __init__(self, path, zookeeper):
        super().__init__(path)
        self.singa = {host: install(path / "singa" / host, zookeeper) for host in ADDRESSES}
        self.singa_defaults = {}

    def site(self, host="n1"):
        return {**super().site(host), "singa": {"home": str(self.singa[host]), **self.singa_defaults}}

    def call(self, operation, host="n1", **request):
        if operation is submit.submit:
            hosts, spec = list(ADDRESSES), request["spec"]
            request["gang"] = {"hosts": hosts, "addresses": list(ADDRESSES.values()), "node": 0}
            request["round_robin"] = singa_controller.Controller().round_robin(
                spec, singa_controller.Controller().ring(spec, {"all": hosts}, hosts), ADDRESSES.get
            )
        return super().call(operation, host, **request)

    def submit(self, processes=1, singa=(), **fields):
        ticket = self.lead(singa={"conf": write_conf(self.folder, processes), **dict(singa)}, **fields)
        for host in ticket["record"]["hosts"] if "port" in ticket else []:
            if host != "n1":
                self.join(ticket, host)
        return ticket["record"]

    def log(self, number=1, attempt=1):
        return self.stored(number).attempt(attempt).log.read_text()
