"""What the client prints. It mixes prose with JSON, exits with 0 after a refusal, and has shapes that are unknown."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_NETWORK_TROUBLE = re.compile(
    r"Connection ?(refused|reset|aborted|Error)|Max retries exceeded|timed out|Name or service not known"
    r"|name resolution|No route to host|Network is unreachable",
    re.IGNORECASE,
)
# By exit code, how the client turns down its arguments. Its parser is argparse, with messages of its own.
_BAD_ARGUMENTS = {
    1: re.compile(
        r"^error: unknown option .*|^Oops\.\.\..*"
        r"|^Error occurred: (.*\W--[a-z]|the (shell |config )?file |.* of files\b|please set |you should ).*",
        re.MULTILINE,
    ),
    2: re.compile(r"^\S[^:\n]*: error: .*|^Oops, .* is not a valid .*", re.MULTILINE),
}
# Its last word after any exception, whether or not a request has gone out.
_EXCEPTION = re.compile(r"^Error occurred: .*", re.MULTILINE)
_ROW_RULE = re.compile(r"^\W*\d+\. row\W*$|^[ \t]*[-=*]{3,}[ \t]*$")
_PAIR = re.compile(r"[ \t]*(\w+) ?:[ \t]*(.*)")


class Listed(NamedTuple):
    id: str
    name: str
    state: str | None


class Reply(NamedTuple):
    exit_code: int | None  # None if it was killed for taking too long.
    stdout: str
    stderr: str

    @property
    def words(self) -> str:
        lines = [line for stream in (self.stdout, self.stderr) for line in stream.strip().splitlines()[-3:]]
        return self.refusal or " ".join(line.strip() for line in lines) or "the client printed nothing"

    @property
    def refusal(self) -> str | None:
        """The service's or the client's own reason for turning the call down."""
        for document in self._documents():
            if isinstance(document, dict) and str(document.get("code") or 0) not in ("0", "200"):
                return f"{document.get('message') or document.get('msg') or 'no message'} (code {document['code']})"
        pattern = _BAD_ARGUMENTS.get(self.exit_code or 0)
        return self._line_that_matches(pattern) if pattern else None

    @property
    def complaint(self) -> str | None:
        """A refusal, or an error that is not the network's. Such an error may have come after the call took effect."""
        return self.refusal or (self._line_that_matches(_EXCEPTION) if self.exit_code else None)

    def _line_that_matches(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.search(f"{self.stdout}\n{self.stderr}")
        return found[0].strip() if found and not _NETWORK_TROUBLE.search(found[0]) else None

    @property
    def is_network_trouble(self) -> bool:
        is_silent = not self.refusal and self.listing is None
        return is_silent and (self.exit_code is None or bool(_NETWORK_TROUBLE.search(self.stdout + self.stderr)))

    def field(self, name: str) -> str | None:
        """The one value of a key, at any depth, or else in a printed Python dict or a line of `key: value`."""
        if self.refusal:
            return None
        found = {str(each[name]) for each in self._objects() if each.get(name)}
        if not found:
            found = set(re.findall(rf"'{name}': u?'([\w-]+)'", self.stdout))
            found |= {row[name] for row in self._rows() if re.fullmatch(r"[\w-]+", row.get(name, ""))}
        return found.pop() if len(found) == 1 else None

    @property
    def listing(self) -> list[Listed] | None:
        """None unless this is surely a list of jobs, which may be empty."""
        if self.refusal or self.exit_code != 0:
            return None
        jobs = [
            Listed(str(each["jobId"]), str(each["jobName"]), _text_or_none(each.get("jobStatus")))
            for each in (*self._rows(), *self._objects())
            if "jobId" in each and "jobName" in each
        ]
        lists = [each for document in self._documents() for each in _within(document) if isinstance(each, list)]
        is_empty = "No data." in self.stdout.splitlines() or (lists and not any(lists))
        return jobs if jobs or is_empty else None

    @property
    def log_addresses(self) -> dict[int, str]:
        trainers: Any = next((each["trainerList"] for each in self._objects() if each.get("trainerList")), [])
        addresses = {}
        for position, trainer in enumerate(trainers if isinstance(trainers, list) else []):
            if isinstance(trainer, dict) and trainer.get("logUrl"):
                named = re.search(r"trainer-(\d+)", str(trainer.get("resourceName")))
                addresses[int(named[1]) if named else position] = str(trainer["logUrl"])
        return dict(sorted(addresses.items()))

    def _rows(self) -> list[dict[str, str]]:
        """A listing has a line of `key: value` for each field. A rule or a repeated key begins the next job."""
        rows: list[dict[str, str]] = [{}]
        for line in self.stdout.splitlines():
            pair = _PAIR.fullmatch(line.rstrip())
            if _ROW_RULE.match(line) or (pair and pair[1] in rows[-1]):
                rows.append({})
            if pair:
                rows[-1][pair[1]] = pair[2]
        return rows

    def _objects(self) -> list[dict[str, Any]]:
        return [each for document in self._documents() for each in _within(document) if isinstance(each, dict)]

    def _documents(self) -> Iterator[Any]:
        for stream in (self.stdout, self.stderr):
            end = 0
            for start in re.finditer(r"^[ \t]*(\[)|(\{)", stream, re.MULTILINE):
                if start.start() >= end:
                    try:
                        document, end = json.JSONDecoder().raw_decode(stream, start.end() - 1)
                    except ValueError:
                        continue
                    except RecursionError:  # No reply is nested so deeply.
                        break
                    yield document


def _text_or_none(value: Any) -> str | None:
    return None if value is None else str(value)


def _within(value: Any) -> Iterator[Any]:
    yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _within(child)
