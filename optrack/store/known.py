"""Known issues: the acts that change them, and their ids in this database."""

import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from optrack.model.acts import IDENTITY, Act, known_issues, notes_of, opening_details
from optrack.model.errors import InputError, did_you_mean
from optrack.model.known import KnownIssue, Opening
from optrack.model.secrets import mask_id
from optrack.model.text import digest, printable
from optrack.store import acts, interned
from optrack.store.connection import Db


def _acts(db: Db) -> list[Act]:
    return acts.listed(db, "add", "reopen", "remove", "move", "owner", "note")


def storable(text: str | None) -> str | None:
    return interned.storable((text or "").strip()) or None


def as_stored(issue: KnownIssue) -> KnownIssue:
    issue = replace(issue, issue=interned.storable(issue.issue), owner=storable(issue.owner), note=storable(issue.note))
    return replace(issue, pattern=printable(mask_id(issue.pattern)), symptoms=tuple(sorted(issue.symptoms)))


def _identity(issue: KnownIssue) -> tuple[object, ...]:
    return tuple(getattr(issue, name) for name in IDENTITY)


def _hash(issue: KnownIssue) -> int:
    """As every format has made it, so that a merge knows a pattern that two hosts have added."""
    pattern, ticket, symptoms, *limits = _identity(issue)
    return digest(repr([pattern, ticket, json.dumps(symptoms), *limits]))


def write_addition(
    db: Db, uid: str, issue: KnownIssue, replaces: Sequence[Opening] | None, at: int | None = None
) -> None:
    """Without `replaces`, its opening counts only if the pattern is new."""
    details = {name: getattr(issue, name) for name in (*IDENTITY, "owner", "note")}
    acts.add(db, "add", uid, details | opening_details(issue.openings[0], replaces), at)


def add(db: Db, issues: Iterable[KnownIssue], reopening: bool) -> list[KnownIssue]:
    """A pattern that is there already gets the new note, and on request the new opening."""
    with db.transaction():
        there, taken, uids = {_identity(each): each for each in listed(db)}, {act.subject for act in _acts(db)}, {}
        for issue in map(as_stored, issues):
            if (identity := _identity(issue)) in uids:
                continue
            if known := there.get(identity):
                uids[identity] = known.uids[0]
                if issue.note and issue.note != known.note and (reopening or not known.note):
                    _set_note(db, [known], issue.note)
                if reopening:
                    _reopen(db, known, issue.openings[0])
                continue
            # Each job may import the same skip list, and a removal has to hold against all of them.
            of_a_list = (uid for n in count() if (uid := f"{_hash(issue)}-{n}") not in taken)
            uids[identity] = uuid.uuid4().hex if reopening else next(of_a_list)
            write_addition(db, uids[identity], issue, () if reopening else None)
        return _settled(db, uids.values())


def _reopen(db: Db, issue: KnownIssue, opening: Opening) -> None:
    for uid in issue.uids:
        acts.add(db, "reopen", uid, opening_details(opening, issue.openings))


def reopen(db: Db, issues: Sequence[tuple[KnownIssue, Opening]]) -> list[KnownIssue]:
    with db.transaction():
        for issue, opening in issues:
            _reopen(db, issue, opening)
        return _settled(db, [issue.uids[0] for issue, _ in issues])


def _set_note(db: Db, issues: Sequence[KnownIssue], text: str | None) -> None:
    notes = notes_of(_acts(db))
    for uid in (uid for issue in issues for uid in issue.uids):
        acts.add(db, "note", uid, {"text": text, "replaces": notes[uid]})


def annotate(db: Db, ticket: str, owner: str | None = None, note: str | None = None) -> None:
    """Sets those that are given on all the ticket's patterns; an empty text clears one. It reopens nothing."""
    with db.transaction():
        issues = [issue for issue in listed(db) if issue.issue == storable(ticket)]
        # A text that stays as it is gets no act, or it would win a merge against a real edit.
        for issue in (issue for issue in issues if owner is not None and issue.owner != storable(owner)):
            for uid in issue.uids:
                acts.add(db, "owner", uid, {"text": storable(owner)})
        _set_note(db, [issue for issue in issues if note is not None and issue.note != storable(note)], storable(note))
        settle(db)


def move(db: Db, issues: Sequence[KnownIssue], ticket: str) -> str:
    """Gives the patterns to another ticket, whose name it returns. They cover no more than before."""
    name = interned.storable(ticket)
    with db.transaction():
        for uid in (uid for issue in issues if issue.issue != name for uid in issue.uids):
            acts.add(db, "move", uid, {"issue": name})
        settle(db)
    return name


def remove(db: Db, issues: Sequence[KnownIssue]) -> None:
    with db.transaction():
        for uid in (uid for issue in issues for uid in issue.uids):
            acts.add(db, "remove", uid)
        settle(db)


def settle(db: Db) -> None:
    """Gives each new pattern its id, and brings the table behind `v_known_issues` up to date with the log."""
    issues, ids = known_issues(_acts(db)), dict(db.rows("SELECT uid, id FROM known_issues"))
    db.execute("UPDATE known_issues SET stands = 0")
    new = [(issue.uids[0],) for issue in issues if not ids.keys() & issue.uids]
    db.execute_many("INSERT INTO known_issues (uid, stands) VALUES (?, 0)", new)
    db.execute_many(
        """UPDATE known_issues SET stands = 1, pattern = ?, issue = ?, ways = ?, device = ?, stack_field = ?, low = ?,
        high = ?, note = ?, created = ?, owner = ? WHERE uid = ?""",
        [
            (i.pattern, i.issue, json.dumps(i.symptoms), i.device, i.stack_field, i.low, i.high, i.note, i.created)
            + (i.owner, min(i.uids, key=lambda uid: (uid not in ids, ids.get(uid, 0))))
            for i in issues
        ],
    )


def _settled(db: Db, uids: Iterable[str]) -> list[KnownIssue]:
    settle(db)
    by_uid = {uid: issue for issue in listed(db) for uid in issue.uids}
    return [by_uid[uid] for uid in uids]


def listed(db: Db) -> list[KnownIssue]:
    def read() -> list[KnownIssue]:
        ids = dict(db.rows("SELECT uid, id FROM known_issues WHERE stands"))
        # Another process may have written between the two queries.
        found = (replace(issue, id=ids[uid]) for issue in known_issues(_acts(db)) for uid in issue.uids if uid in ids)
        return sorted(found, key=lambda issue: issue.id)

    return list(db.remembered("known issues", read))


def named(db: Db, which: str, whole_tickets: bool = False) -> list[KnownIssue]:
    """The patterns with this id, text or ticket, and on request the others of their tickets."""
    issues = listed(db)
    # A ticket may be entered as a bare number, and must not go with the pattern that has that id.
    by_id = [issue for issue in issues if which == str(issue.id)]
    if found := by_id or [issue for issue in issues if which in (issue.pattern, issue.issue)]:
        tickets = {issue.issue for issue in found}
        return [issue for issue in issues if issue.issue in tickets] if whole_tickets else found
    hint = did_you_mean(which, {name for issue in issues for name in (issue.pattern, issue.issue)})
    raise InputError(f"No known issue has the id, pattern or ticket {which!r}; `optrack known list` shows them.{hint}")
