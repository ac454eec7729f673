"""The further cases that a script's one execution yields, such as its graphs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.profiles import KernelTime
from optrack.model.results import BAD, WRONG_VALUES, Attempt
from optrack.runner.attempts import attempt_from
from optrack.runner.process import Answer
from optrack.store import runs
from optrack.store.database import Db

_COMPARED = (*WRONG_VALUES, "metadata")


class Further(NamedTuple):
    attempts: tuple[Attempt, ...] = ()
    #: Those that could not be checked, each with the reason.
    unproven: Mapping[str, str] = {}


def further_from(answer: Answer, scratch: str, cache_dir: str) -> Further:
    attempts = []
    for case, fields in answer.further.items():
        if "outcome" in fields:
            own = set(map(tuple, fields["kernels"]))
            files = [file for file in answer.artifacts if (file["folder"], file["kernel"]) in own]
            part = Answer(fields={**fields, "kernels_recorded": True}, artifacts=files)
            profile = tuple(KernelTime(**row) for row in fields.get("profile", ()))
            attempts.append(replace(attempt_from(case, part, scratch, cache_dir), profile=profile))
    reasons = {case: each["reason"] for case, each in answer.further.items() if "reason" in each}
    if answer.fields.get("outcome") == "skip":
        # What the simulated device lacks always raises, so a graph whose values were compared stands.
        raised = [each.case for each in attempts if each.outcome in BAD and each.kind not in _COMPARED]
        attempts = [each for each in attempts if each.case not in raised]
        reasons = dict.fromkeys([*reasons, *raised], answer.fields["message"])
    return Further(tuple(attempts), reasons)


def picked(program: Attempt, further: Further) -> Attempt:
    """Where one of them was asked for by name, and the program's own attempt bears that name."""
    if own := next((each for each in further.attempts if each.case == program.case), None):
        return replace(own, log=own.log or program.log, seconds=program.seconds, recording=program.recording)
    if program.outcome in BAD:
        return program
    reason = further.unproven.get(program.case, "The program ended without it.")
    return Attempt(program.case, "skip", message=reason, log=program.log, suite=Case(program.case).suite)


def add_to_run(db: Db, run_id: int, further: Further, with_gaps: bool) -> None:
    """They join the plan as they turn up, so that one which is missing from a later run is noticed."""
    cases, plan = [Case(each.case) for each in further.attempts], runs.plan(db, run_id)
    if not set(cases).issubset(plan):
        runs.set_plan(db, run_id, *(list(dict.fromkeys([*old, *cases])) for old in (plan, runs.found(db, run_id))))
    if with_gaps and further.unproven:
        options = runs.get(db, run_id).options
        runs.update(db, run_id, options=replace(options, gaps={**options.gaps, **further.unproven}))
