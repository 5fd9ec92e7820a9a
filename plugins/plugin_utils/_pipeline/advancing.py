"""The task of a round that submits, and in the last round sums up."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from ...module_utils._job.errors import JobError, Unavailable, error_of_kind
from ...module_utils._job.states import FINAL
from ...module_utils._job.words import some
from .._fall_back import legs_of, passed_on
from .._placement import Placement
from .._play import Play
from .._remote import Remote
from .._report import Report
from .._sending import Parcel, Sender
from .._submission import Submission, accept, failure_text, joiners
from .board import Board, Order, Plan
from .planning import Planner, about

_MOST_ERRORS_SHOWN = 10


class Advancing:
    def __init__(self, remote: Remote, play: Play, report: Report, board: Board) -> None:
        self._remote = remote
        self._play = play
        self._report = report
        self._board = board
        self._sender = Sender(remote, report, board.notes)

    def run(self, again: bool, wait: bool) -> dict[str, Any]:
        """Return the task's result for this host. Its `rounds` is the most that can still follow."""
        play = self._play
        play.check_lockstep()
        plan = play.notes.once("plan", Planner(self._remote, play, self._board, self._sender, again).plan)
        if not plan["orders"] and not (wait and any(map(self._will_end, plan["waiting"].values()))):
            return self._conclude(wait)
        own = {name: order for name, order in plan["orders"].items() if order["hosts"][0] == play.me}
        # A leader comes before its members in the play, so it never waits for a fork that they hold.
        play.notes.once(f"led {play.me}", lambda: self._lead(own, again))
        self._join({name: order for name, order in plan["orders"].items() if play.me in order["hosts"][1:]})
        return {"changed": False, "rounds": self._most_rounds(plan)}

    def _will_end(self, names: list[str]) -> bool:
        """A job that has moved to another target may have to wait for predecessors that were beside it."""
        return bool(names) and all(self._board.step(name)["ticket"]["record"]["state"] != "unknown" for name in names)

    def _submission(self, name: str, order: Order) -> Submission:
        board = self._board
        leg = legs_of(board.surveys[name], self._play)[order["leg"]]._replace(may_pass_on=bool(order["next_target"]))
        return Submission(
            self._remote, self._play, board.jobs[name], leg, partial(board.snapshot, name), order["after"]
        )

    def _lead(self, orders: dict[str, Order], again: bool) -> None:
        launch = self._board.notes.once("launch", lambda: os.urandom(8).hex())
        parcels = {}
        try:
            for name, order in orders.items():
                with about(name):
                    placement = Placement(order["hosts"], order["may_start"])
                    parcels[name] = self._submission(name, order).to_lead(placement, again, launch)
                parcels[name].request["behind"] = order["behind"]
            for name, reply in self._sender.send("submit", parcels) if parcels else ():
                self._take(name, orders[name], parcels[name], reply)
        except JobError as error:
            self._board.put_error(error)

    def _take(self, name: str, order: Order, parcel: Parcel, reply: dict[str, Any]) -> None:
        if "record" in reply:
            ticket = accept(self._report, parcel, reply)
            self._board.put_step(name, {"leader": self._play.me, "ticket": ticket, "feed": None})
        elif "error" in reply:
            error = error_of_kind(**reply["error"])
            if isinstance(error, Unavailable) and order["next_target"]:
                self._report.warning(f"{name}: {passed_on(parcel.request['target'], order['next_target'], error)}")
                self._board.pass_on(name, order["leg"])
            else:
                self._board.put_error(error, name)

    def _join(self, orders: dict[str, Order]) -> None:
        """A failure is left for the leader, which takes the run back."""
        board, me = self._board, self._play.me
        for leader in {order["hosts"][0] for order in orders.values()}:
            self._play.notes.wait(f"led {leader}", leader)
        tickets = {name: board.step(name)["ticket"] for name in orders if board.has_step(name)}
        tickets = {name: ticket for name, ticket in tickets.items() if me in joiners(orders[name]["hosts"], ticket)}
        failures: dict[str, Any] = {}
        try:
            parcels = {name: self._submission(name, orders[name]).to_join(tickets[name]) for name in tickets}
            for name, reply in self._sender.send("join", parcels) if parcels else ():
                failures[name] = reply.get("error")
        except JobError as error:
            failures = dict.fromkeys(tickets, {"kind": error.kind, "message": str(error)}) | failures  # noqa: RUF024
        board.notes.put(f"unjoined {me}", {name: error for name, error in failures.items() if error})

    def _most_rounds(self, plan: Plan) -> int:
        """Each round but the last submits a job, moves one on in its list of targets, or sees one end."""
        is_sure = not any(order["next_target"] for order in plan["orders"].values())
        surveys = [each for name, each in self._board.surveys.items() if not (is_sure and name in plan["orders"])]
        return 1 + sum(2 * len(each.target) if isinstance(each.target, list) else 2 for each in surveys)

    def _conclude(self, wait: bool) -> dict[str, Any]:
        board, is_check = self._board, self._remote.task.check_mode
        tickets = [board.step(name)["ticket"] for name in board.jobs if board.has_step(name)]
        records = [ticket["record"] for ticket in tickets]
        result = {"changed": any(record["changed"] for record in records), "jobs": records, "rounds": 0}
        is_speaker = self._play.notes.once("speaker", lambda: self._play.me) == self._play.me
        if is_speaker:
            self._report.records(records, self._play.me)
            self._tell_of_unsent()
            if self._remote.task.diff:
                result["diff"] = [_titled_diff(ticket) for ticket in tickets if ticket["record"]["changed"]]
        errors = board.errors()
        if errors:
            raise _summed_up(errors, [record["name"] for record in records if record["state"] not in FINAL], is_check)
        failures = [record for record in records if record["state"] != "succeeded"] if wait and not is_check else []
        if failures:
            result |= {"failed": True, "msg": "\n".join(map(failure_text, failures[:_MOST_ERRORS_SHOWN]))}
        return result

    def _tell_of_unsent(self) -> None:
        unsent = [name for name in self._board.graph if not self._board.has_step(name)]
        if unsent and not self._board.errors():
            self._report.warning(
                f"Not submitted yet: {some(unsent)}. Across targets, after advances only while run is attached. "
                "Run the same jobs again to go on."
            )


def _titled_diff(ticket: dict[str, Any]) -> dict[str, str]:
    return {**ticket["diff"], "before_header": ticket["record"]["name"], "after_header": ticket["record"]["name"]}


def _summed_up(errors: list[JobError], active: list[str], is_check: bool) -> JobError:
    lines = [str(error) for error in errors[:_MOST_ERRORS_SHOWN]]
    if errors[_MOST_ERRORS_SHOWN:]:
        lines.append(f"And {len(errors) - _MOST_ERRORS_SHOWN} more errors.")
    if active and not is_check:
        lines.append(f"What was submitted goes on: {some(active)}. A repeat picks up from here.")
    return error_of_kind(errors[0].kind, "\n".join(lines))
