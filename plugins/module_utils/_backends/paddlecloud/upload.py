"""What goes to the service with a job. `--files` keeps only base names, so a workdir goes as one archive."""

from __future__ import annotations

import shutil
import tarfile
from collections import Counter
from pathlib import Path

from ..._programs.paddlerec import submit_script
from ..._programs.variables import as_bytes
from ..._store import job_dir
from ..._store.store import Run
from ..base import Refused
from . import start_script, train
from .block import revealed

_START = "jobyard-start.sh"
# The service runs these around the command, if they are among the files.
_NODE_HOOKS = ("before_hook.sh", "end_hook.sh")


class Upload:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._job_dir = Path(run.intent["job_dir"])
        spec = run.intent["spec"]
        self.job_conf = spec["_paddlecloud"]["job_conf"]
        self._has_archive = bool(run.intent["snapshot"]) and "_packaged" not in spec
        self._command, self._names = self._choice()
        is_bare = "_packaged" in spec and not start_script.has_preparation(run.intent)
        self.script = None if is_bare else start_script.script(run.intent, self._command, self._has_archive)

    def _choice(self) -> tuple[str | list[str], list[str]]:
        """The command, and those files of JOB_DIR that go one by one."""
        spec, chosen = self._run.intent["spec"], self._job_dir / submit_script.CHOICE_FILE
        if "_packaged" not in spec:
            return spec["run"], [name for name in _NODE_HOOKS if (self._job_dir / name).is_file()]
        if chosen.exists():
            return submit_script.choice_in(chosen.read_bytes())
        return spec["_packaged"]["command"], spec["_packaged"]["files"]

    def _files(self) -> list[str]:
        own = [_START] if self.script else []
        if self._has_archive:
            own.append(start_script.ARCHIVE)
        return [*own, *(Path(name).name for name in self._names)]

    def _conf_name(self) -> str:
        return "jobyard-config.ini" if "config.ini" in self._files() else "config.ini"

    def arguments(self) -> list[str]:
        # Only a packaged command, which is one line, can do without the script.
        command = f"bash {_START}" if self.script else str(self._command)
        return train.arguments(self._run.intent, command, self._conf_name(), self._files())

    def write(self, folder: Path) -> None:
        """Fill the folder that the client is to run in. JOB_DIR holds the files, as before_submit has left them."""
        self._check()
        (folder / self._conf_name()).write_bytes(as_bytes(revealed(self.job_conf, self._run.secrets())))
        if self.script:
            (folder / _START).write_bytes(as_bytes(self.script))
        for name in self._names:
            shutil.copy(self._job_dir / name, folder)
        if self._has_archive:
            with tarfile.open(folder / start_script.ARCHIVE, "w:gz", compresslevel=1) as archive:
                for path in sorted(self._job_dir.iterdir()):
                    if path.name != job_dir.NOTES:
                        archive.add(path, path.name, filter=_without_owner)

    def _check(self) -> None:
        if not self._command:
            raise Refused("The submit script has not set g_run_cmd, the command to run.")
        for name in self._names:
            if not (self._job_dir / name).is_file():
                raise Refused(f"g_submitfiles names {name}, which is missing or is not a file.")
        for name, count in Counter(self._files()).items():
            if count > 1:
                raise Refused(f"Two of the files are named {name}, and PaddleCloud keeps no folders. Rename one.")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    # On a node, root would try to give the files to a user of the submitting host.
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
