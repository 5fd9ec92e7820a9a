"""One host, as an action plugin reaches it. Only this file touches Ansible's underscore methods."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template
from ansible.utils.vars import transform_to_native_types

from ..module_utils._job.errors import InvalidJob, Unreachable, error_of_kind
from ..module_utils._machine import login
from ..module_utils._runtime.main import REPLY_PREFIX, SERVED_HERE
from . import _shortcut
from ._engine.site import SITE_VARIABLES, check_for_submit, site_of
from ._jobfile.variables import misread
from ._transport.runtime import DIGEST, packed_runtime

# A command travels as one argument, which Linux limits to 128 KiB, and quoting lengthens it several times over.
_MOST_ARGUMENT_BYTES = 16_000


class NoConnection(Unreachable):
    """It does not say whether the call had its effect."""


def rendered(templar: Any, template: str) -> str:
    try:
        return str(templar.template(trust_as_template(template), escape_backslashes=False))
    except AnsibleError as error:
        raise InvalidJob(error.message) from None


class Remote:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any], backend: str | None = None) -> None:
        """A module for one back end names it, whatever the inventory says."""
        self._backend = backend
        self.task = action._task
        self.task_vars = task_vars
        self.facts: dict[str, Any] = {}
        self.host: str = str(self.task.delegate_to or task_vars["inventory_hostname"])
        self.is_in_call = False
        self._uploads = 0
        self._action = action
        self._connection = action._connection
        self._variables = task_vars["ansible_delegated_vars"][self.host] if self.task.delegate_to else task_vars
        self._prefer_pipelining()
        if self._is_the_caller:  # Commands inherit these, so no command line or log shows them.
            os.environ.update(login.in_disguise(os.environ))

    @property
    def _is_the_caller(self) -> bool:
        return self._connection.transport == "local" and not self._connection.become

    def _prefer_pipelining(self) -> None:
        # It makes one ssh call of five, and keeps secrets off the target's disk. Under become it can need a tty.
        with contextlib.suppress(KeyError):
            if self._connection.get_option_and_origin("pipelining")[1] == "default" and not self._connection.become:
                self._connection.set_option("pipelining", True)

    @property
    def task_id(self) -> str:
        return str(self.task._uuid)

    @property
    def base_folder(self) -> str:
        return str(self._action._loader.get_basedir())

    @cached_property
    def site(self) -> dict[str, Any]:
        site = site_of(self.host, self.variable)
        if site["login_shell"] and not self._is_the_caller:
            site["login"] = {"outranked_by": self.environment_names, "has_become": bool(self._connection.become)}
        return {**site, "backend": self._backend or site["backend"]}

    @cached_property
    def environment_names(self) -> list[str]:
        """The variables that the task's `environment:` sets."""
        environment: dict[str, Any] = {}
        self._action._compute_environment_string(environment)
        return sorted(map(str, environment))

    def hide_source(self) -> None:
        """Keep Ansible from quoting the task's lines of the playbook when it fails."""
        self.task._ds = {}

    def check_for_submit(self) -> None:
        check_for_submit(self.host, self._variables, self.variable)
        given = {name: self._as_read(name) for name in SITE_VARIABLES} | self.task.args
        for error in misread(given, (), Origin.get_tag, cache(self._lines_of)):
            raise error

    def _lines_of(self, path: str) -> list[str]:
        """Ansible's loader opens a file that Vault has encrypted, too."""
        try:
            return str(self._action._loader.get_text_file_contents(path)).split("\n")
        except AnsibleError:
            return []

    def variable(self, name: str) -> Any:
        try:
            return transform_to_native_types(self._as_read(name), redact=False)
        except AnsibleError as error:  # Vault's values are decrypted only now.
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: AnsibleError) -> InvalidJob:
        return InvalidJob(f"The variable {name} cannot be read for {self.host}: {error.message}")

    def _as_read(self, name: str) -> Any:
        """With Ansible's notes of where each value was typed."""
        if name not in self._variables:
            return None
        try:
            templar = self._action._templar.copy_with_new_env(available_variables=self._variables)
            return templar.template(self._variables[name])
        except AnsibleError as error:
            raise self._unreadable(name, error) from None

    def address_of(self, host: str) -> str:
        variables = self.task_vars["hostvars"][host]
        return str(variables.get("jobyard_address") or variables.get("ansible_host") or host)

    def render(self, template: str) -> str:
        return rendered(self._action._templar, template)

    def call(self, module: str, public: Mapping[str, Any], operation: str, **request: Any) -> dict[str, Any]:
        """Run an operation of a module. `public` holds the options that its argument spec requires."""
        request |= {"operation": operation, "host": self.host, "site": self.site}
        request |= {"backend": self.site["backend"], "check": bool(self.task.check_mode)}
        key = self._shortcut_key()
        reply: dict[str, Any] = {"needs_module": True}
        if key:
            sent = json.dumps({**request, "runtime": {"digest": DIGEST}})
            reply = _reply_in(self.shell(_shortcut.script(self.site, key, self._chosen_python), sent.encode()))
        if operation == "all_jobs" and reply.get("has_no_store"):  # Most controllers have none, and every list asks.
            return {"records": []}
        if reply.get("needs_module"):
            reply = self._call_module(module, public, {**request, "runtime": packed_runtime(), "shortcut": key})
        if "error" in reply:
            raise error_of_kind(**reply["error"])
        return reply

    def _shortcut_key(self) -> str | None:
        """None where a request cannot travel on stdin, or the runtime cannot answer it."""
        if self.site["backend"] not in SERVED_HERE or not self._connection.is_pipelining_enabled():
            return None
        return _shortcut.key_of(self.host, self._chosen_python)

    @cached_property
    def _chosen_python(self) -> list[str]:
        """Empty if Ansible discovers it. It may be a wrapper that loads modules, so every call goes through it."""
        chosen = self.variable("ansible_python_interpreter") or constants.config.get_config_value("INTERPRETER_PYTHON")
        return [] if str(chosen).startswith("auto") else [str(chosen)]

    def _call_module(self, module: str, public: Mapping[str, Any], request: dict[str, Any]) -> dict[str, Any]:
        with self._calling():
            result = self._action._execute_module(
                f"jobyard.core.{module}", {**public, "_call": json.dumps(request)}, task_vars=self.task_vars
            )
        # Without pipelining the request is in a file, which Ansible would keep for as long as the task waits.
        if not self._uploads and any(each.get("secrets") for each in request.get("each", {}).values()):
            self.clear_up()
        self.facts |= result.get("ansible_facts", {})
        if "reply" not in result:
            said = str(result.get("module_stderr") or result.get("module_stdout") or "").strip().splitlines()[-1:]
            raise Unreachable(" ".join([f"On {self.host}:", str(result.get("msg")), *said]))
        return dict(json.loads(result["reply"]))

    def call_each(
        self, module: str, public: Mapping[str, Any], operation: str, each: dict[str, dict[str, Any]], **common: Any
    ) -> dict[str, dict[str, Any]]:
        """Run an operation for many jobs in one call. A job's error is in its reply."""
        reply = self.call(module, public, operation, each=each, **common)
        return {name: {**own, "python": reply["python"]} for name, own in reply["replies"].items()}

    def ask_runtime(self, found: dict[str, Any], command: str, **request: Any) -> dict[str, Any]:
        """Ask the zipapp that a call has installed, given its reply. That costs a tenth of a module call."""
        argv = [*(self._chosen_python or [found["python"]]), "-IS", found["runtime_path"], command]
        question = json.dumps(request, separators=(",", ":"))
        if len(question) <= _MOST_ARGUMENT_BYTES:
            return _reply_in(self.shell(shlex.join([*argv, question])))
        if self._connection.is_pipelining_enabled():
            return _reply_in(self.shell(shlex.join(argv), question.encode()))
        with tempfile.NamedTemporaryFile("w", dir=constants.DEFAULT_LOCAL_TMP) as file:
            print(question, file=file, flush=True)
            with self.uploaded(Path(file.name)) as path:
                return _reply_in(self.shell(f"{shlex.join(argv)} <{shlex.quote(path)}"))

    def shell(self, script: str, stdin: bytes | None = None) -> str:
        command = f"{self._action._compute_environment_string()} /bin/sh -c {shlex.quote(_on_one_line(script))}"
        with self._calling():
            result = self._action._low_level_execute_command(
                command, sudoable=bool(self._connection.become), in_data=stdin
            )
        if result["rc"]:
            said = (result["stderr"].strip() or result["stdout"].strip()).splitlines()[-1:]
            raise Unreachable(" ".join([f"On {self.host}, a command exited with {result['rc']}.", *said]))
        return str(result["stdout"])

    @contextlib.contextmanager
    def uploaded(self, path: Path) -> Iterator[str]:
        with self._connected():
            folder = self._connection._shell.tmpdir or self._action._make_tmp_path()
            remote_path = self._action._transfer_file(str(path), self._connection._shell.join_path(folder, path.name))
            self._action._fixup_perms2([folder, remote_path], execute=False)
        self._uploads += 1
        try:
            yield remote_path
        finally:
            self._uploads -= 1
        if not self._uploads:
            self.clear_up()

    def clear_up(self) -> None:
        """Delete the uploads and the modules' files that are on the host, if it answers."""
        with contextlib.suppress(AnsibleError):
            self._action._remove_tmp_path(self._connection._shell.tmpdir)

    def run_module(self, module: str, **options: Any) -> dict[str, Any]:
        """Run a module that stands apart from the runtime, and leaves nothing in the store."""
        with self._calling():
            result = dict(self._action._execute_module(f"jobyard.core.{module}", options, task_vars=self.task_vars))
        self.facts |= result.get("ansible_facts", {})
        if result.get("failed"):
            said = str(result.get("module_stderr") or result.get("module_stdout") or "").strip().splitlines()[-1:]
            raise Unreachable(" ".join([str(result.get("msg")), *said]))
        return result

    @contextlib.contextmanager
    def separate_login(self) -> Iterator[bool]:
        """Have each command log in and out, if this is ssh. The shared connection, perhaps the user's, stays open."""
        if self._connection.transport != "ssh":
            yield False
            return
        shared = self._connection.get_option("ssh_args")
        self._connection.set_option("ssh_args", f"-o ControlPath=none {shared}")
        try:
            yield True
        finally:
            self._connection.set_option("ssh_args", shared)

    @property
    def can_download(self) -> bool:
        """File transfers run as the login user, who may not be able to read the job's files."""
        return not self._connection.become

    def download(self, remote_path: str, path: Path) -> None:
        with self._connected():
            self._connection.fetch_file(remote_path, str(path))

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        self.is_in_call = True
        try:
            with self._connected():
                yield
        finally:
            self.is_in_call = False

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except AnsibleConnectionFailure as error:
            raise NoConnection(f"{self.host} is unreachable: {_cause(error.message)}") from None
        except AnsibleError as error:
            raise Unreachable(f"On {self.host}: {error.message}") from None


def _on_one_line(script: str) -> str:
    """The login shell sees it first. Even within quotes, csh minds newlines and `!`, and fish backslashes."""
    escaped = script.translate({ord(character): f"\\0{ord(character):03o}" for character in "\n!\\'"})
    return f"""eval "$(printf %b '{escaped}')\""""


def _reply_in(output: str) -> dict[str, Any]:
    try:
        return dict(json.loads(output.rpartition(f"\n{REPLY_PREFIX}")[2].partition("\n")[0]))
    except ValueError:
        raise Unreachable(f"An answer was cut short or garbled: {output[-200:]!r}") from None


def _cause(message: str) -> str:
    if "Host key verification failed" in message:
        return "its host key is unknown or has changed. Connect with ssh once, check the key and accept it."
    lines = [line for line in message.strip().splitlines() if line.strip() and not line.startswith("debug")]
    return lines[-1].removeprefix("Failed to connect to the host via ssh: ") if lines else message
