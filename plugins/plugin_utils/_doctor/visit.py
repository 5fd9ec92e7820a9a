"""One host's part in `jobyard doctor`. Every host ends a step before any begins the next."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Any

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._doctor.findings import Finding, failed, ok, skipped, warning
from ...module_utils._job.errors import InvalidJob, JobError
from ...module_utils._job.words import some
from .._engine.site import credentials_of, fit_to_target
from .._notes import Notes
from .._play import Play
from .._remote import Remote
from . import access, trial_job

# How long a machine gets to clear away a login's processes.
_AFTER_LOGOUT = 2


class Visit:
    def __init__(self, remote: Remote, play: Play, notes: Notes) -> None:
        self._remote, self._hosts, self._me, self._notes = remote, play.hosts, play.me, notes
        self._own: dict[str, Any] = notes.get(f"host {play.me}") or {"findings": []}
        self._findings: list[Finding] = self._own["findings"]
        self._lifetime = 120 + 15 * len(play.hosts)

    def examine(self, is_group: bool) -> None:
        for check in (access.inventory, access.connection):
            self._findings.append(check(self._remote))
        if all(finding["status"] != "failed" for finding in self._findings):
            try:
                self._examine(is_group and len(self._hosts) > 1)
            except InvalidJob as error:
                self._findings[0] = failed("inventory", str(error).rstrip("."), "Correct the inventory.")
            except JobError as error:
                self._findings.append(access.why_no_module(self._remote, error))
        self._notes.put(f"host {self._me}", self._own)

    def _examine(self, has_peers: bool) -> None:
        remote, backend = self._remote, self._remote.site["backend"]
        reply = self._call(
            "examine",
            host=self._me,
            site={**remote.site, "trial": fit_to_target({"name": "jobyard-doctor"}, remote.site)},
            secrets=credentials_of({}, backend, self._me, remote.variable),
            address=remote.address_of(self._me) if has_peers and BACKENDS[backend].uses_inventory_hosts else None,
            lifetime=self._lifetime,
        )
        self._findings += reply.pop("findings")
        self._own |= reply
        if BACKENDS[backend].logout_status:
            self._own["logout"] = "only a connection over ssh can be closed for a trial"
            try:
                with remote.separate_login() as is_separate:
                    if is_separate:
                        self._own |= {**self._call("leave", lifetime=self._lifetime), "left_at": time.time()}
            except JobError as error:  # As where each login asks for a one-time code.
                self._own["logout"] = f"a second login for the trial failed: {error}".rstrip(".")

    def reach(self) -> None:
        listeners = {host: listener for host, listener in self._of_all("listener").items() if host != self._me}
        if self._own.get("listener") and listeners:
            with contextlib.suppress(JobError):  # The last step will find that the host is gone.
                self._notes.put(f"host {self._me}", self._own | self._call("reach", listeners=listeners))

    def conclude(self) -> list[Finding]:
        time.sleep(max(0, self._own.get("left_at", 0) + _AFTER_LOGOUT - time.time()))
        canaries = {name: self._own[name] for name in ("listener", "canary") if self._own.get(name)}
        try:
            alive = self._call("stop", canaries=canaries)["alive"] if canaries else {}
        except JobError as error:
            self._findings.append(failed("connection", str(error).rstrip("."), "It answered before. Try again."))
            return self._findings
        if "logout" in self._own:
            self._findings.append(self._logout(alive.get("canary")))
        if "listener" in canaries:
            self._findings.append(self._peers(alive["listener"]))
        return self._findings

    def run_job(self, timeout: float) -> Finding:
        """It may wait long, so it comes when the canaries have gone."""
        if any(finding["status"] == "failed" and finding["check"] != "peers" for finding in self._findings):
            return skipped("job", "none is tried until the checks above pass")
        if not BACKENDS[self._remote.site["backend"]].has_supervisor:
            return skipped("job", "none is tried where jobyard's supervisor does not run")
        remote = self._remote
        request = trial_job.request(remote.site, self._me, remote.address_of(self._me), remote.variable, timeout)
        try:
            return dict(self._call("job", **request)["finding"])
        except JobError as error:
            mend = f"Try again. If `jobyard list` shows {request['spec']['name']}, cancel and remove it."
            return failed("job", str(error).rstrip("."), mend)

    def _logout(self, has_survived: bool | None) -> Finding:
        verdict = failed if BACKENDS[self._remote.site["backend"]].logout_status == "failed" else warning
        if self._own["doomed"]:
            user, mend = self._own["doomed"]
            return verdict("logout", f"systemd-logind ends the processes of {user} at logout", mend)
        if has_survived is None:
            why = "the next login reached another machine" if "canary" in self._own else self._own["logout"]
            return skipped("logout", f"logind has no rule against jobs here; {why}")
        if has_survived:
            return ok("logout", "a process outlived the login that started it")
        mend = "Ask the administrator what ends them: a logout script, a PAM module, or a container for each login."
        return verdict("logout", "a process was ended with the login that started it", mend)

    def _peers(self, was_listening: bool | None) -> Finding:
        listener = self._own["listener"]
        callers = {host: troubles for host, troubles in self._of_all("troubles").items() if host != self._me}
        troubles = {host: each[self._me] for host, each in callers.items() if self._me in each}
        if not callers:
            return skipped("peers", "no other host of the group could try")
        if not troubles:
            return ok("peers", f"reached at {listener['address']} by {some(list(callers))}")
        if not was_listening:
            return skipped("peers", "the process that was to listen here did not live long enough")
        causes = "; ".join(dict.fromkeys(troubles.values()))
        return failed(
            "peers",
            f"{some(list(troubles))} cannot reach it at {listener['address']} port {listener['port']}: {causes}",
            "Set jobyard_address to the address that the others know it by, and open the ephemeral TCP ports to them.",
        )

    def _of_all(self, key: str) -> dict[str, Any]:
        notes = {host: self._notes.get(f"host {host}") or {} for host in self._hosts}
        return {host: note[key] for host, note in notes.items() if note.get(key) is not None}

    def _call(self, step: str, **request: Any) -> dict[str, Any]:
        return dict(json.loads(self._remote.run_module("_doctor", step=step, request=json.dumps(request))["reply"]))
