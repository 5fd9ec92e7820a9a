"""How `ak` and `sk` reach the client, and the masking of credentials in what it says."""

from __future__ import annotations

import configparser
import contextlib
from pathlib import Path
from typing import Literal

from ..._job.types import PaddleCloudBlock
from ..._store.logs import Masker
from .block import STAND_IN, forms_of, revealed

_FOLDER = ".paddlecli"
_OPTIONS: dict[Literal["ak", "sk"], str] = {"ak": "user_ak", "sk": "user_sk"}


class Credentials:
    def __init__(self, settings: PaddleCloudBlock, secrets: dict[str, str], home: Path) -> None:
        self._keys = {key: revealed(settings[key], secrets) for key in _OPTIONS if key in settings}
        self._secrets = secrets
        self._home = home
        self._own = configparser.RawConfigParser(strict=False)
        with contextlib.suppress(configparser.Error):  # Then it is not the layout that we know.
            self._own.read_string(self._text_of(home / _FOLDER / "config"))
        has_known_layout = all(self._own.has_option("token", option) for option in _OPTIONS.values())
        # Nothing says what the client's file holds, unless the user's own copy shows it.
        self.go_by_file = bool(self._keys) and has_known_layout
        self.go_by_argv = bool(self._keys) and not self.go_by_file

    @staticmethod
    def _text_of(path: Path) -> str:
        try:
            return path.read_text("utf-8-sig", "surrogateescape")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return ""

    def arguments(self) -> list[str]:
        return ["--ak", self._keys["ak"], "--sk", self._keys["sk"]] if self.go_by_argv else []

    def furnish(self, home: Path) -> None:
        """Make a home that differs from the user's only in the client's keys. The client may be installed there."""
        (home / _FOLDER).mkdir(parents=True)
        for folder, own in ((Path(), _FOLDER), (Path(_FOLDER), "config")):
            for path in (self._home / folder).glob("*"):
                if path.name != own:
                    (home / folder / path.name).symlink_to(path)
        config = configparser.RawConfigParser()
        config.read_dict(self._own)
        config.read_dict({"token": {option: self._keys[key] for key, option in _OPTIONS.items()}})
        with (home / _FOLDER / "config").open("w", encoding="utf-8", errors="surrogateescape") as file:
            config.write(file)

    def masked(self, text: str) -> str:
        own = [self._own.get("token", option, fallback="") for option in _OPTIONS.values()]
        masker = Masker(forms_of([*(value for name, value in self._secrets.items() if STAND_IN.fullmatch(name)), *own]))
        return masker.feed(text.encode(errors="replace"), last=True).decode(errors="replace")
