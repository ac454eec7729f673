"""The rows of the flips list: each cluster's own, and its flips where it is unfolded."""

from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import replace
from itertools import accumulate

from optrack.compare import query
from optrack.compare.clusters import Cluster
from optrack.model.flips import Flip

FLIP_FIELDS: query.Fields[Flip] = {
    **query.case_fields(lambda flip: flip.case),
    "change": lambda flip: flip.change + " known" * bool(flip.known),
    "outcome": lambda flip: flip.after.outcome if flip.after else "absent",
    "kind": lambda flip: flip.subject.symptom,
}


def category(group: Cluster) -> str:
    """The switch that hides it, if any."""
    return "known" if group.known else group.change


def narrowed(clusters: list[Cluster], terms: list[query.Term]) -> list[Cluster]:
    kept = (replace(group, flips=query.select(terms, FLIP_FIELDS, group.flips)) for group in clusters)
    return [group for group in kept if group.flips]


def identity(group: Cluster) -> Hashable:
    """Stays the same as the cluster grows or is filtered."""
    worse = group.flips[0].worse
    return group.change, group.symptom, group.cause, group.blocking, group.known, group.first_diff, worse and worse.name


class Folds:
    def __init__(self, most_open: int) -> None:
        """A cluster of up to `most_open` cases starts unfolded; a larger one would bury the rest."""
        self._most_open = most_open
        self._chosen: dict[Hashable, bool] = {}
        self.fill([])

    def fill(self, clusters: list[Cluster]) -> None:
        self.clusters = clusters
        sizes = (1 + len(group.flips) * self.is_open(group) for group in clusters)
        *self._starts, self.count = accumulate(sizes, initial=0)

    def is_open(self, group: Cluster) -> bool:
        small = len(group.flips) <= self._most_open and not group.known
        return self._chosen.get(identity(group), small or len(self.clusters) == 1)

    def set_open(self, groups: list[Cluster], is_open: bool) -> None:
        self._chosen.update(dict.fromkeys(map(identity, groups), is_open))
        self.fill(self.clusters)

    def at(self, row: int) -> tuple[Cluster, Flip | None]:
        number = bisect_right(self._starts, row) - 1
        group, offset = self.clusters[number], row - self._starts[number]
        return group, group.flips[offset - 1] if offset else None

    def row_of(self, key: Hashable, case: str | None = None) -> int:
        """The case's row, else its cluster's, else the first."""
        for start, group in zip(self._starts, self.clusters, strict=True):
            if identity(group) == key:
                flips = group.flips if case and self.is_open(group) else []
                return next((start + n for n, flip in enumerate(flips, start=1) if flip.case == case), start)
        return 0
