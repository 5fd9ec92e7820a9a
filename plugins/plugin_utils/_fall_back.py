"""A list of targets: the job goes to the first that takes it, and stays where it has run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..module_utils._job.errors import JobError, Unavailable
from ._jobfile.loading import LoadedJob
from ._launch import Launch
from ._play import BYSTANDER, Play
from ._remote import Remote
from ._report import Report
from ._submission import Leg
from ._survey import Sighting, Survey


def legs_of(survey: Survey, play: Play) -> list[Leg]:
    if not isinstance(survey.target, list):
        return [Leg(survey.target, survey.pool, survey)]
    seen = tuple(sighting.launch for sighting in survey.sightings if sighting.launch)
    pools = {target: play.pool(target) for target in survey.target}
    return [Leg(target, pool, survey.narrowed(pool), True, seen) for target, pool in pools.items()]


def open_legs(legs: list[Leg], survey: Survey, is_same_job: Callable[[Sighting], bool], again: bool) -> list[Leg]:
    """Those to try in turn: all, or only the one where the job is active or has run."""
    for leg in legs:
        survey.narrowed(leg.pool).answering()  # The job may be running on one that is silent.
    latest_first = sorted(survey.sightings, key=lambda sighting: -sighting.number)
    same = [sighting for sighting in latest_first if is_same_job(sighting)][:1]
    binding = [sighting for sighting in latest_first if sighting.state is None]
    binding += [sighting for sighting in same if not (again and sighting.state == "succeeded")]
    return [leg for leg in legs if binding[0].host in leg.pool] if binding else legs


def passed_on(target: str | None, next_target: str | None, error: JobError) -> str:
    return f"{target} took nothing, so the job goes to {next_target}. {error}"


class FallBack:
    """Each host belongs to one target. Its fork waits until the targets before that one have passed the job on."""

    def __init__(self, remote: Remote, play: Play, report: Report, job: LoadedJob, survey: Survey) -> None:
        self._play = play
        self._report = report
        self._survey = survey
        self._launch = partial(Launch, remote, play, report, job)
        self._legs = legs_of(survey, play)

    def run(self, again: bool, wait: bool) -> dict[str, Any]:
        *earlier, last = open_legs(self._legs, self._survey, self._launch(self._legs[0]).submission.is_same_job, again)
        for leg, following in zip(earlier, [*earlier[1:], last], strict=False):
            if self._play.me in leg.pool:
                return self._try(leg, following, again, wait)
            if not self._has_passed_on(leg):
                return dict(BYSTANDER)
        return self._launch(last._replace(may_pass_on=False)).run(again, wait)

    def _try(self, leg: Leg, following: Leg, again: bool, wait: bool) -> dict[str, Any]:
        try:
            return self._launch(leg).run(again, wait)
        except Unavailable as error:
            if not self._has_passed_on(leg):
                raise
            warning = passed_on(leg.target, following.target, error)
            self._play.notes.once(f"warning {leg.target}", lambda: self._report.warning(warning))
            return dict(BYSTANDER)

    def _has_passed_on(self, leg: Leg) -> bool:
        try:
            self._play.notes.wait(leg.ticket_note, leg.pool[0])
        except JobError as error:  # The target's own fork reports it.
            return isinstance(error, Unavailable)
        return False
