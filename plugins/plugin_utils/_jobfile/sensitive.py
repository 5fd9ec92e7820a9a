"""What a workdir does not ship unless `include` names it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ansible import constants, context

_KEY_NAME = re.compile(r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p12|pfx)")
_KEY_SUFFIXES = (".pem", ".key", ".p12", ".pfx")
_PASSWORD_NAME = re.compile(r"\.?vault[-_.]?pass(word)?(\.txt)?")
# A key file is small, and holds little else. A program that merely quotes a key has to be shipped.
_KEY_BYTES = 1 << 16
_PEM_KEY = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY"
_KEY_FILE = re.compile(
    rb"\s*" + _PEM_KEY + rb"|PuTTY-User-Key-File-"
    rb"|\s*(-----BEGIN |Bag Attributes|Certificate:).*\n" + _PEM_KEY + rb"|(#[^\n]*\n)*AGE-SECRET-KEY-1"
    rb'|\s*\{.*"private_key"\s*:\s*"' + _PEM_KEY,
    re.DOTALL,
)


def password_files() -> set[Path]:
    """Those that Ansible has been told of."""
    options = context.CLIARGS
    identities = [*(constants.DEFAULT_VAULT_IDENTITY_LIST or ()), *(options.get("vault_ids") or ())]
    paths = [
        constants.DEFAULT_VAULT_PASSWORD_FILE,
        *(options.get("vault_password_files") or ()),
        *(identity.split("@", 1)[-1] for identity in identities),
        options.get("become_password_file") or constants.BECOME_PASSWORD_FILE,
        options.get("connection_password_file") or constants.CONNECTION_PASSWORD_FILE,
    ]
    return {Path(os.path.realpath(os.path.expanduser(path))) for path in paths if path}


def secret_in(path: Path, size: int, passwords: set[Path]) -> str | None:
    """Say what kind of secret a regular file is, if it is one."""
    if path in passwords or _PASSWORD_NAME.fullmatch(path.name):
        return "a password file"
    if _KEY_NAME.fullmatch(path.name):
        return "a private key"
    if size <= _KEY_BYTES:
        content = path.read_bytes()
        if _KEY_FILE.match(content) or (path.suffix in _KEY_SUFFIXES and re.search(_PEM_KEY, content)):
            return "a private key"
    return None


def names_file(patterns: list[str], name: str) -> bool:
    """Whether patterns that match a file ask for it, as `certs/*.key` does. `certs` and `**` only happen on it."""
    suffix = Path(name).suffix
    if suffix in _KEY_SUFFIXES and any(each.endswith(suffix) for each in patterns):
        return True
    return any(Path(each).name == Path(name).name for each in patterns)


def names_environment(patterns: list[str], folder: Path, links: tuple[Path, ...]) -> bool:
    """Whether a pattern spells out the folder's name, or that of a link which leads into it."""
    names = {folder.name, *(link.name for link in links if link.resolve().is_relative_to(folder))}
    return any(not names.isdisjoint(Path(each).parts) for each in patterns)


def is_virtual_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
