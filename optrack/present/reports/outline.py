"""What every report says, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optrack.compare.attribution import Attribution
from optrack.compare.clusters import Cluster
from optrack.compare.tickets import Ticket, follow
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, worst_exit_code
from optrack.model.repro import repro_commands
from optrack.model.stack import describe_stack
from optrack.model.text import plural
from optrack.present.review import Review
from optrack.store import interned, known

SECTIONS = ("Regressions", "Known issues", "Fixes", "Other changes", "Drift")


@dataclass(frozen=True)
class Report:
    reviews: Sequence[Review]
    #: Why each further run has no review.
    without_review: Sequence[str] = ()

    @property
    def gaps(self) -> Sequence[str]:
        return self.without_review or ([] if self.reviews else ["nothing was compared"])

    @property
    def exit_code(self) -> int:
        return worst_exit_code([*(review.exit_code for review in self.reviews), *[EXIT_NO_VERDICT] * len(self.gaps)])

    @property
    def worst_first(self) -> list[Review]:
        return sorted(self.reviews, key=lambda r: (EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK).index(r.exit_code))

    @cached_property
    def tickets(self) -> list[Ticket]:
        """As they stand on every device when the report is written, so they are given once for all its reviews."""
        return [ticket for review in self.reviews[:1] for ticket in follow(review.db, known.listed(review.db))]

    @property
    def verdict(self) -> str:
        codes = [*(review.exit_code for review in self.reviews), *[EXIT_NO_VERDICT] * len(self.gaps)]
        if len(codes) == 1:
            return self.reviews[0].verdict if self.reviews else f"NO VERDICT: {self.gaps[0]}"
        word = {EXIT_OK: "OK", EXIT_BAD: "FAIL", EXIT_NO_VERDICT: "NO VERDICT"}[self.exit_code]
        return f"{word} in {codes.count(self.exit_code)} of {plural(len(codes), 'run')}"


@dataclass(frozen=True)
class ClusterDetails:
    """A cluster with what is told of it. The message and the commands are the first case's."""

    review: Review
    group: Cluster

    @cached_property
    def traits(self) -> list[str]:
        return self.review.traits(self.group)

    @cached_property
    def attribution(self) -> Attribution | None:
        if self.group.change == "flaky" or not self.review.changes:
            return None
        return self.review.attribution(*self.group.flips)

    @cached_property
    def findings(self) -> list[str]:
        return self.review.finding_lines(*self.group.flips)

    @cached_property
    def message(self) -> str:
        after = self.group.flips[0].after
        return interned.detail(self.review.db, after).message if after and after.outcome != "pass" else ""

    @property
    def commands(self) -> list[str]:
        after = self.group.flips[0].after
        return list(repro_commands(self.review.new, after)) if after and after.bad else []


def _section_of(group: Cluster) -> str:
    if group.blocking:
        return "Regressions"
    if group.change == "fixed":
        return "Fixes"
    return "Known issues" if group.known else "Drift" if group.change == "drift" else "Other changes"


def sections(review: Review) -> dict[str, list[ClusterDetails]]:
    """Every section, also when it is empty."""
    clusters: dict[str, list[ClusterDetails]] = {title: [] for title in SECTIONS}
    for group in review.clusters:
        clusters[_section_of(group)].append(ClusterDetails(review, group))
    return clusters


def subject_of(review: Review) -> str:
    """Tells one review of a report from the others."""
    new = review.new
    return f"{new.variant.describe()} on {new.options.stack_name or describe_stack(new.stack)}"


def runs_of(review: Review) -> str:
    return f"{review.base.title} → {review.new.title}"
