"""A DML script under Apache SystemDS: the command, the heap, and the errors that its exit code hides."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ..._job.types import Cause, DmlBlock, Intent

_ERROR = re.compile(r"\x1b\[31m\nAn Error Occurred : \n(.*?)\n?(?:\x1b\[0m\n|\Z)", re.DOTALL)
_STOP = re.compile(r"^ *DMLScriptException -- (.*)", re.DOTALL | re.MULTILINE)
_BAD_OPTIONS = re.compile(r"ERROR api\.DMLScript: (Parsing Exception .*)")
_OUT_OF_MEMORY = 3  # What -XX:+ExitOnOutOfMemoryError exits with.
# The loop ends the block, so that the compiler moves none of the script ahead of the stop. Lines keep their numbers.
PLAN_ONLY = 'stop("plan only"); while(FALSE){} '
_OPERATOR = re.compile(
    r"^-+\((?P<id>\d+)\) .*?(?: \((?P<inputs>[\d,]+)\))? \[(?P<rows>-?\d+),(?P<columns>-?\d+),[-\d,]+\]"
    r" \[\S+,(?P<result>\S+) -> (?P<total>\S+?)(?:MB)?\]",
    re.MULTILINE,
)


class NotInstalled(Exception):
    pass


def settings_of(intent: Intent) -> DmlBlock:
    return {**intent["site"]["dml"], **intent["spec"]["dml"]}


def installation(settings: DmlBlock, environment: Mapping[str, str]) -> tuple[str, str]:
    """The program java, and the folder of SystemDS."""
    home = os.path.expanduser(settings.get("home") or environment.get("SYSTEMDS_ROOT", ""))
    if not os.path.isfile(f"{home}/SystemDS.jar"):
        raise NotInstalled(f"{home} has no SystemDS.jar" if home else "SystemDS was not found")
    return os.path.join(environment["JAVA_HOME"], "bin/java") if environment.get("JAVA_HOME") else "java", home


def command(java: str, home: str, heap: int, script: str, config: str | None, args: dict[str, str]) -> list[str]:
    memory = [f"-Xmx{heap}m", f"-Xms{heap}m", f"-Xmn{heap // 10}m", "-XX:+ExitOnOutOfMemoryError"]
    class_path = os.pathsep.join([f"{home}/SystemDS.jar", f"{home}/lib/*"])
    jvm = [java, *memory, "-Dfile.encoding=UTF-8", "--add-modules=jdk.incubator.vector", "-cp", class_path]
    options = ["-f", script, "-exec", "singlenode", *(["-config", config] if config else [])]
    named = ["-nvargs", *(f"{name}={value}" for name, value in args.items())] if args else []
    return [*jvm, "org.apache.sysds.api.DMLScript", *options, *named]


def failure(exit_code: int, output: str, heap: int) -> Cause | None:
    """Read the end of the output, since SystemDS exits with 0 after stop() and after errors."""
    if exit_code == _OUT_OF_MEMORY and "OutOfMemoryError" in output:
        return {"reason": "oom", "message": f"SystemDS ran out of its heap of {heap} MiB. Raise resources.memory."}
    errors = _ERROR.findall(output) or _BAD_OPTIONS.findall(output)
    if not errors:
        return None
    stop = _STOP.search(errors[-1])
    lines = [line.strip() for line in errors[-1].splitlines() if line.strip("- ")]
    return {"reason": "error", "message": (stop[1] if stop else " ".join(lines))[:2000]}


def operator_estimates(explanation: str) -> tuple[list[int], int]:
    """From `-explain hops`: the estimates in MiB, and how many operators give a matrix of unknown size.

    The compiler assumes the worst for those, and so for the operators that read them.
    """
    operators = list(_OPERATOR.finditer(explanation))
    unsized = {each["id"] for each in operators if "-1" in each.group("rows", "columns") and each["result"] not in "0-"}
    known = [each for each in operators if unsized.isdisjoint([each["id"], *(each["inputs"] or "").split(",")])]
    return sorted({int(each["total"]) for each in known if each["total"].isdigit()}), len(unsized)
