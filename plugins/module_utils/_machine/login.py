"""The environment in which a call starts jobs and hooks: the user's login, or on a local target the caller's own.

The login shell is asked at most once for each pipe. Only `capture` and `environment_of` ever ask.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import re
import resource
from collections.abc import Iterator
from typing import TYPE_CHECKING, Callable

from .._job.errors import InvalidJob
from .._job.types import Site
from .processes import heritable_environment

if TYPE_CHECKING:
    from .login_shell import Login

# sshd has had ~/.bashrc read already. With these left over, a profile would skip what it takes to be done.
_OF_AN_EARLIER_START = re.compile(
    r"LOADEDMODULES|_LMFILES_|__MODULES_.*|_ModuleTable.*|__LMOD_.*|MODULEPATH_ROOT|__Init_Default_Modules"
    r"|CONDA_(SHLVL|PREFIX.*|DEFAULT_ENV)|.*(PROFILE|RC|ENV|VARS)_(SOURCED|DONE|LOADED)_*|PROFILEREAD|SHLVL|SSH_TTY"
)
_OF_THE_SESSION = re.compile(
    r"_|SHLVL|PWD|OLDPWD|SSH_(CLIENT|CONNECTION|TTY|ORIGINAL_COMMAND)|XDG_SESSION_.*|SUDO_COMMAND|__JOBYARD.*"
)

_answer: Login | InvalidJob | None = None
_remembered: Login | None = None  # What an earlier request on this pipe was told.


def environment_of(site: Site, host: str) -> dict[str, str]:
    """What a job on this host starts from, with jobyard_env. Raises InvalidJob if the profile does not end."""
    capture(site, host)
    return {**variables(), **site["env"]}


def capture(site: Site, host: str) -> None:
    """The controller gives a site its `login` where the login shell is to be asked."""
    global _answer  # noqa: PLW0603
    if "login" not in site:
        return
    if _answer is None:
        try:
            _answer = _remembered or _ask(site)
        except InvalidJob as refusal:  # Or each of a call's jobs would wait for a profile that hangs.
            _answer = InvalidJob(f"On {host}, {refusal}")
    if isinstance(_answer, InvalidJob):
        raise _answer


def exported() -> bytes:
    """What this process has learnt from the login shell, if anything, for the server to remember."""
    login = captured()
    return marshal.dumps(tuple(login)) if login and login is not _remembered else b""


def remember(learnt: bytes) -> None:
    from .login_shell import Login

    global _remembered  # noqa: PLW0603
    _remembered = Login(*marshal.loads(learnt))


def _ask(site: Site) -> Login:
    from . import login_shell  # Most calls start nothing, and would pay for the import.

    own = heritable_environment()
    fresh = {name: value for name, value in own.items() if not _OF_AN_EARLIER_START.fullmatch(name)}
    if site["login"]["has_become"]:  # su and sudo may leave these as they were for the user who connected.
        fresh.update({**login_shell.account_variables(), **set_by_ansible(site)})
    login = login_shell.ask(login_shell.shell_of_user(), fresh, site["timeouts"]["login"])
    lasting = {name: value for name, value in login.variables.items() if not _OF_THE_SESSION.fullmatch(name)}
    return login._replace(variables={**lasting, **set_by_ansible(site)})


def set_by_ansible(site: Site) -> dict[str, str]:
    """What the task's `environment:` has set. Only the names travel in the site, which is stored."""
    names = site.get("login", {}).get("outranked_by", ())
    return {name: os.environ[name] for name in names if name in os.environ}


def captured() -> Login | None:
    return None if isinstance(_answer, InvalidJob) else _answer


def in_effect() -> Login:
    """The login if it has been captured, and otherwise this process's variables, umask and limits."""
    from .login_shell import Login

    mask = os.umask(0o077)
    os.umask(mask)
    numbers = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    return captured() or Login(variables(), mask, {number: resource.getrlimit(number) for number in numbers})


def adopt(login: Login) -> None:
    """For a process that goes on with what an earlier call has found."""
    global _answer  # noqa: PLW0603
    _answer = login


def variables() -> dict[str, str]:
    """The login's if it has been captured, and otherwise this process's."""
    login = captured()
    return dict(login.variables) if login else heritable_environment()


def before_exec() -> Callable[[], None] | None:
    """A `preexec_fn` that gives a child the login's umask and limits. Without one, Python starts it much quicker."""
    login = captured()
    return login.impose if login and not login.is_imposed() else None


@contextlib.contextmanager
def umask() -> Iterator[None]:
    """For making a job's folders. The store's top folders are private under any umask."""
    login = captured()
    before = os.umask(login.umask) if login else None
    try:
        yield
    finally:
        if before is not None:
            os.umask(before)
