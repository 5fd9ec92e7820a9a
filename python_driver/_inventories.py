"""Which inventory the command takes, and which names an inventory has."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

DEFAULT = "~/.config/jobyard/inventory.yml"
_ANSIBLES_DEFAULT = Path("/etc/ansible/hosts")
_CONFIGURATION_FILES = ("ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")


def default_path() -> Path:
    return Path(os.path.expanduser(DEFAULT))


def default_applies() -> bool:
    """To a command without -i."""
    return has_content(default_path()) and not is_given_by_ansible()


def is_given_by_ansible() -> bool:
    return _is_configured() or has_content(_ANSIBLES_DEFAULT)


def _is_configured() -> bool:
    has_file = any(os.path.exists(os.path.expanduser(each)) for each in _CONFIGURATION_FILES)
    if not has_file and not os.environ.keys() & {"ANSIBLE_CONFIG", "ANSIBLE_INVENTORY"}:
        return False  # Ansible's own answer costs a fifth of a second.
    try:
        from ansible.config.manager import ConfigManager

        return bool(ConfigManager().get_config_value_and_origin("DEFAULT_HOST_LIST")[1] != "default")
    except Exception:  # The playbook will meet the same fault, and report it.
        return True


def has_content(path: Path) -> bool:
    """A file of comments, as distributions install in /etc/ansible, is no inventory."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return os.path.exists(path)
    return bool(re.search(r"^[ \t]*(?!---\s*$)[^\s#;]", text, re.MULTILINE))


def names_in(sources: Sequence[str]) -> tuple[list[str], list[str]]:
    """The hosts, and the groups that have any. Without sources, those of Ansible's own inventory.

    Nothing is said of what cannot be read, since that would land in the middle of a line that Tab completes.
    """
    with open(os.devnull, "w") as void, contextlib.redirect_stderr(void), contextlib.suppress(Exception, SystemExit):
        from ansible import constants
        from ansible.inventory.manager import InventoryManager
        from ansible.parsing.dataloader import DataLoader
        from ansible.plugins.loader import init_plugin_loader

        init_plugin_loader()
        inventory = InventoryManager(DataLoader(), [*map(os.path.expanduser, sources)] or constants.DEFAULT_HOST_LIST)
        return [*inventory.hosts], [name for name, group in inventory.groups.items() if group.get_hosts()]
    return [], []
