"""What every report says, and in which order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from optrack.compare.tickets import Ticket
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, verdict_on, worst_exit_code
from optrack.model.launches import XPU_SIM
from optrack.present.review import Review
from optrack.present.sections import ClusterView, Tone, cluster_views

SECTIONS: dict[Tone, str] = {
    "blocking": "Regressions",
    "known": "Known issues",
    "fixed": "Fixes",
    "other": "Other changes",
    "drift": "Drift",
}


@dataclass(frozen=True)
class Report:
    reviews: Sequence[Review]
    #: Why each further run has no review.
    without_review: Sequence[str] = ()
    #: By case, the ticket that a diagnosis wrote, as a path from the report's folder.
    drafts: Mapping[str, str] = field(default_factory=dict)

    def drafts_of(self, view: ClusterView) -> list[tuple[str, str]]:
        names = (name for flip in view.flips for name in dict.fromkeys([flip.case, flip.subject.where]))
        return [(name, self.drafts[name]) for name in names if name in self.drafts] if self.drafts else []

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
        return [ticket for review in self.reviews[:1] for ticket in review.records.tickets()]

    @property
    def verdict(self) -> str:
        codes = [*(review.exit_code for review in self.reviews), *[EXIT_NO_VERDICT] * len(self.gaps)]
        if len(codes) == 1:
            return self.reviews[0].verdict if self.reviews else f"NO VERDICT: {self.gaps[0]}"
        return verdict_on(codes)


def sections(review: Review) -> dict[str, list[ClusterView]]:
    """Every section, also when it is empty."""
    clusters: dict[str, list[ClusterView]] = {title: [] for title in SECTIONS.values()}
    for view in cluster_views(review):
        clusters[SECTIONS[view.tone]].append(view)
    return clusters


def runs_of(review: Review) -> str:
    stack = review.new.stack
    # Nobody must take it for a GPU's report.
    where = f" on {stack['device_name']}" if stack["device"] == XPU_SIM else ""
    return f"{review.base.title} → {review.new.title}{where}"
