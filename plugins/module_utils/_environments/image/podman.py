"""Podman. Its store is often local to each node, so jobyard keeps an archive of the image too."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._job.errors import InvalidJob
from ..._programs.shell import command_line
from ..._programs.variables import environment
from .. import warden
from ..builder import Builder, CommandFailed
from .fields import Mount, Reference
from .runtime import Needs, NoAnswer, Runtime, Stored, Way, has_amd, has_nvidia, mount_options

# Through systemd, a container would leave the scheduler's cgroup, and its limits.
_PODMAN = ["podman", "--log-level=error", "--cgroup-manager=cgroupfs"]
_REFUSAL = re.compile("manifest unknown|name unknown|denied|unauthorized|authentication required", re.IGNORECASE)
_OPTIONS = [
    *("--detach", "--rm", "--pull=never", "--log-driver=none", "--no-healthcheck", "--init=false"),
    *("--read-only", "--image-volume=ignore", "--entrypoint=", "--workdir=/", "--http-proxy=false"),
    *(
        "--network=host",
        "--uts=host",
        "--ulimit=host",
        "--security-opt=label=disable",
        f"--preserve-fds={len(warden.DESCRIPTORS)}",
    ),
]
# Once a scheduler has killed a container and the process that holds the user's namespace, every command fails until
# `system migrate`. That stops all the user's containers, but the error comes only if none runs. So it is checked again
# under a lock, lest one job stop what another has just started.
_REVIVING = """\
{ said=$("$@" 2>&1 >&8 8>&-); } 8>&1 && exit
code=$?
[[ $said == *"system migrate"* ]] || { [[ -z $said ]] || echo "$said" >&2; exit $code; }
(
    exec &>/dev/null 3<&- 4>&- 5>&- 6>&- 7>&-
    flock --close "${XDG_RUNTIME_DIR:-$HOME}" sh -c 'podman ps || podman system migrate'
) || :
exec "$@"
"""
# A container that was killed along with its monitor stays on Podman's list.
_FORGET_KILLED = """\
{listing} | while read -r id pid has_exited; do
    if [[ $has_exited == true || ($pid != 0 && ! -e /proc/$pid) ]]; then {removal} "$id"; fi
done &>/dev/null || :"""
_NVIDIA_SPECS = ("/etc/cdi/*nvidia*", "/var/run/cdi/*nvidia*")


class Podman(Runtime):
    residents = (b"podman pause", b"catatonit")  # Either holds the user's namespace.
    has_own_session = True

    def digest_of(self, reference: Reference, builder: Builder, variables: dict[str, str]) -> str:
        try:
            image = _pulled(reference, builder, variables)
        except CommandFailed as failure:
            raise failure if _REFUSAL.search(str(failure)) else NoAnswer(str(failure)) from None
        # `Digest` alone may be that of a copy which was built here, and which no registry has.
        known = [each.partition("@") for each in image["RepoDigests"]]
        digests = [digest for name, _, digest in known if name == f"{reference.registry}/{reference.repository}"]
        return str(image["Digest"] if image["Digest"] in digests or not digests else digests[0])

    def ways(self, image: Reference | Path, folder: Path, builder: Builder, variables: dict[str, str]) -> Iterator[Way]:
        if isinstance(image, Path):
            raise InvalidJob(f"image: Podman does not run {image}. Name a docker:// image, or use Apptainer.")
        found = _inspected(image, variables) or _pulled(image, builder, variables)
        # In the other format, it would come back with another id.
        kind = "oci-archive" if ".oci." in found["ManifestType"] else "docker-archive"
        archive = str(folder / "image.tar")
        builder.say("Saving the image, for nodes that lack it")
        argv = [*_PODMAN, "save", "--quiet", f"--format={kind}", f"--output={archive}", found["Id"]]
        builder.run(argv, f"image: podman could not save {image}.", variables)
        if not os.getuid():  # Root's containers stay in their caller's cgroup only with their own pids.
            yield Way(found["Id"], ["--user=0:0", "--cgroups=disabled"], archive)
            return
        # The ranks of a node have to see each other's pids, as for CUDA's shared memory.
        shared = ["--pid=host", "--cgroups=no-conmon", "--group-add=keep-groups"]
        yield Way(found["Id"], [*shared, "--userns=keep-id", f"--user={os.getuid()}:{os.getgid()}"], archive)
        # A user without a range of ids can only appear as root.
        yield Way(found["Id"], [*shared, "--userns=host", "--user=0:0", "--cap-drop=all"], archive)

    def preparation(self, stored: Stored) -> str:
        exists = shlex.join(_reviving("image", "exists", stored["source"]))
        load = shlex.join([*_PODMAN, "load", "--quiet", f"--input={stored['archive']}"])
        listing = [*_PODMAN, "ps", "--all", f"--filter=label={_label()}", "--format={{.ID}} {{.Pid}} {{.Exited}}"]
        removal = [*_PODMAN, "rm", "--force", "--time=0"]
        # A job inherits the login's folder, which a compute node does not have.
        lines = ["[[ -d ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR", f"{exists} || {load} >/dev/null"]
        lines.append(_FORGET_KILLED.format(listing=shlex.join(listing), removal=shlex.join(removal)))
        return "\n".join([super().preparation(stored), *lines])

    def command(self, stored: Stored, needs: Needs, options: list[str], argv: list[str]) -> list[str]:
        mounts = needs.mounts
        own = [*_OPTIONS, *stored["options"], *(f"--device={device}" for device in _devices(needs.gpus))]
        if os.path.isdir("/dev/mqueue"):  # Podman insists on mounting it.
            own.append("--ipc=host")
        elif os.path.isdir("/dev/shm"):
            mounts = [Mount("/dev/shm", "/dev/shm"), *mounts]
        return _reviving("run", f"--label={_label()}", *own, *mount_options(mounts), *options, stored["source"], *argv)


def _reviving(*arguments: str) -> list[str]:
    return [*command_line.bash(_REVIVING), "podman", *_PODMAN, *arguments]


def _label() -> str:
    """Nodes may share a store, and only their own pids tell them anything."""
    return f"jobyard={os.uname().nodename}"


def _devices(gpus: int | None) -> list[str]:
    devices = ["/dev/infiniband"] if os.path.isdir("/dev/infiniband") else []
    # Without NVIDIA's description of the devices Podman fails, which is right only for a job that has asked for them.
    if gpus != 0 and has_nvidia() and (gpus or any(map(glob.glob, _NVIDIA_SPECS))):
        devices.append("nvidia.com/gpu=all")
    if gpus != 0 and has_amd():
        devices += ["/dev/kfd", "/dev/dri"]
    return devices


def _pulled(reference: Reference, builder: Builder, variables: dict[str, str]) -> dict[str, Any]:
    failure = f"image: podman could not pull {reference}."
    _inspected(reference, variables)  # This revives Podman, which the pull could do only with its progress held back.
    builder.run([*_PODMAN, "pull", f"docker://{reference}"], failure, variables)
    image = _inspected(reference, variables)
    if not image:  # It exits with 0 when it is terminated.
        raise InvalidJob(f"{failure} Submit again.")
    return image


def _inspected(reference: Reference, variables: dict[str, str]) -> dict[str, Any] | None:
    argv = _reviving("image", "inspect", str(reference))
    shown = subprocess.run(argv, env=environment(variables, {}), stdin=subprocess.DEVNULL, capture_output=True)
    return dict(json.loads(shown.stdout)[0]) if shown.stdout and not shown.returncode else None
