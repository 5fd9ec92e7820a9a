"""A DML script under Apache SystemDS: the command, the heap, and the errors that its exit code hides."""

from __future__ import annotations

import os
import re
from typing import Any

# Makes a heap of 2 GiB.
DEFAULT_MEMORY = "3G"
_MOST_OVERHEAD = 2048
_ERROR = re.compile(r"\x1b\[31m\nAn Error Occurred : \n(.*?)\n?(?:\x1b\[0m\n|\Z)", re.DOTALL)
_STOP = re.compile(r"^ *DMLScriptException -- (.*)", re.DOTALL | re.MULTILINE)
_BAD_OPTIONS = re.compile(r"ERROR api\.DMLScript: (Parsing Exception .*)")
_OUT_OF_MEMORY = 3  # What -XX:+ExitOnOutOfMemoryError exits with.


def heap_within(container: int) -> int:
    """In MiB. The JVM needs half as much again as its heap, but never more than 2 GiB."""
    return max(container * 2 // 3, container - _MOST_OVERHEAD)


def command(java: str, home: str, heap: int, script: str, config: str | None, args: dict[str, str]) -> list[str]:
    memory = [f"-Xmx{heap}m", f"-Xms{heap}m", f"-Xmn{heap // 10}m", "-XX:+ExitOnOutOfMemoryError"]
    class_path = os.pathsep.join([f"{home}/SystemDS.jar", f"{home}/lib/*"])
    jvm = [java, *memory, "-Dfile.encoding=UTF-8", "--add-modules=jdk.incubator.vector", "-cp", class_path]
    options = ["-f", script, "-exec", "singlenode", *(["-config", config] if config else [])]
    named = ["-nvargs", *(f"{name}={value}" for name, value in args.items())] if args else []
    return [*jvm, "org.apache.sysds.api.DMLScript", *options, *named]


def failure(exit_code: int, output: str, heap: int) -> dict[str, Any] | None:
    """Read the end of the output, since SystemDS exits with 0 after stop() and after errors."""
    if exit_code == _OUT_OF_MEMORY and "OutOfMemoryError" in output:
        return {"reason": "oom", "message": f"SystemDS ran out of its heap of {heap} MiB. Raise resources.memory."}
    errors = _ERROR.findall(output) or _BAD_OPTIONS.findall(output)
    if not errors:
        return None
    stop = _STOP.search(errors[-1])
    lines = [line.strip() for line in errors[-1].splitlines() if line.strip("- ")]
    return {"reason": "error", "message": (stop[1] if stop else " ".join(lines))[:2000]}
