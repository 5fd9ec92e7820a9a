"""What is handed to sbatch."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ..._job import memory
from ..._job.batch_script import script_of
from ..._job.types import Spec
from ..._store import files
from ..._store.job_dir import starting_folder
from ..._store.store import Run
from ..batch.commands import user_name
from ..batch.queue import tag_of
from . import directives
from .options import Options, as_arguments, effective, options_in_block

# A later attempt must be free of these, and the command line cannot take them back from a script.
_FIRST_SUBMISSION_ONLY = ("hold", "begin", "dependency", "clusters")


class Batch:
    def __init__(self, run: Run, spec: Spec | None = None) -> None:
        self._run = run.whole
        intent = run.whole.intent
        spec = spec or run.whole.current_spec()
        self._header = [line for line in directives.header_of(script_of(spec)) if not directives.is_foreign(line)]
        translated = dict(intent.get("translated_options", {}))
        if "umask" in translated:  # sbatch has no option of its own for it.
            self._header.insert(0, f"#PBS -W umask={translated.pop('umask')}")
        self._directives = {**directives.options_of(self._header), **translated}
        self.options = effective(spec, self._directives, intent["site"]["slurm"])
        self.options.pop("wait", None)
        if "chdir" in spec and "chdir" not in options_in_block(spec):
            self.options.pop("chdir", None)
        if self.options.get("nodes") == "all":
            self.options["nodes"] = str(intent["nodes"])
        # What the job itself asks for goes on the command line, where no SBATCH_* variable outranks it.
        # The batch script was written for the first submit, and stays as it is when the job is changed.
        asked = {*effective(spec, {}, {}), *effective(intent["spec"], {}, {})} if self._directives else set()
        on_command_line = {*asked, *_FIRST_SUBMISSION_ONLY, *translated}
        self._lifted = {
            name
            for name, value in self._directives.items()
            if self.options.get(name) != value or name in on_command_line
        }

    @property
    def has_own_log(self) -> bool:
        """Whether the user expects the output in Slurm's files too."""
        return bool(script_of(self._run.intent["spec"])) or "output" in self.options or "error" in self.options

    def script(self) -> str:
        intent = self._run.intent
        supervise = [intent["python"], "-IS", intent["runtime"], "slurm", str(self._run.path)]
        lines = [
            "#!/bin/bash",  # dash would drop exported functions, such as module.
            *directives.without(self._header, self._lifted),
            f"exec 3>&2 2>>{shlex.quote(str(self._run.supervisor_log))}",
            f"exec {shlex.join(supervise)}" + (' "$1"' if self._run.matrix else ""),
        ]
        return "".join(f"{line}\n" for line in lines)

    @property
    def array_count(self) -> int:
        intent = self._run.intent
        return math.ceil(len(intent["tasks"]) / intent["array_size"]) if self._run.matrix else 1

    @contextlib.contextmanager
    def script_arguments(self, array: int) -> Iterator[list[str]]:
        """Scripts find their folder by the path that sbatch was given, so for that moment a copy is put there."""
        path, folder = self._run.path / "batch.sh", self._run.intent.get("script_folder")
        with contextlib.ExitStack() as stack:
            if folder:
                with contextlib.suppress(OSError):  # The folder may be another's.
                    Path(folder).mkdir(parents=True, exist_ok=True)
                    copy = stack.enter_context(files.draft_beside(Path(folder, path.name)))
                    copy.write_bytes(path.read_bytes())
                    path = copy
            yield [str(path), str(array)] if self._run.matrix else [str(path)]

    def first_arguments(self, ahead: list[str], array: int = 0) -> list[str]:
        """`ahead` holds the ids of the jobs that this one is queued behind."""
        options = {**self._first_options(ahead), **self._sweep_options(array)}
        return self._arguments(options, tag_of(self._run, array), self._run)

    def _first_options(self, ahead: list[str]) -> Options:
        conditions = [str(self.options["dependency"])] if "dependency" in self.options else []
        conditions += ["afterany:" + ":".join(ahead)] if ahead else []
        # A singleton also waits for namesakes that jobyard did not submit, but would run an array's tasks one by one.
        is_single = self._run.intent["spec"]["if_active"] == "queue" and len(self._run.intent.get("tasks", ())) < 2
        if is_single and "singleton" not in "".join(conditions):
            conditions.append("singleton")
        return {**self.options, **({"dependency": ",".join(conditions)} if conditions else {})}

    def piece_arguments(self, positions: range, ahead: list[str], cluster: str | None = None) -> list[str]:
        """For some points of a sweep, all of one array. Later pieces follow the first to its `cluster`."""
        options = self._later_options() if positions.start else self._first_options(ahead)
        if cluster:
            options["clusters"] = cluster
        if self.has_own_log:  # A point's job may be requeued after its end, in order to send more.
            options.setdefault("open-mode", "append")
        array, slot = divmod(positions.start, self._run.intent["array_size"])
        options["array"] = f"{slot}-{slot + len(positions) - 1}"
        return self._arguments(options, tag_of(self._run, array), self._run)

    def _later_options(self) -> Options:
        return {name: value for name, value in self.options.items() if name not in _FIRST_SUBMISSION_ONLY}

    def _sweep_options(self, array: int) -> Options:
        intent = self._run.intent
        if not self._run.matrix:
            return {}
        size = min(intent["array_size"], len(intent["tasks"]) - array * intent["array_size"])
        limit = f"%{intent['spec']['parallel']}" if "parallel" in intent["spec"] else ""
        return {"array": f"0-{max(0, size - 1)}{limit}", **({"hold": True} if self.array_count > 1 else {})}

    def later_arguments(self, after: list[str], part: Run) -> list[str]:
        options = self._later_options()
        if after:
            options["dependency"] = "afterany:" + ":".join(after)
        if self.has_own_log:  # Slurm would wipe what the attempts before have written to a file of the same name.
            options.setdefault("open-mode", "append")
        return self._arguments(
            options if part.slot is None else {**options, "array": str(part.slot)}, tag_of(part), part
        )

    def _arguments(self, options: Options, tag: str, part: Run) -> list[str]:
        options = {**options, "comment": f"{options.get('comment', '')} {tag}".strip(), "parsable": True}
        if memory.is_auto(self._run.intent["spec"]):
            options["mem"] = f"{memory.next_size(part)}M"
        if not self.has_own_log:  # Slurm would leave an empty file in the starting folder.
            options["output"] = str(self._run.path).replace("%", "%%") + "/slurm-%j.out"
        not_in_script = {
            name: value
            for name, value in options.items()
            if name in self._lifted or self._directives.get(name) != value
        }
        return as_arguments(not_in_script)

    def working_folder(self) -> Path:
        return self.submit_folder() / str(self.options.get("chdir", ""))

    def submit_folder(self) -> Path:
        return starting_folder({**self._run.intent, "working_folder": None})

    def log_folders(self) -> list[Path]:
        """In older releases, a job whose log has no folder fails without a word."""
        common = {"%%": "%", "%x": str(self.options["job-name"]), "%u": user_name()}
        patterns = self._log_folder_patterns()
        slots = {task.slot for task in self._run.tasks()} if patterns else ()
        meanings = [{**common, "%a": str(slot)} for slot in slots] or [common]
        names = {
            "".join(known.get(piece, piece) for piece in pieces)
            for pieces in patterns
            for known in meanings
            if all(piece in known for piece in pieces if piece.startswith("%"))
        }
        return [self.working_folder() / name for name in sorted(names)]

    def log_folder_with_id(self) -> str | None:
        """Nobody can make this one before the submit."""
        for pieces in self._log_folder_patterns():
            if any(re.fullmatch(r"%[0-9]*[AJj]", piece) for piece in pieces):
                return "".join(pieces)
        return None

    def _log_folder_patterns(self) -> list[list[str]]:
        files = [str(self.options[name]) for name in ("output", "error") if name in self.options]
        return [re.findall(r"%[0-9]*.?|[^%]+", os.path.dirname(file)) for file in files]
