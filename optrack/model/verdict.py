"""The verdict on one case, from what is expected of it and today's evidence.

`judge` is the whole of it, and is pure. `check`, `flips`, the reports and the TUI all get their flips from it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from optrack.model.cases import Case
from optrack.model.expectations import Breach, Expectation, breach
from optrack.model.flips import Change, Flip, Worsening, change_between
from optrack.model.known import KnownIssue
from optrack.model.observations import Observation, absent
from optrack.model.results import Result
from optrack.model.shifts import Shift
from optrack.model.text import plural
from optrack.model.waivers import Waiver

State = Literal["kept", "broken", "waived", "unproven"]


class Gap(NamedTuple):
    """Something in a check's scope that was not shown to hold."""

    #: A case, or what else was asked for.
    subject: str
    reason: str
    #: `case` has no result, `limit` could not be applied, and `set` asked for something that is not there.
    kind: Literal["case", "limit", "set"] = "case"

    @property
    def key(self) -> str:
        return f"{self.kind} {self.subject}"


class Cover(NamedTuple):
    """A known issue that was written for a number's getting worse."""

    issue: KnownIssue
    #: Why it no longer covers that.
    lapse: Worsening | None = None
    #: It was written for other cases.
    is_new: bool = False


class Evidence(NamedTuple):
    """All that bears on one case."""

    case: Case
    #: None if there is no expectation, and then the case has to pass.
    expected: Expectation | None
    #: None if it was selected and is not there.
    now: Observation | None
    #: Its result in the run that today's is shown beside.
    before: Result | None = None
    waivers: Sequence[Waiver] = ()
    #: Its speed if that has moved, and each number that is past one of the user's limits.
    shifts: Sequence[tuple[Shift, Cover | None]] = ()
    #: A failure that was found on this very stack, and that nothing since has shown to be gone.
    standing: Expectation | None = None
    #: It has no result because a quick check only replayed it, or because its file did not load.
    replayed: bool = False
    unloaded: bool = False
    #: Why something that is expected of it could not be checked.
    gap: Gap | None = None


class Judgement(NamedTuple):
    state: State
    flip: Flip | None = None
    #: The known issue that covers today's failure.
    waived_by: KnownIssue | None = None
    #: It covers this case, or this kind of failure, for the first time.
    newly_waived: bool = False
    #: For a case that was flaky: this many attempts that agree would show that it no longer is. Else 0.
    attempts_wanted: int = 0


def judge(evidence: Evidence) -> Judgement:
    if evidence.gap and evidence.gap.kind == "case":
        return Judgement("unproven")
    found = Judgement("kept") if evidence.replayed else _by_outcome(evidence)
    if found.state != "broken" and evidence.standing:
        found = _while_it_stands(evidence, evidence.standing) or found
    if found.state != "broken" and evidence.shifts and evidence.now:
        found = _by_numbers(evidence, found)
    return found._replace(state="unproven") if evidence.gap and found.state != "broken" else found


def _by_outcome(evidence: Evidence) -> Judgement:
    expected, now = evidence.expected, evidence.now
    wanted = expected.attempts_wanted(now) if expected else 0
    if not (broken := breach(expected, now)):
        if evidence.before and not evidence.before.clean_pass:
            wanted = max([wanted, *(each.held.attempts_wanted(now) for each in evidence.waivers if not each.ended)])
        return Judgement("kept", _harmless_flip(evidence), attempts_wanted=wanted)
    seen = now if now and not now.is_absent else absent(evidence.case, evidence.unloaded)
    flip, lapsed = _flip(evidence, broken), None
    for waiver in (each for each in evidence.waivers if each.reaches(seen)):
        if lapse := waiver.lapse(seen):
            lapsed = lapsed or flip._replace(worse=lapse, lapsed=waiver.issue)
            continue
        shown = flip._replace(known=waiver.issue) if _is_news(evidence, broken) else _harmless_flip(evidence)
        return Judgement("waived", shown, waiver.issue, waiver.is_new(seen), waiver.held.attempts_wanted(now))
    return Judgement("broken", lapsed or flip)


