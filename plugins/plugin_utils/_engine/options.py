"""The options of the engine's verbs, once they have been checked. _job/options.py says what each means."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.kinds import Field, block
from ...module_utils._job.options import CONTROL_OPTIONS, INFO_OPTIONS, SUBMIT_OPTIONS
from ...module_utils._job.types import Params
from .._jobfile.paths import typed_path


class SubmitOptions(TypedDict):
    again: bool
    wait: bool


class InfoOptions(TypedDict):
    name: NotRequired[str]
    run: NotRequired[int]
    wait: bool
    timeout: NotRequired[str]
    logs: bool
    attempt: NotRequired[int]
    rank: NotRequired[int]
    tail: NotRequired[int]
    point: NotRequired[str | Params]
    timelines: bool
    sort: NotRequired[str]
    best: NotRequired[str]
    dest: NotRequired[Path]
    outputs: NotRequired[list[str]]


class ControlOptions(TypedDict):
    name: NotRequired[str]
    operation: Literal["cancel", "retry", "remove"]
    force: bool
    purge: bool
    older_than: NotRequired[str]
    set: NotRequired[list[str]]
    run: NotRequired[int]
    wait: bool


def checked_options(given: Mapping[str, object], fields: Mapping[str, Field]) -> Any:
    return block(**fields).check(given)


def submit_options(given: Mapping[str, object]) -> SubmitOptions:
    options: SubmitOptions = checked_options(given, SUBMIT_OPTIONS)
    return options


def info_options(given: Mapping[str, object], folder: str) -> InfoOptions:
    options: InfoOptions = checked_options(given, INFO_OPTIONS)
    if "dest" in options:
        options["dest"] = typed_path(folder, str(options["dest"]))
    return options


def control_options(given: Mapping[str, object]) -> ControlOptions:
    for option in ("name", "older_than"):
        # As from a variable that is not set. It would count as absent, and far more would be removed.
        if given.get(option) == "":
            raise InvalidJob(f"{option}: is empty. Give it a value, or leave it out.")
    options: ControlOptions = checked_options(given, CONTROL_OPTIONS)
    if "older_than" in options and options["operation"] != "remove":
        raise InvalidJob(f"older_than: goes with remove, not with {options['operation']}.")
    return options
