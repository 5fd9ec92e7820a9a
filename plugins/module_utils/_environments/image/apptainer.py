"""Apptainer, and Singularity, which has the same commands."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ..builder import Builder
from .fields import Mount, Reference
from .runtime import Needs, Runtime, Stored, Way, has_amd, has_nvidia, mount_options

# The site's own binds would show the store, so these two of them are made here.
_OF_THE_HOST = ("/etc/hosts", "/etc/localtime")
_BINDS = [f"{tool}_{name}" for tool in ("APPTAINER", "SINGULARITY") for name in ("BIND", "BINDPATH", "MOUNT")]


class Apptainer(Runtime):
    def digest_of(self, reference: Reference, builder: Builder, variables: dict[str, str]) -> str:
        from .tags import digest_of  # Apptainer does not tell it. A node has no need of urllib.

        return digest_of(reference, self.name, variables)

    def ways(self, image: Reference | Path, folder: Path, builder: Builder, variables: dict[str, str]) -> Iterator[Way]:
        file = image if isinstance(image, Path) else folder / "image.sif"
        if isinstance(image, Reference):
            # It would ask the registry at every start of a docker:// image, even by digest. Its cache would be a copy.
            argv = [self.name, "pull", "--disable-cache", str(file), f"docker://{image}"]
            builder.run(argv, f"image: {self.name} could not pull {image}.", variables)
        if self.unpacks:
            builder.say("Unpacking the image into a folder; see jobyard_container.unpack")
        else:
            yield Way(str(file), [])
            builder.say("Unpacking the image, since it does not start from a file here, as where users have no FUSE")
        argv = [self.name, "build", "--fix-perms", "--sandbox", str(folder / "root"), str(file)]
        builder.run(argv, f"image: {self.name} could not unpack {image}.", variables)
        if isinstance(image, Reference):
            file.unlink()
        yield Way(str(folder / "root"), [])

    def preparation(self, stored: Stored) -> str:
        return f"{super().preparation(stored)}\nunset {' '.join(_BINDS)}"

    def command(self, stored: Stored, needs: Needs, options: list[str], argv: list[str]) -> list[str]:
        own = ["--cleanenv", "--no-eval", "--no-mount=home,cwd,tmp,hostfs,bind-paths", "--pwd=/"]
        if needs.gpus != 0 and has_nvidia():
            own.append("--nv")
        elif needs.gpus != 0 and has_amd():
            own.append("--rocm")
        mounts = [Mount(path, path, is_read_only=True) for path in _OF_THE_HOST if os.path.exists(path)]
        own += mount_options([*mounts, *needs.mounts])
        return [self.name, "--silent", "exec", *own, *options, stored["source"], *argv]
