"""The flip table: how one case changed between two runs, and whether that fails a check."""

from typing import Literal, NamedTuple, get_args

from optrack.model.cases import Case
from optrack.model.known import KnownIssue
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run
from optrack.model.shifts import Shift

#: Worst first.
Change = Literal["regressed", "changed", "vanished", "flaky", "slower", "appeared", "fixed", "faster", "drift"]
CHANGES: tuple[Change, ...] = get_args(Change)


class Worsening(NamedTuple):
    """Why a failure that was accepted or known fails the check all the same."""

    name: Literal[
        "came back", "much worse", "always fails", "fails alone", "fails earlier", "fails in a new way", "past a limit",
        "stands",
    ]  # fmt: skip
    detail: str


class Flip(NamedTuple):
    """How one case changed between two runs."""

    case: Case
    change: Change
    #: None when the run selected the case and it was not there.
    before: Result | None
    after: Result | None
    #: It fails a check unless a known issue covers it.
    alarming: bool
    known: KnownIssue | None = None
    worse: Worsening | None = None
    #: The known issue that names the case and no longer covers it.
    lapsed: KnownIssue | None = None
    #: The runs that `before` and `after` come from, where those are not the two that are compared.
    since: Run | None = None
    found_in: Run | None = None
    #: The number that has moved, where that is what the flip is.
    shift: Shift | None = None

    @property
    def blocking(self) -> bool:
        return self.alarming and self.known is None

    @property
    def inputs_differ(self) -> bool:
        return inputs_differ(self.before, self.after)

    @property
    def subject(self) -> Result:
        """The side that shows what is or was wrong."""
        before, after = self.before, self.after
        if before and (after is None or self.change == "fixed" or (self.change == "flaky" and before.bad > after.bad)):
            return before
        assert after is not None
        return after


def inputs_differ(before: Result | None, after: Result | None) -> bool:
    return bool(before and after and before.inputs_id and after.inputs_id and before.inputs_id != after.inputs_id)


def change_between(before: Result | None, after: Result | None) -> tuple[Change, bool] | None:
    """The change and whether it is alarming, or None for no flip. An absent side was selected and not there."""
    if before is None or before.outcome == "skip":
        if after is None or after.outcome == "skip":
            return None
        return "appeared", after.bad or after.flaky
    if after is None or after.outcome == "skip":
        return "vanished", True

    if before.bad and after.bad and before.symptom != after.symptom:
        return "changed", True
    if before.flaky:
        return "flaky", False
    if after.flaky:
        return "flaky", True

    match before.outcome in PASSING, after.outcome in PASSING:
        case True, True:
            return None
        case True, False:
            return "regressed", True
        case False, True:
            # Other inputs passing is no evidence that the old ones would.
            return ("appeared" if inputs_differ(before, after) else "fixed"), False
    if before.outcome == "xfail":
        return ("regressed", True) if after.bad else None
    causes = {before.cause_id, after.cause_id} - {None}
    other_cause = len(causes) > 1 or before.order_dependent != after.order_dependent
    return ("changed", False) if other_cause or not after.bad else None


def drifted(before: Result, after: Result) -> bool:
    """Random ops record no output hash, so they never drift."""
    return (
        before.outcome in PASSING
        and after.outcome in PASSING
        and None not in (before.output_hash, after.output_hash)
        and before.output_hash != after.output_hash
        and not (before.output_varies or after.output_varies)
        and not inputs_differ(before, after)
    )
