"""What differs between the releases of ansible-core. 2.19 brought new templating, and most of the differences."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from platform import python_version
from typing import Any, NamedTuple

from ansible import release
from ansible.errors import AnsibleError
from ansible.playbook.conditional import Conditional

from ...module_utils._job.errors import InvalidJob

VERSION = tuple(int(part) for part in release.__version__.split(".")[:2])
_OLDEST_PYTHON = (3, 11)
_HAS_TAGGED_VALUES = VERSION >= (2, 19)

if _HAS_TAGGED_VALUES:
    from ansible._internal._datatag._tags import Origin as OriginTag
    from ansible.template import trust_as_template
    from ansible.utils.vars import transform_to_native_types
else:
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode

    from . import number_origins


class Origin(NamedTuple):
    """Where a value was typed. Lines and columns count from 1."""

    path: str
    line_num: int
    col_num: int


def check_version() -> None:
    """This file has to load on any release, so that the sentence comes before an ImportError.

    It exits, since Ansible's loader would turn an error into a warning, and go on without the plugin.
    """
    if VERSION < (2, 16):
        sys.exit(f"ERROR: jobyard needs ansible-core 2.16 or later, and this is {release.__version__}.")
    if sys.version_info[:2] < _OLDEST_PYTHON:
        sys.exit(f"ERROR: jobyard needs Ansible to run on Python 3.11 or later, and this is {python_version()}.")


def as_template(text: str) -> str:
    """Let Ansible expand the templates in this text, wherever it came from."""
    return trust_as_template(text) if _HAS_TAGGED_VALUES else _plain_text(text)


def render(templar: Any, text: str) -> str:
    """Expand a job file's template. The result stays text, even if it looks like a list."""
    options = {} if _HAS_TAGGED_VALUES else {"convert_data": False}
    if not _HAS_TAGGED_VALUES:
        templar = templar.copy_with_new_env()  # Without jinja2_native, which would parse the result.
    try:
        return _plain_text(str(templar.template(as_template(text), escape_backslashes=False, **options)))
    except AnsibleError as error:
        raise InvalidJob(error.message) from None


def templar_for(templar: Any, variables: Mapping[str, Any]) -> Any:
    """A templar that sees only these variables. Before 2.19 a templar has state, so a thread needs its own."""
    if _HAS_TAGGED_VALUES:
        return templar.copy_with_new_env(available_variables=variables)
    # A copy's lookups would still see the variables of the original.
    return type(templar)(templar._dataloader if hasattr(templar, "_dataloader") else templar._loader, variables)


def native(value: Any) -> Any:
    """The value in Python's own types, with Vault's texts decrypted. Raises AnsibleError if one cannot be."""
    if _HAS_TAGGED_VALUES:
        return transform_to_native_types(value, redact=False)
    if isinstance(value, AnsibleVaultEncryptedUnicode):
        return _plain_text(value.data)
    if isinstance(value, str):
        return _plain_text(value)
    if isinstance(value, Mapping):
        return {native(key): native(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [native(each) for each in value]
    return value


def with_origins_of_numbers(value: object, text_of: Callable[[str], str]) -> object:
    """`text_of` reads a file of Ansible's."""
    return value if _HAS_TAGGED_VALUES else number_origins.marked(value, text_of)


def origin_of(value: Any) -> Origin | None:
    if _HAS_TAGGED_VALUES:
        tag = OriginTag.get_tag(value)
        path, line, column = (tag.path, tag.line_num, tag.col_num) if tag else (None, None, None)
    else:
        path, line, column = getattr(value, "ansible_pos", (None, None, None))
    return Origin(path, line, column) if path and line and column else None


def located(error: AnsibleError) -> str:
    """An error's message, with the file that it is about. From 2.19 only the error's cause knows that."""
    about = getattr(error.__context__, "obj", None)
    if _HAS_TAGGED_VALUES and (origin := about if isinstance(about, OriginTag) else OriginTag.get_tag(about)):
        return f"{origin}: {error.message}"
    return str(error.message)


def holds(task: Any, conditions: Sequence[str | bool], templar: Any, variables: Mapping[str, Any]) -> bool:
    """Whether all conditions of a `when:` are true with these variables. Raises AnsibleError if one is broken."""
    templar = templar_for(templar, variables)
    if _HAS_TAGGED_VALUES:
        return all(templar.evaluate_conditional(condition) for condition in conditions)
    conditional = Conditional(loader=task.get_loader())
    conditional.when = list(conditions)
    return bool(conditional.evaluate_conditional(templar, variables))


def is_pipelining_enabled(action: Any) -> bool:
    """Whether the action's connection takes a command's input on stdin."""
    if VERSION >= (2, 19):
        return bool(action._connection.is_pipelining_enabled())
    return bool(action._is_pipelining_enabled("new"))


def _plain_text(text: str) -> str:
    """str() would keep a subclass, and with it the mark that forbids templating."""
    return str.__str__(text)
