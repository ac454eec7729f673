"""The acts of the log, and the known issues that they leave, whichever hosts they were made on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, Literal, NamedTuple

from optrack.model.known import KnownIssue, KnownShift, Opening, joined, joined_owners

Kind = Literal["accept", "revoke", "add", "reopen", "remove", "move", "owner", "note"]
#: What tells one pattern from another.
IDENTITY = ("pattern", "issue", "symptoms", "device", "stack_field", "low", "high")


class Act(NamedTuple):
    """Something that a user decided. Acts are applied in the order of their times, and never changed."""

    #: In microseconds.
    at: int
    kind: Kind
    #: The key of a run, or the uid of a pattern.
    subject: str
    details: Mapping[str, Any]
    id: int = 0


def as_time(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds // 10**6, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def opening_details(opening: Opening, replaces: Sequence[Opening] | None) -> dict[str, Any]:
    seen = None if replaces is None else [each.at for each in replaces]
    details = {"failures": opening.failures, "wide": sorted(opening.wide), "runs": opening.runs, "replaces": seen}
    return details | ({"shifts": opening.shifts} if opening.shifts else {})


def _opening(act: Act) -> Opening:
    failures, runs = (tuple(map(tuple, act.details[name])) for name in ("failures", "runs"))
    shifts = tuple(KnownShift(*each) for each in act.details.get("shifts", ()))
    return Opening(act.at, failures, frozenset(act.details["wide"]), runs, shifts)


@dataclass
class _Pattern:
    issue: KnownIssue
    #: Each with whether it was an edit. Hosts that did not see each other's notes each keep their own.
    notes: dict[str, bool] = field(default_factory=dict)
    replaced: set[str] = field(default_factory=set)
    owner_edited: bool = False
    moved: bool = False

    def apply(self, act: Act) -> None:
        details, openings = act.details, self.issue.openings
        # A job that imports the same skip list afresh renews nothing, and undoes no edit.
        if act.kind in ("add", "reopen") and (details["replaces"] is not None or not openings):
            others = (each for each in openings if each.at not in (details["replaces"] or ()))
            self.issue = replace(self.issue, openings=(*others, _opening(act)))
        match act.kind:
            case "add":
                if details["note"] and details["note"] not in self.replaced:
                    self.notes.setdefault(details["note"], False)
                if not self.owner_edited:
                    self.issue = replace(self.issue, owner=self.issue.owner or details["owner"])
            case "move":
                self.issue, self.moved = replace(self.issue, issue=details["issue"]), True
            case "owner":
                self.issue, self.owner_edited = replace(self.issue, owner=details["text"]), True
            case "note":
                # An older format did not say what an edit replaced.
                first = [text for text, is_edit in self.notes.items() if not is_edit]
                self.replaced.update(seen := first if details["replaces"] is None else details["replaces"])
                self.notes = {text: is_edit for text, is_edit in self.notes.items() if text not in seen}
                self.notes |= {details["text"]: True} if details["text"] else {}


def _patterns(acts: Iterable[Act]) -> dict[str, _Pattern]:
    patterns: dict[str, _Pattern] = {}
    removed = set()
    # A removal holds whatever another host did meanwhile. A pattern that is added anew has another uid.
    for act in acts:
        if act.kind == "remove":
            removed.add(act.subject)
        elif act.kind == "add" and act.subject not in patterns:
            fields = {**{name: act.details[name] for name in IDENTITY}, "symptoms": tuple(act.details["symptoms"])}
            patterns[act.subject] = _Pattern(KnownIssue(**fields, created=as_time(act.at), openings=()))
        if act.subject in patterns:
            patterns[act.subject].apply(act)
    return {uid: pattern for uid, pattern in patterns.items() if uid not in removed}


def notes_of(acts: Iterable[Act]) -> dict[str, list[str]]:
    """By uid, the texts that a pattern's note is made of."""
    return {uid: list(pattern.notes) for uid, pattern in _patterns(acts).items()}


def known_issues(acts: Iterable[Act]) -> list[KnownIssue]:
    """Like patterns of one ticket are one, with the words and the openings of all."""
    twins: dict[tuple[object, ...], dict[str, _Pattern]] = {}
    for uid, pattern in _patterns(acts).items():
        twins.setdefault(tuple(getattr(pattern.issue, name) for name in IDENTITY), {})[uid] = pattern
    issues = []
    for alike in twins.values():
        first, *_ = each = [pattern.issue for pattern in alike.values()]
        openings = tuple(opening for issue in each for opening in issue.openings)
        opened = as_time(max(opening.at for opening in openings))
        # An owner that a pattern was only added with gives way to one that was chosen.
        edited = any(pattern.owner_edited and not pattern.moved for pattern in alike.values())
        owner = joined_owners(p.issue.owner for p in alike.values() if p.owner_edited or p.moved or not edited)
        note = joined(text for pattern in alike.values() for text in pattern.notes)
        issues.append(replace(first, openings=openings, opened=opened, owner=owner, note=note, uids=tuple(alike)))
    return issues
