"""A host's connection, shell and become plugins, set up as Ansible would for a task that runs on that host."""

from __future__ import annotations

import multiprocessing
import os
import shlex
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import become_loader, connection_loader

from ...module_utils._job.errors import InvalidJob, LoginRefused
from . import versions

# The keywords that decide how a host is reached.
_KEYWORDS = (
    "connection",
    "port",
    "remote_user",
    "become",
    "become_method",
    "become_user",
    "become_flags",
    "become_exe",
)
_LOADING = threading.Lock()  # Ansible's plugin loaders are not made for threads.


class _Action(ActionBase):
    """Ansible has its commands and file transfers as methods of an action."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError


class HostPlugins:
    def __init__(self, action: ActionBase, host: str, variables: Mapping[str, Any]) -> None:
        self.host = host
        self.base_folder = str(action._loader.get_basedir())
        self.become_refusal: str | None = None
        self._variables = variables
        try:
            with _LOADING:
                self._templar = versions.templar_for(action._templar, variables)
                self._set_up(action)
        except AnsibleError as error:
            raise InvalidJob(f"The connection to {host} cannot be set up: {error.message}") from None

    def _set_up(self, action: ActionBase) -> None:
        task = self._task_for_host(action._task)
        # The action's own context has the variables of its host laid over it, such as a password.
        of_play = multiprocessing.current_process()._play_context  # type: ignore[attr-defined]
        context = of_play.set_task_and_variable_override(task, self._variables, self._templar)
        context.post_validate(self._templar)
        context.remote_addr = context.remote_addr or self.host
        context.connection = self._variable("ansible_connection") or task.connection
        if context.connection == "smart":
            context.connection = "ssh"
        self.connection = connection_loader.get(
            context.connection, context, new_stdin=None, task_uuid=task._uuid, ansible_playbook_pid=str(os.getppid())
        )
        if not self.connection:
            raise AnsibleError(f"there is no connection plugin {context.connection}.")
        keywords = {name: getattr(task, name) for name in _KEYWORDS}
        keywords |= {"timeout": context.timeout, "password": context.password, "become_pass": context.become_pass}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        self._set_options("connection", self.connection, keywords)
        self._set_options("shell", self.connection._shell, keywords)
        self.become = self._become_plugin(task)
        self.connection.set_become_plugin(self.become)
        if self.become:
            self._set_options("become", self.become, keywords)
            context.set_become_plugin(self.become.name)
        self._context = context
        self._action = _Action(task, self.connection, context, action._loader, self._templar, action._shared_loader_obj)
        self.environment = {str(name): str(value) for name, value in versions.native(task.environment).items()}
        self.pythons = self._pythons()

    def _task_for_host(self, validated: Any) -> Any:
        """Ansible has expanded the task's own keywords for the action's host, so they are taken as typed again."""
        task = validated.copy(exclude_parent=True)
        task._parent = validated._parent
        task.delegate_to = None
        if validated.delegate_to != self.host:  # Under delegate_to, the keywords are the delegating host's.
            typed = validated._ds or {}
            task._finalized = task._squashed = False  # It inherits from its block and play again.
            for name in (*_KEYWORDS, "environment"):
                vars(task).pop(f"_{name}", None)
                if name in typed:
                    setattr(task, name, typed[name])
        for name in _KEYWORDS:
            setattr(task, name, self._templar.template(getattr(task, name)))
        layers = task.environment if isinstance(task.environment, list) else [task.environment]
        environment = task._post_validate_environment(None, [layer for layer in layers if layer], self._templar)
        task._parent = None
        task.environment = environment
        return task

    def _become_plugin(self, task: Any) -> Any:
        chosen = self._variable("ansible_become")
        if not boolean(task.become or False if chosen is None else chosen):
            return None
        method = self._variable("ansible_become_method") or task.become_method
        plugin = become_loader.get(method)
        if not plugin:
            raise AnsibleError(f"there is no become method {method}.")
        return plugin

    def _set_options(self, kind: str, plugin: Any, keywords: dict[str, Any]) -> None:
        names = constants.config.get_plugin_vars(kind, plugin._load_name)
        values = {name: self._variable(name) for name in names if name in self._variables}
        plugin.set_options(task_keys=keywords, var_options=values)

    def _variable(self, name: str) -> Any:
        return versions.native(self._templar.template(self._variables[name])) if name in self._variables else None

    def _pythons(self) -> list[str]:
        """The one that the user has chosen, or all that Ansible would look for."""
        setting = constants.config.get_config_value
        chosen = str(self._variable("ansible_python_interpreter") or setting("INTERPRETER_PYTHON"))
        self.is_python_chosen = not chosen.startswith("auto")
        self.usual_pythons: list[str] = [
            *(self._variable("ansible_interpreter_python_fallback") or setting("INTERPRETER_PYTHON_FALLBACK")),
            "python",
        ]
        return [chosen] if self.is_python_chosen else self.usual_pythons

    @property
    def changes_user(self) -> bool:
        """Ansible does without become where it would lead to the user who logs in."""
        if not self.become:
            return False
        user, become_user = self._action._get_remote_user(), self._action.get_become_option("become_user")
        return bool(constants.BECOME_ALLOW_SAME_USER or user != become_user or not user)

    def command(self, words: str) -> str:
        """A command for the login shell. It is new each time, since become's prompt is."""
        if self.become_refusal:  # A few wrong passwords may lock the account.
            raise LoginRefused(self.become_refusal)
        if self.changes_user:
            words = self.become.build_become_command(words, self.connection._shell)
        shell = self._context.executable or "/bin/sh"  # ansible_shell_executable.
        return f"{shell} -c {shlex.quote(words)}" if self.changes_user or shell != "/bin/sh" else words

    def become_password(self) -> str | None:
        password = self.become.get_option("become_pass", playcontext=self._context)
        return str(password) if password else None

    @property
    def is_pipelining_enabled(self) -> bool:
        return versions.is_pipelining_enabled(self._action)

    @property
    def takes_stdin(self) -> bool:
        """A become that reads a password or needs a terminal stands in the way, unless the user says otherwise."""
        if self.changes_user and (self.become_password() or self.become.require_tty):
            return self.is_pipelining_enabled
        return bool(self.connection.has_pipelining)

    @cached_property
    def ssh_arguments(self) -> tuple[list[str], str | None]:
        """ssh's command line up to the host, as for a host without a password, and the password."""
        connection = self.connection
        connection.host = connection.get_option("host") or self._context.remote_addr
        password = connection.get_option("password") or self._context.password
        connection.set_option("password", None)  # Or older releases would insist on sshpass.
        self._context.password = None
        provider = connection.get_option("pkcs11_provider")
        connection.set_option("pkcs11_provider", "")
        words = [
            os.fsdecode(word) for word in connection._build_command(connection.get_option("ssh_executable"), "ssh")
        ]
        if connection.get_option_and_origin("ssh_args")[1] == "default" and "-C" in words:
            words.remove("-C")  # Compression would hold logs and files to a fraction of ssh's rate.
        if provider:
            words += ["-o", f"PKCS11Provider={provider}"]
        return words, str(password) if password else None

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, str, str]:
        result = self._action._low_level_execute_command(command, sudoable=bool(self.become), in_data=stdin)
        return result["rc"], result["stdout"], result["stderr"]

    def upload(self, path: str) -> str:
        """Into a temporary folder of its own, which the caller deletes."""
        folder = self._action._make_tmp_path()
        remote_path = self._action._transfer_file(path, self.connection._shell.join_path(folder, "request"))
        self._action._fixup_perms2([folder, remote_path], execute=False)
        return str(remote_path)

    def delete_upload(self) -> None:
        self._action._remove_tmp_path(self.connection._shell.tmpdir, force=True)
