"""The fields `image` and `mounts`, and the inventory's jobyard_container."""

from __future__ import annotations

import posixpath
import re
from typing import Any, NamedTuple

from ..._job.kinds import FLAG, TEXT, Field, FieldError, Kind, block, list_of, one_of, text
from ..._job.types import Spec

RUNTIMES = ("apptainer", "singularity", "podman")  # In the order in which they are sought.
DOCKER_HUB = "docker.io"
_SCHEME = "docker://"
_WORD = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:(?P<registry>localhost(?::\d+)?|\w[\w-]*(?:(?:\.[\w-]+)+(?::\d+)?|:\d+))/)?"
    rf"(?P<repository>{_WORD}(?:/{_WORD})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)


class Reference(NamedTuple):
    registry: str
    repository: str
    tag: str
    digest: str | None

    def __str__(self) -> str:
        """Apptainer refuses a tag beside a digest."""
        return f"{self.registry}/{self.repository}" + (f"@{self.digest}" if self.digest else f":{self.tag}")


class Mount(NamedTuple):
    source: str
    target: str
    is_read_only: bool = False


def reference_in(image: str) -> Reference | None:
    """None for a file."""
    match = _REFERENCE.fullmatch(image[len(_SCHEME) :]) if image.startswith(_SCHEME) else None
    if not match:
        return None
    registry, repository = match["registry"] or DOCKER_HUB, match["repository"]
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(registry, repository, match["tag"] or "latest", match["digest"])


def mount_in(typed: str) -> Mount:
    """Its paths may still begin with ~."""
    paths = typed.split(":")
    mode = paths.pop() if len(paths) > 1 and paths[-1] in ("ro", "rw") else "rw"
    if len(paths) > 2 or not all(path.startswith(("/", "~")) for path in paths):
        raise ValueError(
            f'"{typed}" is not a mount. Write /data, /data:ro or /datasets:/data:ro. '
            "Each path begins with / or ~, and variables are not expanded."
        )
    if not posixpath.normpath(paths[-1]).strip("/"):
        raise ValueError(f'"{typed}" would hide the whole image. Mount it elsewhere, as in /:/host.')
    return Mount(paths[0], paths[-1], mode == "ro")


def _image(value: Any) -> str:
    image = text(value)
    if reference_in(image) or (image.startswith(("/", "~")) and image.endswith(".sif")):
        return image
    if image.endswith(".sif"):
        raise ValueError(f'"{image}" is not a path on the target: begin it with / or ~.')
    if reference_in(_SCHEME + image):
        raise ValueError(f"does not say where the image is. Write {_SCHEME}{image}.")
    if "@" in image and "@sha256:" not in image:  # It may hold a password, which is not to be shown.
        raise ValueError("only a digest can follow @, as in @sha256:…. For a private image, log in on the target.")
    raise ValueError(
        f'"{image}" is not an image. Write {_SCHEME}REGISTRY/NAME:TAG with the name in lower case, '
        "or the path of a .sif file on the target."
    )


def _mount(value: Any) -> str:
    mount_in(text(value))
    return text(value)


_MOUNTS = list_of(Kind(_mount, "str"))
FIELDS = {
    "image": Field(
        Kind(_image, "str"),
        "The container image that O(setup) and O(run) run in: V(docker://REGISTRY/NAME:TAG), or a C(.sif) file on the "
        "target. Its digest is fixed for each E(JOB_DIR).",
    ),
    "mounts": Field(
        _MOUNTS,
        "With O(image), the target's paths that the container sees besides E(JOB_DIR) and the starting folder, each as "
        "V(/data), V(/data:ro) or V(/datasets:/data:ro).",
    ),
}
SITE_VARIABLES = {
    "jobyard_container": Field(
        block(
            runtime=Field(one_of(*RUNTIMES), "By default, the first that is there."),
            mounts=Field(_MOUNTS, "For every job with an image."),
            unpack=Field(FLAG, "Whether Apptainer runs from a folder. By default it does under a scheduler."),
            args=Field(list_of(TEXT), "Further options for `apptainer exec` or `podman run`."),
        ),
        "",
    )
}


def check(spec: Spec) -> None:
    if spec.get("mounts") and "image" not in spec:
        raise FieldError("needs image. Without one, a job sees all of the target's files.", ("mounts",))
    if "image" in spec and "run" not in spec:
        raise FieldError("needs run. Any other program starts with the target's own tools.", ("image",))
