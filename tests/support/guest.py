"""A virtual machine, for what a kernel shared with the tests cannot give: Slurm with cgroups, and homes on NFS.

Its scripts are in tests/clusters/guest. It is emulated and has no network device. Ansible would be too slow in it, so
a request is prepared here and handed to the runtime there.
"""

import base64
import contextlib
import json
import shutil
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.gang_key import new_gang_key
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.site import fit_to_target, site_of
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.packing import Packer
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.snapshot import take_snapshot
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.runtime import DIGEST, packed_sources

from .cluster import ROOT, built

HOME = "/home/researcher/jobyard"
_AS_USER = ["setpriv", "--reuid=researcher", "--regid=researcher", "--clear-groups", "--reset-env"]
_AS_USER += ["env", "--chdir=/home/researcher"]
_INSTALL_RUNTIME = f"""
import sys
sys.path.insert(0, "/guest/sources.zip")
from jobyard._operations.payload import install_runtime
from jobyard._store.store import Store
print(install_runtime(Store({HOME!r}), {{"digest": {DIGEST!r}, "sources": open(sys.path[0], "rb").read()}}))
"""
_ANSWER = f"""
import json, sys
sys.path.insert(0, sys.argv[1])
from jobyard._runtime.answering import respond
runtime = {{"digest": {DIGEST!r}, "sources": open(sys.argv[1], "rb").read()}}
print(json.dumps(respond({{**json.load(sys.stdin), "runtime": runtime}})))
"""


class Guest:
    """A login node and the nodes n1 and n2. The user is researcher; /home and /small are on NFS, and /marks is not."""

    def __init__(self, path, qemu):
        self.path, self._qemu = path, qemu
        assert self._receive() == "ready"
        self.runtime = self.run("python3", "-ISc", _INSTALL_RUNTIME).strip()

    def _receive(self):
        line = self._qemu.stdout.readline()
        assert line, f"The guest has ended. Its console:\n{(self.path / 'console').read_text(errors='replace')}"
        return json.loads(line)

    def run_as_root(self, *argv, input=""):
        self._qemu.stdin.write(json.dumps({"argv": argv, "input": input}) + "\n")
        self._qemu.stdin.flush()
        reply = self._receive()
        assert reply["code"] == 0, reply["stderr"]
        return reply["stdout"]

    def run(self, *argv, **options):
        """Run a command as the user, on the login node."""
        return self.run_as_root(*_AS_USER, *argv, **options)

    def until(self, condition, interval=1):
        """Wait in the guest, by its clock, for a shell command to succeed."""
        script = (
            'timeout 180 sh -c "$0" || { (echo "in vain: $0"; squeue; ps -fu researcher; tail /marks/*) >&2; exit 1; }'
        )
        self.run_as_root("sh", "-c", script, f"until {condition}; do sleep {interval}; done")

    def now(self):
        return float(self.run_as_root("cat", "/proc/uptime").split()[0])

    def call(self, operation, site, **request):
        request |= {"operation": operation, "host": "login", "site": site, "backend": "slurm", "check": False}
        reply = json.loads(self.run("python3", "-ISc", _ANSWER, self.runtime, input=json.dumps(request)))
        assert "error" not in reply, reply["error"]["message"]
        return reply

    def submit(self, jobs, workdir=None, **variables):
        """Submit jobs, given by name, in one call. A job's `script` is the text of its batch script."""
        site = site_of("login", {"jobyard_backend": "slurm", "jobyard_home": HOME, **variables}.get)
        requests = {name: {"name": name, "spec": self._spec(name, site, **fields)} for name, fields in jobs.items()}
        common = {"secrets": {}, "snapshot": None, "target": "login", "nodes": 1, "gang": {}}
        common |= {"gang_key": new_gang_key(), **(self._upload(workdir) if workdir else {})}
        replies = self.call("submit", site, each=requests, again=False, may_start=True, floor=0, **common)["replies"]
        for name, reply in replies.items():
            assert "error" not in reply, f"{name}: {reply['error']['message']}"
        return {name: Job(self, site, reply) for name, reply in replies.items()}

    def _upload(self, workdir):
        snapshot = take_snapshot(from_mapping({"name": "any", "run": "true", "workdir": "."}, str(workdir)))
        archive = Packer(snapshot, self.path).archive()
        self.run("sh", "-c", "base64 -d > upload", input=base64.b64encode(archive["path"].read_bytes()).decode())
        return {"snapshot": snapshot["digest"], "archives": {snapshot["digest"]: {**archive, "path": "upload"}}}

    def _spec(self, name, site, script=None, **fields):
        if script:
            (self.path / f"{name}.sh").write_text(f"#!/bin/bash\n{script}\n")
            fields["slurm"] = {**fields.get("slurm", {}), "script": f"{name}.sh"}
        return fit_to_target(from_mapping({"name": name, **fields}, str(self.path))["spec"], site)


class Job:
    def __init__(self, guest, site, reply):
        self._guest, self._site = guest, site
        self.name, self.slurm_id, self.folder = reply["record"]["name"], reply["record"]["native_id"], reply["run_path"]

    def call(self, operation, **request):
        return self._guest.call(operation, self._site, name=self.name, **request)

    def wait(self):
        """Return the record once Slurm has done with the job."""
        self.await_departure()
        return self.call("one_job")["record"]

    def await_departure(self):
        self._guest.until(f'[ -z "$(squeue --noheader --name={self.name})" ]', interval=4)

    def slurm_state(self):
        return self._guest.run("squeue", "--noheader", "--states=all", f"--jobs={self.slurm_id}", "--format=%T").strip()


@contextlib.contextmanager
def booted(path):
    fetched = built("guest/installed").parent
    for program in ("qemu-system-x86_64", "busybox", "/usr/sbin/slurmd", "/usr/bin/python3"):
        if not shutil.which(program):
            pytest.skip(f"no guest: {program} is not installed")
    argv = ["setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-accel", "tcg", "-m", "3072"]
    argv += ["-nodefaults", "-no-reboot"]
    # The guest's clock counts its instructions, so a load on this machine makes nothing time out in there.
    argv += ["-icount", "shift=2"]
    argv += ["-nic", "none", "-display", "none", "-serial", f"file:{path}/console"]
    argv += ["-kernel", fetched / "kernel", "-initrd", _first_file_system(path, fetched)]
    # QEMU would translate a library anew for each address at which it is loaded.
    argv += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off norandmaps"]
    argv += ["-chardev", "stdio,id=agent", "-device", "virtio-serial", "-device", "virtserialport,chardev=agent"]
    for folder in ("usr", "etc"):
        argv += ["-virtfs", f"local,path=/{folder},mount_tag={folder},security_model=none,readonly=on,multidevs=remap"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, start_new_session=True, **pipes) as qemu:
        try:
            yield Guest(path, qemu)
        finally:
            qemu.kill()


def _first_file_system(path, fetched):
    root = path / "root"
    shutil.copytree(ROOT / "tests/clusters/guest", root / "guest")
    shutil.copytree(ROOT / "tests/integration/guest/programs", root / "programs")
    shutil.copytree(fetched / "bin", root / "guest/bin")
    shutil.copytree(fetched / "modules", root / "modules")
    shutil.copy(shutil.which("busybox"), root)
    shutil.move(root / "guest/init", root)
    (root / "guest/sources.zip").write_bytes(packed_sources())
    script = "chmod -R a+rX . && find . | busybox cpio -o -H newc -R 0:0 > ../initrd"
    subprocess.run(script, shell=True, cwd=root, check=True, capture_output=True)
    return path / "initrd"
