"""What shared code knows of a kind of environment, which is what a program runs in.

Every process imports every descriptor, so one imports its environment's code only inside its methods.
"""

from __future__ import annotations

from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from .._job.kinds import Field
    from .._job.messages import Finding
    from .._job.types import Prepared, Resolved, Site, Spec
    from .._store.store import Run
    from .builder import Builder


class Wanted(NamedTuple):
    """An environment as one job wants it on one host."""

    spec: Spec
    site: Site
    host: str
    folder: Path  # This kind's own, in the store. It may not exist yet.
    pinned: Resolved | None  # What it has to resolve to, since the JOB_DIR or the gang's leader has that.
    outer: dict[str, Prepared]  # The job's environments that come before it in the registry, by name.
    secrets: Mapping[str, str]


class Launch(NamedTuple):
    """A command that builds an environment."""

    argv: list[str]
    environment: dict[bytes, bytes]
    folder: Path


class Container:
    """What a node needs to start an attempt's processes in containers, each under a warden; see warden.py."""

    preparation: str  # Bash that runs on the host, right after the site's setup.
    residents: tuple[bytes, ...]  # The names of the runtime's processes that never end by themselves.
    has_own_session: bool  # Otherwise it stays in that of the runtime's caller, and keeps its terminal.

    def lay_out(self, scratch: Path) -> None:
        """After that. `scratch` is deleted once the last container has ended. Raises InvalidJob."""
        raise NotImplementedError

    def variables(self, outside: Mapping[bytes, bytes], of_job: Mapping[str, str]) -> dict[bytes, bytes]:
        """Those that are laid over the image's own."""
        raise NotImplementedError

    def command(self, argv: list[str]) -> list[str]:
        raise NotImplementedError


class Environment:
    name: str  # Of its folder, and of the field that gives a job this environment.
    # What its folder holds besides those of `once.build_once`. These go whenever one of those goes.
    caches: tuple[str, ...] = ()
    can_be_packed = False  # For nodes that do not see the store.
    has_controller_code = False  # In plugin_utils/_environments/NAME/controller.py.
    is_container = False  # Then the site's setup runs outside it, and all else inside.

    def fields(self) -> dict[str, Field]:
        """Its fields of a job."""
        raise NotImplementedError

    def site_variables(self) -> dict[str, Field]:
        """Its variables of the inventory."""
        return {}

    def examine(self, site: Site, host: str) -> list[Finding]:
        """Its part in `jobyard doctor`."""
        return []

    def check(self, spec: Spec) -> None:
        """Raise FieldError for what else is wrong with its fields. It is asked about every job."""

    def identity(self, spec: Spec) -> dict[str, object]:
        """What the user has asked for. It goes into the fingerprint."""
        return {name: spec.get(name) for name, field in self.fields().items() if field.in_fingerprint and name in spec}

    def pin_identity(self, spec: Spec) -> dict[str, object]:
        """The part of that for which a JOB_DIR keeps one resolution."""
        return self.identity(spec)

    # In a submit:

    def find(self, wanted: Wanted) -> Prepared | None:
        """The environment, if it is ready. Every submit asks, so it has to be quick, and must build nothing."""
        raise NotImplementedError

    def prepare(self, wanted: Wanted, builder: Builder) -> Prepared:
        """Make it ready, in a process of its own. Raises InvalidJob.

        Afterwards `find` has to succeed with `pinned` as it was given, or if none was, with what this has resolved to.
        """
        raise NotImplementedError

    def wrap_build(self, wanted: Wanted, own: Prepared, launch: Launch, folders: list[Path]) -> Launch:
        """Wrap a command that builds the environment that is `wanted`, which lies inside this one.

        The command has to see `folders` under their own paths, and be able to write to them as this user.
        """
        return launch

    def pack(self, path: Path, file: IO[bytes]) -> None:
        """Write a .tar.gz. Wherever that is unpacked, it has to serve as the `path` of what has been prepared."""
        raise NotImplementedError

    # In an attempt:

    def activation(self, run: Run) -> str | None:
        """Bash that each node runs right after the site's setup."""
        return None

    def container(self, run: Run, attempt: int) -> Container:
        """With `is_container`. Each node asks once. Raises InvalidJob."""
        raise NotImplementedError
