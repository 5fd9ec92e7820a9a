from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._job.errors import InvalidJob, NoSuchJob, Unreachable
from ..module_utils._job.options import INFO_OPTIONS
from ..module_utils._job.units import seconds
from ..plugin_utils import _fetch
from ..plugin_utils._action import JobAction
from ..plugin_utils._following import Following
from ..plugin_utils._play import BYSTANDER
from ..plugin_utils._runtime import packed_runtime


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        options, me = self.checked(given, INFO_OPTIONS), self.play.me
        if "name" not in options:
            self.tolerates_silence = True
            records = self.remote.call("job_info", {}, "all_jobs")["records"]
            self.report.records(records, me)
            return {"changed": False, "jobs": records}
        survey = self.survey()
        reader, holders = survey.holders() if survey else (me, self.play.hosts)
        if survey and "run" not in options:
            holders = survey.members_of_latest()  # The others have the outputs of earlier runs.
        if me != reader and not (me in holders and "dest" in options):
            return dict(BYSTANDER)
        try:
            records = self._read(options, strict=survey is not None) if me == reader else []
            changed = "dest" in options and self._fetch(options, holders)
        except NoSuchJob:
            if survey and me == reader:
                raise
            return {"changed": False, "job": None, "jobs": []}
        self.report.records(records, me)
        return {"changed": changed, "job": records[-1] if records else None, "jobs": records}

    def _read(self, options: dict[str, Any], strict: bool) -> list[dict[str, Any]]:
        follows = options["wait"] or options["logs"]
        runtime = {"runtime": packed_runtime()} if follows else {}
        found = self.remote.call("job_info", {}, "one_job", name=options["name"], run=options.get("run"), **runtime)
        record = found["record"]
        if not follows:
            return [*found["ahead"], record]
        following = Following(self.remote, self.report, found)
        if options["logs"] and self._has_log(record, options, strict):
            following.show_log(options.get("attempt", record["attempt"]), options.get("rank"), "attempt" in options)
        if not options["wait"]:
            return [following.catch_up()]
        return [following.until_end(seconds(options["timeout"]) if "timeout" in options else None)]

    def _has_log(self, record: dict[str, Any], options: dict[str, Any], strict: bool) -> bool:
        if record["nodes"] is None:
            raise Unreachable(record["message"])
        if options.get("attempt", 1) > record["attempt"]:
            raise InvalidJob(
                f"Run {record['run_number']} has no attempt {options['attempt']}; its last is {record['attempt']}."
            )
        if options.get("rank", 0) >= record["world_size"]:
            raise InvalidJob(f"There is no rank {options['rank']}; the last is {record['world_size'] - 1}.")
        is_here: bool = record["log_host"] in (None, self.play.me)
        if strict and not is_here:
            raise Unreachable(f"The log is on {record['log_host']}, which did not answer or is not in this target.")
        return is_here

    def _fetch(self, options: dict[str, Any], holders: list[str]) -> bool:
        """Each member gives what it has. Where names clash, as on a shared file system, the first host's file wins."""
        folder = _fetch.destination(Path(self.remote.base_folder, Path(options["dest"]).expanduser()), options["name"])
        notes, me = self.play.notes, self.play.me

        def list_outputs() -> dict[str, Any]:
            request = {"name": options["name"], "run": options.get("run"), "outputs": options.get("outputs")}
            return self.remote.call("job_info", {}, "outputs", **request, runtime=packed_runtime())

        listing = notes.once(f"outputs {me}", list_outputs)
        first = next((host for host in holders if host in listing["record"]["hosts"]), me)
        taken = set() if first == me else {file["name"] for file in notes.wait(f"outputs {first}", first)["files"]}
        only_leads = me == listing["record"]["log_host"] and me not in listing["record"]["hosts"]
        wanted = [file for file in listing["files"] if file["name"] not in taken and not only_leads]
        for name in listing["skipped"] if first == me else []:
            self.report.warning(f"{name} was not fetched: it is not a file, or it is a link that leads outside.")
        changed = _fetch.fetch(self.remote, self.report, listing, wanted, folder)
        self.report.fetched(str(folder), [file["name"] for file in wanted])
        return changed
