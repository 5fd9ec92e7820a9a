"""Apache SINGA 0.x: the command line that its binary expects, and its site's conf/singa.conf."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ..._job.errors import InvalidJob
from ..._job.typed import known
from ..._job.types import Command, Intent, SingaBlock, Site, Spec
from ..._store import files
from ..._store.data_root import refuse_variable
from ..._store.job_dir import starting_folder
from ..._store.store import Run, target_path

# An id must fit a C int. singatool counts from 0, so jobs that it numbers on the same ZooKeeper stay far below.
_FIRST_ID = _IDS = 1_000_000_000
_STRING = r""""[^"\n]*"|'[^'\n]*'"""
# Comments and other strings are matched only to be passed over.
_SETTING = re.compile(rf"(\w+)\s*:\s*({_STRING})|#[^\n]*|{_STRING}")


class Installation(NamedTuple):
    zookeeper_host: str = "localhost:2181"
    log_dir: str = "/tmp/singa-log/"


def installation_in(singa_conf: str) -> Installation:
    settings = {key: value[1:-1] for key, value in _SETTING.findall(singa_conf) if key in Installation()._asdict()}
    return Installation(**settings)


def _settings(spec: Spec, site: Site) -> SingaBlock:
    return {**site["singa"], **spec["singa"]}


def singa_conf_of(intent: Intent) -> Path:
    return starting_folder(intent) / "conf/singa.conf"


def installation_of(intent: Intent) -> Installation:
    return installation_in(os.fsdecode(singa_conf_of(intent).read_bytes()))


def profile_script(intent: Intent) -> str | None:
    profile = starting_folder(intent) / "conf/profile"
    # SINGA's launcher goes on whatever fails in it.
    return f"source {shlex.quote(str(profile))} || :" if os.path.isfile(profile) else None


def job_id(intent: Intent, attempt: int) -> int:
    """Every node works out the same id from the run's random key."""
    return _FIRST_ID + (int(intent["key"], 16) + attempt) % _IDS


def resumes(intent: Intent, attempt: int) -> bool:
    return bool(intent["spec"]["resume"] or intent["is_retry"] or attempt > 1)


def passes_host(intent: Intent) -> bool:
    return _settings(intent["spec"], intent["site"]).get("pass_host", True)


def job_conf_of(run: Run) -> Path | None:
    """Where this host has its copy."""
    typed = run.intent["spec"]["singa"].get("conf")
    return run.path / "singa-conf" / os.path.basename(typed) if typed else None


def command(run: Run, attempt: int, ip_address: str) -> list[str]:
    intent, job_conf = run.intent, job_conf_of(run)
    settings = _settings(intent["spec"], intent["site"])
    return [
        os.path.expanduser(settings.get("exec", "./singa")),
        *settings.get("args", []),
        *(["-resume"] if resumes(intent, attempt) else []),
        *["-singa_conf", str(singa_conf_of(intent)), "-singa_job", str(job_id(intent, attempt))],
        *(["-conf", str(job_conf)] if job_conf else []),
        *(["-host", ip_address] if passes_host(intent) else []),
    ]


def prepared(run: Run, attempt: int) -> Command:
    return known(files.read(run.command_file(attempt), Command))


def home_on(host: str, spec: Spec, site: Site) -> str:
    home = _settings(spec, site).get("home")
    if not home:
        raise InvalidJob(f"singa.home: give SINGA's folder on {host}, here or as home in jobyard_singa.")
    refuse_variable("singa.home", home)
    if not target_path(home).is_dir():
        raise InvalidJob(f"singa.home: {home} is not a folder on {host}.")
    return str(target_path(home))
