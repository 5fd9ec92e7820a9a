"""What is the same for every scheduler that has a qsub: whose options count, which are refused, and the submit."""

from __future__ import annotations

import math
import os
import re
from abc import abstractmethod

from ...._job.batch_script import script_of
from ...._job.types import SchedulerRequest, Spec
from ...._job.units import seconds
from ...._store.store import Run
from ...base import Refused
from ..limits import MOST_TASKS, check_checkpoint, span_of
from ..standard.dialect import StandardDialect, Submission, batch_script
from .options import Layers, Options, QsubBlock, Syntax, as_words


class QsubDialect(StandardDialect):
    submit_command = "qsub"
    cancel_command = "qdel"
    syntax: Syntax

    @abstractmethod
    def own_options(self, part: Run, behind: list[str], options: Options) -> Options:
        """What a submission needs on top of `options`: its array, and the wait for the jobs in `behind`."""

    def layers_of(self, spec: Spec) -> Layers:
        """The inventory's defaults, the script's directives and `time`; and above them, the job's block."""
        syntax = self.syntax
        below = {**syntax.of_block(self.block_in(self.site)), **syntax.of_script(script_of(spec))}
        if "time" in spec:  # In whole minutes, so that a short limit is the supervisor's, and begins with the ranks.
            below[f"-l {syntax.limit}"] = [str(math.ceil(seconds(spec["time"]) / 60) * 60)]
        layers = Layers(below, syntax.of_block(self.block_in(spec)))
        self._check(spec, layers)
        return layers

    def _check(self, spec: Spec, layers: Layers) -> None:
        syntax, name, script, given = self.syntax, self.syntax.name, script_of(spec), layers.around({})
        own: QsubBlock = self.block_in(spec)
        if script and "-S" not in given and not script.startswith("#!"):
            raise Refused(f"{name}.script: it names no interpreter. Make #!/bin/bash its first line.")
        if not script and "args" in own:
            raise Refused(f"{name}.args: needs script, which they are passed to.")
        if syntax.array in given and ("matrix" in spec or syntax.array not in syntax.of_script(script)):
            raise Refused(
                f"{name}: {syntax.array} belongs among a script's {syntax.prefix} lines, in a job without matrix. "
                "Use one of the two."
            )
        for option, mend in syntax.for_scripts.items():
            if option in given and not script:
                raise Refused(f"{name}.options: {option} does not go with `run`. {mend}")
        for secret in set(spec.get("secrets", ())).intersection(re.split("[,=]", given.get("-v", [""])[0])):
            raise Refused(f"{name}: -v would show the secret {secret} to all. Remove it; the job gets it anyway.")
        for option, field in syntax.for_fields.items():
            if option in layers.above:
                raise Refused(f"{name}.options: a change of {option} would not run the job again. Use {field}.")
        self._check_checkpoint(spec, syntax.limit_of(given))

    def _check_checkpoint(self, spec: Spec, limit: float) -> None:
        check_checkpoint(spec, limit, self.syntax.limit, f"{limit:g}s")

    def request_of(self, nodes: int, options: Options) -> SchedulerRequest:
        logs = [os.path.dirname(options[name][0]) for name in ("-o", "-e") if name in options]
        return {
            "nodes": nodes,
            "words": as_words(options),
            "log_folders": [folder for folder in logs if not re.search(r"[$~:,]", folder)],
            "variables": [each.partition("=")[0] for each in options.get("-v", [""])[0].split(",") if "=" in each],
            "tasks": self._indices(options[self.syntax.array][0]) if self.syntax.array in options else [],
        }

    def _indices(self, array: str) -> list[int]:
        span = span_of(array)
        if not 0 < len(span) <= MOST_TASKS or span.start < self.first_slot:
            raise Refused(
                f'{self.syntax.name}: "{self.syntax.array} {array}" is not an array of at most {MOST_TASKS:,} tasks. '
                "Write 1-15 or 1-15:2."
            )
        return list(span)

    def options_of(self, part: Run) -> Options:
        return self.syntax.parse(part.intent["scheduler_request"]["words"])

    def asked_limit(self, part: Run) -> float:
        return self.syntax.limit_of(self.options_of(part))

    def submission(self, part: Run, behind: list[str], is_first: bool) -> Submission:
        intent, syntax = part.whole.intent, self.syntax
        dropped = () if is_first else (*syntax.first_submission_only, syntax.array)
        options = {name: values for name, values in self.options_of(part).items() if name not in dropped}
        options.setdefault("-r", ["y"])
        if not script_of(intent["spec"]):  # It would leave two empty files in the starting folder.
            options.update({"-o": ["/dev/null"], "-j": [syntax.joined]})
        # Only the name is both ours to choose and shown in a listing.
        options.update({"-N": [f"jy.{intent['spec']['name']}.{intent['key']}"], "-S": ["/bin/sh"]})
        options.update(self.own_options(part, behind, options))
        return Submission([self.submit_command, *as_words(options), str(batch_script(part))])

    def check_new_limits(self, run: Run, spec: Spec) -> None:
        limit = self.asked_limit(run)
        self._check_checkpoint(spec, limit)
        wanted = seconds(spec["time"]) if "time" in spec else math.inf
        if spec.get("time") != run.current_spec().get("time") and wanted > limit:
            raise Refused(f"{self.label} cannot raise the limit of a job, which is {limit:g}s.")


def tag_in(name: str) -> str:
    """For a listing: the tag of the job that has this name."""
    return f"jobyard:{name.rpartition('.')[2]}:0:"
