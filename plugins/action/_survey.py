"""Private: the first task of jobyard's role and playbooks. It reads the job file, and looks for the job."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.fields import NAME
from ..module_utils._job.kinds import within
from ..plugin_utils import _job_file
from ..plugin_utils._action import JobAction
from ..plugin_utils._placement import node_count
from ..plugin_utils._survey import probe


class ActionModule(JobAction):
    tolerates_silence = True

    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        notes, me = self.play.notes, self.play.me
        subject = notes.once("subject", lambda: self._subject(given))
        pool = self.play.pool(subject["target"])
        if given.get("launching") and self.remote.site["backend"] == "host" and me in pool:
            node_count(subject["job"]["spec"], pool)
        if subject["name"] and len(pool) > 1 and me in pool:
            notes.once(f"probe {me}", lambda: probe(self.remote, subject["name"]))
        outputs = subject["job"]["spec"].get("outputs") if subject["job"] else None
        return {"changed": False, "notes": str(notes.folder), "name": subject["name"], "outputs": outputs}

    def _subject(self, given: dict[str, Any]) -> dict[str, Any]:
        target = str(given["target"]) if given.get("target") else None
        if not given.get("file"):
            name = within("name", NAME.check, given["name"]) if given.get("name") is not None else None
            return {"job": None, "name": name, "target": target}
        job = _job_file.load(given["file"], self.remote.render, given.get("set") or [], target, given.get("folder"))
        return {"job": job, "name": job["spec"]["name"], "target": job["spec"].get("target")}
