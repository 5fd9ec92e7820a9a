"""A host's Ansible variables."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._job.errors import InvalidJob
from .._engine.site import SITE_VARIABLES
from .._jobfile.variables import misread
from . import versions


class HostVariables:
    def __init__(self, action: ActionBase, host: str, untemplated: Mapping[str, Any]) -> None:
        self._action = action
        self._host = host
        self._untemplated = untemplated

    @property
    def names(self) -> list[str]:
        return list(self._untemplated)

    def get(self, name: str) -> Any:
        try:
            return versions.native(self._with_origins(name))
        except AnsibleError as error:  # Vault's values are decrypted only now.
            raise self._unreadable(name, error) from None

    def check_numbers(self) -> None:
        # The names are Ansible's own objects, which know where they were typed.
        site = {name: self._with_origins(name) for name in self._untemplated if name in SITE_VARIABLES}
        text_of = cache(self._text_of)
        given = versions.with_origins_of_numbers(site | self._action._task.args, text_of)
        for error in misread(given, (), versions.origin_of, cache(lambda path: text_of(path).split("\n"))):
            raise error

    def _with_origins(self, name: str) -> Any:
        """With Ansible's notes of where each value was typed."""
        if name not in self._untemplated:
            return None
        try:
            return versions.templar_for(self._action._templar, self._untemplated).template(self._untemplated[name])
        except AnsibleError as error:
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: AnsibleError) -> InvalidJob:
        return InvalidJob(f"The variable {name} cannot be read for {self._host}: {error.message}")

    def _text_of(self, path: str) -> str:
        """Ansible's loader opens a file that Vault has encrypted, too."""
        try:
            return str(self._action._loader._get_file_contents(path)[0].decode(errors="replace"))
        except AnsibleError:
            return ""
