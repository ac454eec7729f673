"""The rows of the flips list: one for each cluster and each kind of gap, and its members where it is unfolded."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from optrack.compare import query
from optrack.compare.clusters import Cluster
from optrack.model.flips import Flip
from optrack.model.verdict import Gap
from optrack.present import effects
from optrack.present.review import Review
from optrack.present.sections import GapsView, gaps_views

FLIP_FIELDS: query.Fields[Flip] = {
    **query.case_fields(lambda flip: flip.case),
    "change": lambda flip: flip.change + " known" * bool(flip.known),
    "outcome": lambda flip: flip.after.outcome if flip.after else "absent",
    "kind": lambda flip: flip.subject.symptom,
}


@dataclass(frozen=True)
class Overview:
    """A row that tells of the comparison as a whole, and has no members."""

    section: Literal["Speed", "Effects"]
    title: str


Group = Cluster | GapsView | Overview


def members(group: Group) -> Sequence[Flip | Gap]:
    return group.flips if isinstance(group, Cluster) else group.gaps if isinstance(group, GapsView) else ()


def name_of(member: Flip | Gap) -> str:
    return member.case if isinstance(member, Flip) else member.subject


def category(group: Group) -> str:
    """The switch that hides it, if any."""
    if isinstance(group, Overview):
        return group.section
    return group.state if isinstance(group, GapsView) else "known" if group.known else group.change


def groups_of(review: Review, terms: list[query.Term]) -> list[Group]:
    """The speed, then what fails the check, then what keeps it from a verdict, then the rest."""
    groups: list[Cluster | GapsView] = [
        replace(c, flips=query.select(terms, FLIP_FIELDS, c.flips)) for c in review.clusters
    ]
    groups += [_matching(view, terms) for view in gaps_views(review)]
    speed = [Overview("Speed", review.numbers.headline)] if review.numbers and not terms else []
    others = [Overview("Effects", effects.TITLE)] if not terms and review.records.touched else []
    return [*speed, *sorted(filter(members, groups), key=_urgency), *others]


def _matching(view: GapsView, terms: list[query.Term]) -> GapsView:
    fields: query.Fields[Gap] = {
        **query.case_fields(name_of),
        **dict.fromkeys(("outcome", "kind"), lambda _: ""),
        "change": lambda _: view.state,
    }
    return replace(view, gaps=query.select(terms, fields, list(view.gaps)))


def _urgency(group: Cluster | GapsView) -> int:
    if isinstance(group, Cluster):
        return 0 if group.blocking else 2
    return 1 if group.withholds_verdict else 3


def identity(group: Group) -> Hashable:
    """Stays the same as the group grows or is filtered."""
    if not isinstance(group, Cluster):
        return category(group)
    alike = group.change, group.symptom, group.cause, group.blocking, group.known, group.first_diff, group.worsening
    return alike, (since := group.flips[0].since) and since.key


class Folds:
    def __init__(self, most_open: int) -> None:
        """A cluster of up to `most_open` cases starts unfolded; a larger one would bury the rest."""
        self._most_open = most_open
        self._chosen: dict[Hashable, bool] = {}
        self.fill([])

    def fill(self, groups: list[Group]) -> None:
        self.groups = groups
        sizes = (1 + len(members(group)) * self.is_open(group) for group in groups)
        *self._starts, self.count = accumulate(sizes, initial=0)

    def is_open(self, group: Group) -> bool:
        small = len(members(group)) <= self._most_open and category(group) not in ("known", "standing gap")
        return self._chosen.get(identity(group), small or sum(map(bool, map(members, self.groups[:4]))) == 1)

    def set_open(self, groups: list[Group], is_open: bool) -> None:
        self._chosen.update(dict.fromkeys(map(identity, groups), is_open))
        self.fill(self.groups)

    def at(self, row: int) -> tuple[Group, Flip | Gap | None]:
        number = bisect_right(self._starts, row) - 1
        group, offset = self.groups[number], row - self._starts[number]
        return group, members(group)[offset - 1] if offset else None

    def row_of(self, key: Hashable, case: str | None = None) -> int:
        """The case's row, else its cluster's, else the first."""
        for start, group in zip(self._starts, self.groups, strict=True):
            if identity(group) == key:
                shown = members(group) if case and self.is_open(group) else []
                return next((start + n for n, each in enumerate(shown, start=1) if name_of(each) == case), start)
        return 0
