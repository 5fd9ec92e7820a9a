"""What the soak does to one job: rounds of submits that race and are cut, with kills and cancels in between."""

import json
import random
import threading
import time
from concurrent.futures import Future
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._job.states import FINAL

from .faults import Faults, Submits, victims_in
from .jobs import Job
from .sites import Site
from .submitters import Answer, Command, Record, Session
from .tally import Breach, Fault, Figure, Tally

SUBMITS_PER_JOB = 20
TIMEOUT_S = 300
_COMMAND_SHARE = 0.02
# Each round's fault, by weight. A kill on the target fires only in a round that starts a run.
_FAULTS = {
    None: 45,
    Fault.SUBMITTER: 25,
    Fault.RUNTIME: 10,
    Fault.SSH: 7,
    Fault.FREEZE: 7,
    Fault.PYTHON: 2,
    Fault.ANSIBLE: 2,
    Fault.SESSION: 2,
}
_FIGURE_OF_ERROR = {"Conflict": Figure.CONFLICTS, "InvalidJob": Figure.REFUSED}
# Builders do not say whose they are, so only one job at a time has its first build.
_building = threading.Lock()


class Story:
    def __init__(self, site: Site, sessions: list[Session], tally: Tally, seed: int, number: int) -> None:
        self._site, self._sessions, self._tally = site, sessions, tally
        self._dice = random.Random(f"{seed}/{site.backend}/{number}")
        self.job = Job(site, number, self._dice)
        self.agains = 0
        self.answered: list[Record] = []  # Every record that a call has returned.
        self._faults = Faults(site, self.job, tally, self.note)
        self._last_thaw = 0.0

    def play(self) -> None:
        left = SUBMITS_PER_JOB
        if self.job.has_packages:
            left -= self._race_to_build()
        while left:
            left -= self._round(min(left, self._dice.choice([1, 2, 3, 4, 5])))
            self._interlude()
            self._site.has_scheduler.wait()  # Or an outage would use up all the job's submits.
        # A request that was frozen on its way may yet arrive.
        time.sleep(max(0, self._last_thaw + 1 - time.monotonic()))

    def note(self, text: str) -> None:
        """This log tells how a breach came about. It is also searched for the secret."""
        with (self.job.witness.path / "story.log").open("a") as log:
            log.write(f"{time.time():.3f} {text}\n")

    def answer_to(self, verb: str, call: Future[Answer]) -> Answer:
        try:
            answer = call.result(2 * TIMEOUT_S)
        except TimeoutError:
            answer = Answer(error="crash", text=f"no answer in {2 * TIMEOUT_S} s")
        self.note(f"{verb}: {json.dumps(answer)}")
        if answer.error == "crash":
            self._tally.report([(Breach.CRASH, f"{self.job.name}: {verb}: {answer.text}")])
        if answer.record:
            self.answered.append(answer.record)
        return answer

    def _race_to_build(self) -> int:
        with _building:
            submits = [self._submit(session, self.job.fields(), False) for session in self._sessions]
            self._faults.disturb_builders(submits, self._dice.uniform(0, 0.3), kills=self._dice.random() < 0.6)
            return self._await(submits)

    def _round(self, count: int) -> int:
        dice, known = self._dice, self._faults.intents()
        (fault,) = dice.choices(list(_FAULTS), list(_FAULTS.values()))
        sessions = [self._session() for _ in range(count)]
        victims = victims_in(sessions[-1], fault)
        submits: Submits = []
        commands: list[Command] = []
        for session in sessions:
            fields, again = self.job.fields(int(dice.random() < 0.06)), dice.random() < 0.04
            self.agains += again
            if dice.random() < _COMMAND_SHARE:
                commands.append(Command(self._site, fields, again))
                submits.append(commands[-1].answer)
                self._tally.count(Figure.COMMANDS)
            else:
                submits.append(self._submit(session, fields, again))
        delay, is_long = dice.random() ** 2 * 0.1, dice.random() < 0.2
        if fault in (Fault.SUBMITTER, Fault.RUNTIME):
            self._faults.kill_on_target(fault, known, submits, delay)
        elif fault is Fault.FREEZE:
            time.sleep(delay)
            self._faults.freeze(sessions[-1], victims, submits[-1], is_long)
        elif fault:
            self._faults.kill_session(fault, victims, submits[-1], delay)
        for command in commands:
            if dice.random() < 0.5:
                self._faults.kill_command(command, dice.uniform(0, 4))
        return self._await(submits)

    def _session(self) -> Session:
        """One that is not frozen, if there is one."""
        first = self._dice.randrange(len(self._sessions))
        in_turn = self._sessions[first:] + self._sessions[:first]
        return next((each for each in in_turn if each.frozen_until < time.monotonic()), in_turn[0])

    def _submit(self, session: Session, fields: dict[str, Any], again: bool) -> Future[Answer]:
        def note_thaw(_: object) -> None:
            self._last_thaw = max(self._last_thaw, session.frozen_until)

        self.note(f"submitting in session {session.name}, again={again}")
        submit = session.call("submit", self.job.name, job=fields, again=again)
        submit.add_done_callback(note_thaw)
        return submit

    def _await(self, submits: Submits) -> int:
        for submit in submits:
            answer = self.answer_to("submit", submit)
            if answer.record:
                self._tally.count(Figure.STARTED if answer.record["changed"] else Figure.ATTACHED)
            else:
                self._tally.count(_FIGURE_OF_ERROR.get(answer.error, Figure.CUT), detail=answer.text)
        self._tally.count(Figure.SUBMITS, len(submits))
        if len(submits) > 1:
            self._tally.count(Figure.RACED, len(submits))
        return len(submits)

    def _interlude(self) -> None:
        dice, job, session = self._dice, self.job, self._session()
        choice, share, rank = dice.random(), dice.random(), dice.randrange(job.nodes)
        which = dice.choice(["outer", "inner", "both", *(["master", "master"] if self._site.backend == "yarn" else [])])
        if choice < 0.3:
            is_active = self.answered and self.answered[-1]["state"] not in FINAL
            self._faults.kill_supervisor(rank, which, seconds=12 if is_active else 0)
        elif choice < 0.4:
            time.sleep(share)
            self.answer_to("cancel", session.call("cancel", job.name))
        elif choice < 0.6:
            time.sleep(share * (job.seconds + 2))
