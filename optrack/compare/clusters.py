"""Groups flips by cause and first difference, and finds what sets a group apart from its passing neighbours."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.flips import Change, Flip
from optrack.model.known import KnownIssue
from optrack.model.measures import MEASURES
from optrack.model.results import PASSING
from optrack.model.text import plural
from optrack.store import interned, results
from optrack.store.database import Db

_MOST_VALUES = 3


@dataclass(frozen=True)
class Cluster:
    """Flips that changed in the same way and seem to share a cause."""

    change: Change
    #: The failure's kind, or an outcome; for a fix, how it used to fail.
    symptom: str
    cause: str
    blocking: bool
    #: The pattern that covers the first flip. All the flips have the same ticket.
    known: KnownIssue | None
    flips: list[Flip]
    first_diff: str | None = None

    @property
    def worsening(self) -> str:
        """Why it fails the check although the failure is not new. Empty for most."""
        name = worse.name if (worse := self.flips[0].worse) else ""
        return "not shown to be gone" if name == "stands" else name

    @property
    def title(self) -> str:
        reason = ": ".join(filter(None, [self.symptom, self.cause]))
        reason = f"was {reason}" if self.change == "fixed" and reason else reason
        first = self.flips[0]
        if first.worse:
            ticket = f" (known issue {first.lapsed.issue})" if first.lapsed else ""
            reason = ", ".join(filter(None, [f"{self.worsening}{ticket}", reason]))
        return f"{plural(len(self.flips), 'case')} {self.change}" + (f", {reason}" if reason else "")


def _symptom(flip: Flip) -> str:
    if (shift := flip.shift) and not shift.kernel:
        doubt = ", not confirmed" if shift.speed.startswith("maybe") else ""
        return MEASURES[shift.measure].title + doubt + ", as in eager" * shift.like_eager
    if flip.change == "vanished":
        return "now skipped" if flip.after else "no longer there"
    if flip.change == "flaky" and not flip.alarming:
        return "as before"
    if flip.change == "appeared" and flip.inputs_differ:
        return "passes with other inputs"
    subject = flip.subject
    if flip.change == "fixed" and subject.outcome == "xfail":
        return "expected to fail"
    if subject.outcome in PASSING:
        return ""
    return subject.symptom + (" only after other cases" if subject.order_dependent else "")


def cluster(db: Db, flips: Sequence[Flip], first_diffs: Mapping[str, str | None]) -> list[Cluster]:
    """In the flips' own order of severity, and within it the largest first."""
    groups: dict[tuple[bool, Change, str, int | None, str | None, object], list[Flip]] = defaultdict(list)
    for flip in flips:
        cause_id = None if flip.change == "vanished" else flip.subject.cause_id
        worse = flip.worse and (flip.worse.name, flip.lapsed and flip.lapsed.issue)
        # A cluster has one attribution, so its flips have to lie between the same runs.
        sides = flip.since and flip.since.key, flip.found_in and flip.found_in.key
        rest = flip.known and flip.known.issue, worse, sides
        groups[flip.blocking, flip.change, _symptom(flip), cause_id, first_diffs[flip.case], rest].append(flip)
    causes = interned.phrases(db, (key[3] for key in groups))
    rank = {severity: n for n, severity in enumerate(dict.fromkeys(key[:2] for key in groups))}
    clusters = [
        Cluster(change, symptom, causes[cause_id], blocking, members[0].known, members, first_diff)
        for (blocking, change, symptom, cause_id, first_diff, _), members in groups.items()
    ]
    return sorted(clusters, key=lambda c: (rank[c.blocking, c.change], -len(c.flips)))


def _family(case: Case) -> str:
    return case.function + (":" if case.opinfo else "[")


def _coordinates(case: Case, params: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    if parsed := case.opinfo:
        return {"dtype": parsed.dtype, **({} if parsed.sample is None else {"sample": str(parsed.sample)})}
    if case in params:
        return dict(params[case])
    # An imported test has its parameters' values in its id, but not their names.
    values = case.partition("[")[2].removesuffix("]")
    return {f"parameter {n}": value for n, value in enumerate(values.split("-"), start=1)} if values else {}


class Families(NamedTuple):
    """The other cases of the same ops or test functions."""

    #: By family, those that pass.
    passing: Mapping[str, Sequence[Case]]
    params: Mapping[str, Mapping[str, str]]


def families_of(db: Db, run_id: int, cases: Sequence[Case]) -> Families:
    passing = {
        family: [result.case for result in results.starting_with(db, run_id, family) if result.clean_pass]
        for family in set(map(_family, cases))
    }
    return Families(passing, results.params(db, chain(cases, *passing.values())) if any(passing.values()) else {})


def traits(cases: Sequence[Case], families: Families) -> list[str]:
    """Such as "float64 only". A value counts when changing it alone, and nothing else, leads to a pass."""
    if not any(families.passing.values()):
        return []
    members, params = set(cases), families.params
    neighbours = [c for family in set(map(_family, cases)) for c in families.passing[family] if c not in members]
    if not neighbours:
        return []
    inside, outside = ([(_family(c), _coordinates(c, params)) for c in group] for group in (cases, neighbours))
    found = []
    for name in inside[0][1]:
        values = {point.get(name) for _, point in inside}
        if None in values or len(values) > _MOST_VALUES or (name == "sample" and len({f for f, _ in inside}) > 1):
            continue
        lines = {_without(name, *member) for member in inside}
        passing = {point.get(name) for family, point in outside if _without(name, family, point) in lines}
        if passing and not passing & values:
            shown = " or ".join(sorted(filter(None, values)))
            found.append({"dtype": shown, "sample": f"sample {shown}"}.get(name, f"{name}={shown}") + " only")
    return found


def _without(name: str, family: str, point: Mapping[str, str]) -> tuple[object, ...]:
    return family, *sorted(item for item in point.items() if item[0] != name)