def _by_numbers(evidence: Evidence, by_outcome: Judgement) -> Judgement:
    """A known issue that was written for a failure does not speak for a number, nor the reverse."""
    failing = [(shift, cover) for shift, cover in evidence.shifts if shift.fails]
    broken = [(shift, cover) for shift, cover in failing if cover is None or cover.lapse]
    shift, cover = (broken or failing or evidence.shifts)[0]
    change: Change = "changed" if shift.kernel else "faster" if shift.speed.endswith("faster") else "slower"
    flip = _flip(evidence, Breach(change))._replace(alarming=shift.fails, shift=shift)
    if shift.limit:
        kernel = "" if shift.kernel in (None, evidence.case) else f"{shift.kernel}: "
        others = f" (and {plural(len(broken) - 1, 'more limit')})" if broken[1:] else ""
        flip = flip._replace(worse=Worsening("past a limit", kernel + shift.describe() + others))
    if broken:
        flip = flip._replace(worse=cover.lapse, lapsed=cover.issue) if cover else flip
        return by_outcome._replace(state="broken", flip=flip)
    if cover and failing:
        return Judgement("waived", flip._replace(known=cover.issue), cover.issue, cover.is_new)
    return by_outcome._replace(flip=by_outcome.flip or flip)


def _while_it_stands(evidence: Evidence, standing: Expectation) -> Judgement | None:
    assert standing.shown is not None
    earlier = _by_outcome(evidence._replace(now=standing.failures[-1]))
    if earlier.state != "broken" or earlier.flip is None:
        return None
    detail = f"it went wrong in {standing.shown.logged.run.title} on this stack, and has not been shown to be gone"
    flip = earlier.flip._replace(worse=Worsening("stands", detail), found_in=standing.shown.logged.run)
    today = evidence.now.result.attempts if evidence.now and not evidence.now.is_absent else 0
    return Judgement("broken", flip, attempts_wanted=today + standing.attempts_wanted(evidence.now))


def _is_news(evidence: Evidence, broken: Breach) -> bool:
    """A waived failure that the run beside it had too is a standing failure, and no flip."""
    change = change_between(evidence.before, evidence.now and evidence.now.result)
    held_to_before = evidence.expected and evidence.expected.shown is None and broken.worse
    return bool((change and change[1]) or held_to_before)


def _flip(evidence: Evidence, broken: Breach) -> Flip:
    """Where the run beside it does not show what is expected, the flip is from the last run that did."""
    expected, before, since = evidence.expected, evidence.before, None
    if expected is None or broken.change == "appeared":
        before = before if before and before.outcome == "skip" else None
    elif expected.shown and not (before and _agree(before, expected.result_for(evidence.now))):
        before, since = expected.result_for(evidence.now)._replace(case=evidence.case), expected.shown.logged.run
    after = evidence.now and evidence.now.result
    return Flip(evidence.case, broken.change, before, after, True, worse=broken.worse, since=since)


def _agree(one: Result, other: Result) -> bool:
    return one.clean_pass == other.clean_pass and (one.clean_pass or one.symptom == other.symptom)


def _harmless_flip(evidence: Evidence) -> Flip | None:
    expected, now, before, since = evidence.expected, evidence.now, evidence.before, None
    if expected and expected.shown and not (before and _can_stand_in(before, expected, now)):
        before, since = expected.result_for(now)._replace(case=evidence.case), expected.shown.logged.run
    if not (change := change_between(before, now and now.result)) or change[1]:
        return None
    flip = Flip(evidence.case, change[0], before, now and now.result, False, since=since)
    return flip._replace(known=_issue_of(flip, evidence.waivers))


def _can_stand_in(before: Result, expected: Expectation, now: Observation | None) -> bool:
    """Whether today's result can be shown as a flip from this one. A flip is also what gets a case confirmed."""
    change = change_between(before, now and now.result)
    return not (change and change[1]) and before.order_dependent >= expected.result_for(now).order_dependent


def _issue_of(flip: Flip, waivers: Sequence[Waiver]) -> KnownIssue | None:
    """The one that a fix, or a case that is flaky as before, belongs to."""
    if flip.change not in ("fixed", "flaky"):
        return None
    return next((each.issue for each in waivers if each.reaches(Observation(flip.subject))), None)
