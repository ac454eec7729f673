"""The parts of a review, each described once. The terminal, the reports and the TUI only lay them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from optrack.compare.attribution import Attribution
from optrack.compare.clusters import Cluster
from optrack.compare.standing import Standing
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.repro import repro_commands
from optrack.model.results import Detail
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.model.verdict import Gap
from optrack.present.results import finding_lines, outcome_word, summarise
from optrack.present.review import Review

Tone = Literal["blocking", "known", "fixed", "other", "drift"]
_MOST_FINDINGS = 10


@dataclass(frozen=True)
class FlipsView:
    """What is told of one flip, or of several that share a cause. The message and the commands are the first's."""

    review: Review
    flips: Sequence[Flip]

    @cached_property
    def attribution(self) -> Attribution | None:
        """None where there is nothing that the flips could follow."""
        first = self.flips[0]
        # Where eager moved alike, the view of the numbers says whom to suspect.
        if (
            first.change == "flaky"
            or (first.shift and first.shift.like_eager)
            or not (self.review.changes or first.since)
        ):
            return None
        return self.review.attribution(*self.flips)

    @cached_property
    def findings(self) -> list[SavedFinding]:
        return self.review.findings(*self.flips)[:_MOST_FINDINGS]

    @property
    def finding_lines(self) -> list[str]:
        return finding_lines(self.findings, with_case=len(self.flips) > 1)

    @cached_property
    def message(self) -> str:
        after = self.flips[0].after
        return self.review.records.detail(after).message if after and after.outcome != "pass" else ""

    @property
    def commands(self) -> list[str]:
        after, is_slower = self.flips[0].after, self.flips[0].change == "slower"
        return list(repro_commands(self.review.new, after)) if after and (after.bad or is_slower) else []

    @property
    def reopening(self) -> str | None:
        if not (lapsed := self.flips[0].lapsed):
            return None
        whole = " --all" * any(flip.lapsed != lapsed for flip in self.flips)
        return f"If this is still that issue, reopen it: optrack known reopen {lapsed.id}{whole}"


@dataclass(frozen=True)
class ClusterView(FlipsView):
    group: Cluster

    @cached_property
    def traits(self) -> list[str]:
        return self.review.traits(self.group)

    @property
    def tone(self) -> Tone:
        group = self.group
        if group.blocking:
            return "blocking"
        if group.change == "fixed":
            return "fixed"
        return "known" if group.known else "drift" if group.change == "drift" else "other"


def cluster_views(review: Review) -> list[ClusterView]:
    return [ClusterView(review, group.flips, group) for group in review.clusters]


@dataclass(frozen=True)
class GapsView:
    """What was not shown to hold."""

    #: `unproven`, or `standing gap` for those that have been accepted.
    state: str
    section: str
    gaps: Sequence[Gap]
    advice: str

    @property
    def withholds_verdict(self) -> bool:
        return self.state == "unproven"

    @property
    def title(self) -> str:
        return f"{len(self.gaps):,} unproven" if self.withholds_verdict else plural(len(self.gaps), self.state)


def gaps_views(review: Review) -> list[GapsView]:
    comparison, new = review.comparison, review.new
    advice = "What is unproven keeps a check from passing."
    if review.base.accepted and not new.options.quick:
        advice += f" To accept a gap that will not go away: optrack baseline accept {new.id} --force"
    views = (
        GapsView("unproven", "Unproven", comparison.unproven, advice),
        GapsView(
            "standing gap", "Standing gaps", comparison.standing_gaps, "These were accepted, and are not checked."
        ),
    )
    return [view for view in views if view.gaps]


class StandingRow(NamedTuple):
    case: str
    outcome: str
    history: str
    summary: str


def standing_row(failure: Standing, run: Run, detail: Detail) -> StandingRow:
    result = failure.result
    return StandingRow(result.case, outcome_word(result), failure.describe_last_pass(run), summarise(result, detail))
