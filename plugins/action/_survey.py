"""Private: the first task of jobyard's role and playbooks. It reads the job file, and looks for the job."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any

from ..module_utils._job.fields import NAME
from ..module_utils._job.kinds import within
from ..plugin_utils._action import JobAction
from ..plugin_utils._jobfile import loading
from ..plugin_utils._pipeline.planning import about
from ..plugin_utils._placement import node_count
from ..plugin_utils._site import fit_to_target, unread
from ..plugin_utils._survey import is_sought, probe


class ActionModule(JobAction):
    tolerates_silence = True

    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        notes, me = self.play.notes, self.play.me
        subjects = notes.once("subjects", lambda: self._subjects(given))
        pools = [(subject, self.play.pool(subject["target"])) for subject in [*subjects["jobs"], *subjects["outside"]]]
        own = [(subject, pool) for subject, pool in pools if me in pool]
        if own:
            notes.once(f"probe {me}", lambda: self._probe(own, given.get("launching", False), len(pools) > 1))
        first = subjects["jobs"][0]
        outputs = first["job"]["spec"].get("outputs") if first["job"] else None
        return {"changed": False, "notes": str(notes.folder), "name": first["name"], "outputs": outputs}

    def _probe(self, own: list[tuple[dict[str, Any], list[str]]], is_launching: bool, are_several: bool) -> Any:
        site = self.remote.site
        if is_launching:
            self.remote.check_for_submit()
        # With jobyard_backend misspelt, a job would run on the login node itself.
        for name, advice in unread(self.remote.task_vars if is_launching else ()).items():
            warn = partial(self.report.warning, f"jobyard does not read {name}. {advice}")
            self.play.notes.once(f"unread {name}", warn)
        for subject, pool in own if is_launching else []:
            if subject["job"]:
                with about(subject["name"]) if are_several else contextlib.nullcontext():
                    if site["backend"] == "host":
                        node_count(subject["job"]["spec"], pool)
                    if are_several and not isinstance(subject["target"], list):
                        fit_to_target(subject["job"]["spec"], site)  # A refusal should not wait for the job's turn.
        names = dict.fromkeys(subject["name"] for subject, pool in own if is_sought(subject, pool))
        to_launch = [subject["job"] for subject, _ in own if is_launching and subject["job"]]
        return {"backend": site["backend"], "found": probe(self.remote, list(names), to_launch)}

    def _subjects(self, given: dict[str, Any]) -> dict[str, Any]:
        target = str(given["target"]) if given.get("target") else None
        if not given.get("file"):
            name = within("name", NAME.check, given["name"]) if given.get("name") is not None else None
            return {"jobs": [{"job": None, "name": name, "target": target}], "outside": []}
        jobs = loading.load(
            given["file"],
            self.remote.render,
            given.get("set") or [],
            target,
            given.get("folder"),
            is_launching=given.get("launching", False),
        )
        specs = {job["spec"]["name"]: job["spec"] for job in jobs}
        outside = {
            (name, str(spec.get("target"))): {
                "job": None,
                "name": name,
                "target": spec.get("target"),
                "must_exist": True,
            }
            for spec in (specs.values() if jobs[1:] and given.get("launching") else ())
            for name in spec.get("after", ())
            if name not in specs
        }
        if jobs[1:]:
            self.report.several(list(specs))
        own = [{"job": job, "name": job["spec"]["name"], "target": job["spec"].get("target")} for job in jobs]
        return {"jobs": own, "outside": list(outside.values())}
