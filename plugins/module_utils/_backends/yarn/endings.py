"""YARN's exit codes and diagnostics, put into words."""

from __future__ import annotations

import re

from ..._job import states
from ..._job.types import Outcome, Reason
from .resource_manager import ApplicationReport
from .web import gist

ENDED = ("FINISHED", "FAILED", "KILLED")
ANONYMOUS = "dr.who"
ANONYMOUS_CAUSE = f"the ResourceManager ignores user.name, and runs jobs as {ANONYMOUS}, who cannot read their files"
ANONYMOUS_MEND = "The site has to add AuthenticationFilterInitializer to hadoop.http.filter.initializers"
_BY_YARN: dict[int, tuple[Reason, str]] = {
    -100: ("lost", "was aborted, as when its node is lost"),
    -101: ("lost", "lost its node's disks"),
    -102: ("lost", "was preempted"),
    -103: ("oom", "went over its virtual memory"),
    -104: ("oom", "went over its memory"),
    -105: ("lost", "was killed by its application master"),
    -106: ("lost", "was killed by the ResourceManager"),
    -107: ("lost", "was killed after the application had ended"),
    -108: ("lost", "was killed to make room on its node"),
    -109: ("error", "wrote more log than its node allows"),
}
_USAGE = re.compile(r"Current usage: (.*? physical memory used; .*? virtual memory used)")


def is_by_yarn(code: int) -> bool:
    return code in _BY_YARN


def of_container(subject: str, code: int, diagnostics: str) -> Outcome:
    if code in _BY_YARN:
        reason, what = _BY_YARN[code]
        usage = _USAGE.search(diagnostics)
        advice = f": {usage[1]}. Raise resources.memory" if usage and reason == "oom" else ""
        return states.failed(reason, f"{subject} {what} (YARN exit code {code}){advice}")
    if code > 128:
        return states.failed("lost", f"{subject} was killed by signal {code - 128}")
    what = f"exited with {code}" if code >= 0 else "could not be started"
    return states.failed("error", ": ".join(filter(None, [f"{subject} {what}", _last_words(diagnostics)])))


def of_application(report: ApplicationReport | None) -> Outcome:
    """The outcome of an application that has ended without writing one. It is never a success."""
    if report is None:
        return states.failed("lost", "the ResourceManager no longer knows the application, which left no result")
    diagnostics = report.get("diagnostics") or ""
    if "exceeded the lifetime" in diagnostics:
        return states.failed("timeout", f"reached the longest lifetime that the queue {report['queue']} allows")
    if report.get("user") == ANONYMOUS and "Permission denied" in diagnostics:
        return states.failed("error", f"{ANONYMOUS_CAUSE}. {ANONYMOUS_MEND}")
    if report["state"] == "KILLED":
        return states.cancelled(f"killed in YARN: {gist(diagnostics)}")
    code = re.search(r"exitCode: (-?\d+)", diagnostics)
    if code:
        return of_container("the application master", int(code[1]), diagnostics[code.end() :])
    return states.failed("lost", f"the application ended without a result: {gist(diagnostics)}")


def waiting_message(report: ApplicationReport, nodes: int) -> str:
    if report["state"] != "RUNNING":
        diagnostics = re.sub(r"^\[.*?\] *| *Details ?:.*", "", report.get("diagnostics") or "", flags=re.DOTALL)
        return ": ".join(filter(None, [f"waiting in queue {report['queue']}", gist(diagnostics)]))
    granted = max(0, report.get("runningContainers", 1) - 1)
    return "setting up" if granted >= nodes else f"waiting for containers ({granted} of {nodes})"


def _last_words(diagnostics: str) -> str:
    """A NodeManager quotes the end of the container's stderr, or says why it could not start it."""
    said = diagnostics.partition("For more detailed output")[0]
    _, has_quote, quoted = said.rpartition("bytes of stderr :")
    if has_quote:
        return "".join(quoted.strip().splitlines()[-1:])[:1000]
    return gist(re.sub(r"^.*?Diagnostics: |\[\d{4}-.*?\]", "", said, flags=re.DOTALL))
