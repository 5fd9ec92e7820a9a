"""A DML script under Apache SystemDS: the command, the heap, and the errors that its exit code hides."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ..._job.types import Cause, DmlBlock, Intent

_ERROR = re.compile(r"\x1b\[31m\nAn Error Occurred : \n(.*?)\n?(?:\x1b\[0m\n|\Z)", re.DOTALL)
_STOP = re.compile(r"^ *DMLScriptException -- (.*)", re.DOTALL | re.MULTILINE)
_BAD_OPTIONS = re.compile(r"ERROR api\.DMLScript: ((?:Parsing Exception|Mutually exclusive options) .*)")
_STATISTICS = "\nSystemDS Statistics:\n"  # Follows the script's own output, however the script has ended.
_MAIN_FRAME = "\tat org.apache.sysds.api.DMLScript.main("
_THROWN = re.compile(
    r'^(?:Exception in thread "main" |(Caused by: ))?'
    r"(?:[\w$]+\.)+([\w$]*(?:Exception|Error))(?:: (.*?))?\n\t(?:at|\.\.\.) ",
    re.DOTALL | re.MULTILINE,
)
# What to add to a message that holds these words.
_MENDS = {
    "Parsing Exception": "Mend dml.options.",
    "Mutually exclusive options": "Look for a misspelt word in dml.options, which SystemDS takes for -s or -w.",
    "org/apache/commons/codec": "Set HADOOP_HOME in jobyard_env or setup, or put commons-codec's jar into CLASSPATH.",
    "Incomplete HDFS URI": "Set HADOOP_CONF_DIR in jobyard_env or setup, or name the NameNode in the path.",
}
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


def jvm(java: str, home: str, heap: int, hadoop_paths: Sequence[str]) -> list[str]:
    memory = [f"-Xmx{heap}m", f"-Xms{heap}m", f"-Xmn{heap // 10}m", "-XX:+ExitOnOutOfMemoryError"]
    # Its own come first, since a site's log4j.properties could hide the errors that `failure` looks for.
    class_path = os.pathsep.join([f"{home}/SystemDS.jar", f"{home}/lib/*", *hadoop_paths])
    options = ["-Dfile.encoding=UTF-8", "--add-modules=jdk.incubator.vector", "-cp", class_path]
    return [java, *memory, *options, "org.apache.sysds.api.DMLScript"]


def words(script: str, config: str | None, options: Sequence[str]) -> list[str]:
    """Of an option that is given twice, SystemDS takes the first."""
    return [*options, "-f", script, "-exec", "singlenode", *(["-config", config] if config else [])]


def arguments(settings: DmlBlock, point: Mapping[str, str]) -> list[str]:
    given = settings.get("args") or {}
    if isinstance(given, list):
        return ["-args", *given]
    named = [f"{name}={value}" for name, value in {**given, **point}.items()]
    return ["-nvargs", *named] if named else []


def failure(exit_code: int, output: str, heap: int) -> Cause | None:
    """Read the end of the output, since SystemDS exits with 0 after stop() and after errors."""
    if exit_code == _OUT_OF_MEMORY and "OutOfMemoryError" in output:
        return {"reason": "oom", "message": f"SystemDS ran out of its heap of {heap} MiB. Raise resources.memory."}
    errors = _ERROR.findall(output) or _BAD_OPTIONS.findall(output) or _traces(output)
    if not errors:
        return None
    stop = _STOP.search(errors[-1])
    if stop:
        return {"reason": "error", "message": stop[1][:2000]}
    # An error of the NameNode's comes with the server's own trace.
    lines = [line for line in errors[-1].splitlines() if line.strip("- ") and not line.startswith("\tat ")]
    message = " ".join(map(str.strip, lines))[:2000]
    mend = next((mend for sign, mend in _MENDS.items() if sign in message), None)
    return {"reason": "error", "message": f"{message.rstrip('.')}. {mend}" if mend else message}


def _traces(output: str) -> list[str]:
    """Java's traces that have ended SystemDS, worded as its own errors are.

    It prints a trace instead of its error if any word of its command holds "-debug", as a job's name may.
    """
    end = output.rpartition(_STATISTICS)[2]
    if _MAIN_FRAME not in end:
        return []
    traces: list[list[str]] = []
    for is_cause, name, message in _THROWN.findall(end):
        if not (is_cause and traces):
            traces.append([])
        traces[-1].append(f"{name} -- {message}")
    return ["\n".join(trace) for trace in traces]


def operator_estimates(explanation: str) -> tuple[list[int], int]:
    """From `-explain hops`: the estimates in MiB, and how many operators give a matrix of unknown size.

    The compiler assumes the worst for those, and so for the operators that read them.
    """
    operators = list(_OPERATOR.finditer(explanation))
    unsized = {each["id"] for each in operators if "-1" in each.group("rows", "columns") and each["result"] not in "0-"}
    known = [each for each in operators if unsized.isdisjoint([each["id"], *(each["inputs"] or "").split(",")])]
    return sorted({int(each["total"]) for each in known if each["total"].isdigit()}), len(unsized)
