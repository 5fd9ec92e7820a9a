"""A build as an archive, which works wherever it is unpacked if its Python is there too."""

from __future__ import annotations

import io
import os
import re
import tarfile
from pathlib import Path
from typing import IO

from .inputs import PREFIX

_CONFIGURATION = f"{PREFIX}/pyvenv.cfg"


def pack(build: Path, file: IO[bytes]) -> None:
    real = build.resolve()

    def movable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if member.issym() and os.path.isabs(member.linkname):
            destination = Path(os.path.realpath(os.path.dirname(member.linkname)), os.path.basename(member.linkname))
            if real in destination.parents:
                member.linkname = os.path.relpath(destination, (real / member.name).parent)
        return None if member.name == _CONFIGURATION else member

    configuration = (build / _CONFIGURATION).read_bytes()
    # Without a `home`, a Python that uv has downloaded into the build finds its library by following the link.
    if real in (build / PREFIX / "bin/python").resolve().parents:
        configuration = re.sub(rb"(?m)^home = .*\n", b"", configuration)
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
        for name in sorted(os.listdir(build)):
            archive.add(build / name, name, filter=movable)
        member = archive.gettarinfo(build / _CONFIGURATION, _CONFIGURATION)
        member.size = len(configuration)
        archive.addfile(member, io.BytesIO(configuration))
