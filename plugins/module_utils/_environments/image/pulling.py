"""Getting an image onto a target once, and knowing it by its digest."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from functools import partial
from pathlib import Path

from ..._backends.registry import backend_named
from ..._job.errors import InvalidJob
from ..._job.typed import TypedDict
from ..._job.types import Prepared, Resolved
from ..._store import files
from ..._store.logs import harmless
from ..._store.store import target_path
from .. import once
from ..builder import Builder
from ..descriptor import Launch, Wanted
from ..registry import environments_of
from . import container, view
from .fields import Reference, reference_in
from .runtime import NOTE, NoAnswer, Runtime, Stored
from .runtimes import outside_variables, runtime_of, unpacks

_NO_BASH = 3
_TRIAL = ["/bin/sh", "-c", f"command -v bash >/dev/null || exit {_NO_BASH}"]


class _Tag(TypedDict):
    """Where a tag led when its registry was last asked."""

    digest: str


def find(wanted: Wanted) -> Prepared | None:
    _check_mounts(wanted)
    image = _image_of(wanted)
    if isinstance(image, Reference) and not image.digest:  # A new JOB_DIR gets what the tag means today.
        return None
    built = once.built(_folder_of(wanted, image))
    return _checked(wanted, image, built) if built else None


def prepare(wanted: Wanted, builder: Builder) -> Prepared:
    variables = outside_variables(wanted.site, builder.variables)
    runtime, image = runtime_of(wanted.site, wanted.host, variables), _image_of(wanted)
    tag = image if isinstance(image, Reference) and not image.digest else None
    if tag:
        image = tag._replace(digest=_digest_of_tag(wanted, tag, runtime, builder, variables))
    build = partial(_build, wanted, image, runtime, builder, variables)
    built = once.build_once(_folder_of(wanted, image), build, builder)
    if tag:
        _note_tag(tag, container.stored_at(built)["digest"], built.parent)
    return _checked(wanted, image, built)


def _check_mounts(wanted: Wanted) -> None:
    if not wanted.spec.get("after"):  # A predecessor may make them.
        mend = "Make it, or take it out."
        if not backend_named(wanted.site["backend"]).uses_inventory_hosts:
            mend += " If only the compute nodes have it, list it in jobyard_container.mounts."
        view.given("mounts", wanted.spec.get("mounts", []), wanted.host, mend)


def _image_of(wanted: Wanted) -> Reference | Path:
    typed, pinned = wanted.spec["image"], wanted.pinned or {}
    reference = reference_in(typed)
    if reference:
        return reference._replace(digest=str(pinned["digest"])) if pinned else reference
    # A link may have been moved on since. A gang's other hosts may have the file at another path.
    for file in (str(pinned.get("file", "")), os.path.realpath(target_path(typed))):
        if os.path.isfile(file):
            return Path(file)
    raise InvalidJob(f"image: {typed} is not a file on {wanted.host}. Copy it there, or name a docker:// image.")


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _folder_of(wanted: Wanted, image: Reference | Path) -> Path:
    identity = [str(image), container.stamp_of(image)] if isinstance(image, Path) else image.digest
    runtime = wanted.site.get("container", {}).get("runtime")
    return wanted.folder / _key(identity, runtime, unpacks(wanted.site), os.uname().machine)


def _checked(wanted: Wanted, image: Reference | Path, folder: Path) -> Prepared:
    stored, spec = container.stored_at(folder), wanted.spec
    resolved: Resolved = {"digest": stored["digest"], **({"file": str(image)} if isinstance(image, Path) else {})}
    if wanted.pinned and wanted.pinned["digest"] != stored["digest"]:
        raise InvalidJob(
            f"image: on {wanted.host}, {image} is not the file that this job has begun with, whose digest is "
            f"{wanted.pinned['digest']}. Put that back, or give the new one another name."
        )
    in_bash = [each.name for each in environments_of(spec) if not each.is_container]
    in_bash += [field for field in ("setup", "run") if isinstance(spec.get(field), str)]
    in_bash += [f"benchmark.{chore}" for chore in ("clean", "check") if chore in spec.get("benchmark", {})]
    if spec.get("framework") == "accelerate":
        in_bash.append("framework")
    if in_bash and not stored["has_bash"]:
        mend = "Write it as a list, such as [sh, -c, …], or use" if in_bash == ["run"] else "Use"
        raise InvalidJob(f"{in_bash[0]}: this needs bash, which {spec['image']} lacks. {mend} an image that has bash.")
    return {"path": str(folder), "resolved": wanted.pinned or resolved}


def _tag_note(tag: Reference) -> str:
    """It lies beside the image that the tag last led to, and is removed with that."""
    return f"tag-{_key(str(tag))}.json"


def _digest_of_tag(
    wanted: Wanted, tag: Reference, runtime: Runtime, builder: Builder, variables: dict[str, str]
) -> str:
    try:
        return runtime.digest_of(tag, builder, variables)
    except NoAnswer:
        for last in filter(None, (files.read(note, _Tag) for note in wanted.folder.glob(f"*/{_tag_note(tag)}"))):
            if once.built(_folder_of(wanted, tag._replace(digest=last["digest"]))):
                builder.say(f"{tag.registry} does not answer, so {tag} is taken to be {last['digest']}, as last time")
                return last["digest"]
        raise


def _note_tag(tag: Reference, digest: str, folder: Path) -> None:
    files.replace(folder / _tag_note(tag), _Tag(digest=digest))
    for note in folder.parent.glob(f"*/{_tag_note(tag)}"):
        if note.parent != folder:
            note.unlink(missing_ok=True)


def _build(
    wanted: Wanted, image: Reference | Path, runtime: Runtime, builder: Builder, variables: dict[str, str], folder: Path
) -> None:
    builder.say(f"Preparing {image} for {runtime.name}")
    digest = _digest_of_file(image) if isinstance(image, Path) else str(image.digest)
    words: dict[str, None] = {}
    for way in runtime.ways(image, folder, builder, variables):
        stored = Stored(runtime=runtime.name, digest=digest, source=way.source, options=way.options, has_bash=False)
        if way.archive:
            stored["archive"] = way.archive
        if isinstance(image, Path) and way.source == str(image):
            stored["stamp"] = container.stamp_of(image)
        launch = container.once(stored, wanted.site, Launch(_TRIAL, {}, Path("/")), [], variables)
        trial = subprocess.run(
            launch.argv, env=launch.environment, cwd="/", stdin=subprocess.DEVNULL, capture_output=True
        )
        if trial.returncode in (0, _NO_BASH):
            stored["has_bash"] = not trial.returncode
            files.publish(folder / NOTE, stored)
            return
        words[harmless((trial.stdout + trial.stderr).decode(errors="replace")).strip()] = None
    problem = f"image: on {wanted.host}, {runtime.name} cannot start /bin/sh in {wanted.spec['image']}. It says:"
    raise InvalidJob("\n".join([problem, *words]))


def _digest_of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return f"sha256:{digest.hexdigest()}"
