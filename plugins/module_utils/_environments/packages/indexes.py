"""A machine's index settings. Most sites make them for pip, whose files and variables uv does not read."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ..._job.errors import InvalidJob
from ..builder import Builder
from .descriptor import PASSWORD
from .inputs import Inputs, texts_of

_UV_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")
_INDEX_IN_UV_TOML = re.compile(r"^\s*(\[\[index\]\]|(extra-)?index(-url)?\s*=|no-index\s*=\s*true)", re.MULTILINE)
_OWN_DEFAULT_INDEX = re.compile(r"^\s*(-i|--index-url|index-url\s*=|default\s*=\s*true)", re.MULTILINE)
_VARIABLE_OUTSIDE_A_LOGIN = re.compile(r"\$\{(\w+)\}(?![^/\s]*@)")
_YES = ("1", "true", "yes", "on")


class Settings(NamedTuple):
    variables: dict[str, str]
    options: list[str]
    has_site_index: bool


def settings(variables: Mapping[str, str], inputs: Inputs) -> Settings:
    """What uv needs in order to do as pip would. Where the machine has index settings for uv, those count alone."""
    pip, translated = _of_pip(variables), {}
    certificates = pip.get("cert") or variables.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    if certificates and os.path.isfile(certificates):
        translated["SSL_CERT_FILE"] = certificates
    if pip.get("proxy"):
        translated.update(HTTP_PROXY=pip["proxy"], HTTPS_PROXY=pip["proxy"])
    if pip.get("trusted-host"):
        translated["UV_INSECURE_HOST"] = " ".join(pip["trusted-host"].split())
    if _has_index_for_uv(variables):
        return Settings(translated, [], True)
    project_files = inputs["project"]["files"] if "project" in inputs else {}
    texts = [inputs["requirements"], *(text for name, text in project_files.items() if name.endswith(".toml"))]
    if pip.get("index-url") and not any(map(_OWN_DEFAULT_INDEX.search, texts)):
        translated["UV_DEFAULT_INDEX"] = pip["index-url"]
    if pip.get("extra-index-url"):
        translated["UV_EXTRA_INDEX_URL"] = " ".join(pip["extra-index-url"].split())
    # pip passes over a folder that is missing, where uv would fail.
    places = [os.path.expanduser(each) for each in pip.get("find-links", "").split()]
    places = [each for each in places if "://" in each or os.path.exists(each)]
    if places:
        translated["UV_FIND_LINKS"] = ",".join(places)
    options = ["--no-index"] if pip.get("no-index", "").lower() in _YES else []
    return Settings(translated, options, bool(options or translated.keys() & set(_UV_INDEXES)))


def is_offline(variables: Mapping[str, str]) -> bool:
    return variables.get("UV_OFFLINE", "").lower() in _YES


def _config_folders(variables: Mapping[str, str]) -> list[Path]:
    """From the weakest to the strongest."""
    system = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [*map(Path, system), Path(variables.get("XDG_CONFIG_HOME") or home(variables) / ".config")]


def home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HOME") or Path.home())


def uv_files(variables: Mapping[str, str]) -> list[Path]:
    """The system's, and last the user's."""
    return [folder / "uv/uv.toml" for folder in (Path("/etc"), *_config_folders(variables))]


def _has_index_for_uv(variables: Mapping[str, str]) -> bool:
    for path in [Path(variables["UV_CONFIG_FILE"])] if variables.get("UV_CONFIG_FILE") else uv_files(variables):
        with contextlib.suppress(OSError):
            if _INDEX_IN_UV_TOML.search(path.read_text(errors="replace")):
                return True
    return any(map(variables.get, _UV_INDEXES))


def _of_pip(variables: Mapping[str, str]) -> dict[str, str]:
    *system, user = (folder / "pip/pip.conf" for folder in _config_folders(variables))
    paths = [*system, Path("/etc/pip.conf"), home(variables) / ".pip/pip.conf", user]
    named = variables.get("PIP_CONFIG_FILE")
    if named:
        paths = [] if named == os.devnull else [*paths, Path(named)]
    parser = configparser.RawConfigParser(strict=False)
    for path in paths:
        try:
            parser.read(path, encoding="utf-8")
        except (configparser.Error, UnicodeError):  # Its message would show the line, which may hold a password.
            raise InvalidJob(f"packages: {path} cannot be read as pip's settings. Try `pip config list`.") from None
    found = [pair for section in ("global", "install") if section in parser for pair in parser[section].items()]
    found += [(name[4:], value) for name, value in variables.items() if name.startswith("PIP_") and value]
    return {key.lower().replace("_", "-"): value for key, value in found}


def keep_secret(builder: Builder, inputs: Inputs) -> None:
    hide_passwords(builder, [*texts_of(inputs), *builder.variables.values()])


def has_secret_address(variables: Mapping[str, str], inputs: Inputs, secrets: list[str]) -> bool:
    """uv keeps a URL's login out of what it stores, but not its path or its query."""
    names = [*_VARIABLE_OUTSIDE_A_LOGIN.findall("\n".join(texts_of(inputs))), *_UV_INDEXES, "UV_FIND_LINKS"]
    return any(variables.get(name) in secrets for name in names)


def hide_passwords(builder: Builder, texts: Iterable[str]) -> None:
    for password in {password for text in texts for password in PASSWORD.findall(text)}:
        builder.secrets += [password, unquote(password)]
