"""Known issues."""

import json
from dataclasses import replace

from optrack.model.errors import InputError, did_you_mean
from optrack.model.known import KnownIssue, joined, joined_owners
from optrack.model.runs import now
from optrack.model.secrets import mask_id
from optrack.model.text import digest, printable
from optrack.store import interned, runs
from optrack.store.database import Db

_COLUMNS = "pattern, issue, ways, device, stack_field, low, high, note, created, opened, opened_after, owner"
#: An odd revision is a removal. It skips ahead, so that in a merge no edit made elsewhere brings the pattern back.
REMOVED = 1023


def _identity(issue: KnownIssue) -> dict[str, str | None]:
    return {
        "pattern": printable(mask_id(issue.pattern)),
        "issue": interned.storable(issue.issue),
        "ways": json.dumps(sorted(issue.symptoms)),
        "device": issue.device,
        "stack_field": issue.stack_field,
        "low": issue.low,
        "high": issue.high,
    }


def _hash(issue: KnownIssue) -> int:
    return digest(repr(list(_identity(issue).values())))


def _storable(text: str | None) -> str | None:
    return interned.storable((text or "").strip()) or None


def _stamp(column: str) -> str:
    return f"{column} = max(:now, {runs.second_after(column)})"


def add(db: Db, issue: KnownIssue) -> KnownIssue:
    """Adding the same issue again changes only its note, unless it had been removed."""
    with db.transaction():
        opening = {"opened": issue.opened, "opened_after": runs.newest_id(db)}
        texts = {"owner": _storable(issue.owner), "note": _storable(issue.note)}
        row = {**_identity(issue), **opening, **texts, "created": issue.created}
        issue_id = interned.intern(db, "known_issues", row, _hash(issue))
        if db.value("SELECT revision % 2 FROM known_issues WHERE id = ?", [issue_id]):
            reopen(db, issue_id)
            _edit(db, "id", issue_id, owner="", note="")
        _edit(db, "id", issue_id, note=issue.note)
    return _select(db, "id = ?", [issue_id])[0]


def reopen(db: Db, issue_id: int) -> KnownIssue:
    """From now on the issue stands for its cases' failures as they were last seen."""
    db.execute(
        f"""UPDATE known_issues SET revision = revision + revision % 2, opened = :now, opened_after = :newest,
        {_stamp("reopened")} WHERE id = :id""",
        {"now": now(), "newest": runs.newest_id(db), "id": issue_id},
    )
    return _select(db, "id = ?", [issue_id])[0]


def _edit(db: Db, column: str, key: int | str, **texts: str | None) -> None:
    """A text that stays as it is keeps its time, or it would win a merge against a real edit."""
    for name, text in texts.items():
        if text is not None:
            db.execute(
                f"""UPDATE known_issues SET {name} = :text, {_stamp(f"{name}_edited")}
                WHERE {column} = :key AND revision % 2 = 0 AND nullif({name}, '') IS NOT :text""",
                {"text": _storable(text), "now": now(), "key": key},
            )


def annotate(db: Db, ticket: str, owner: str | None = None, note: str | None = None) -> None:
    """Sets those that are given on all the ticket's patterns; an empty text clears one. It reopens nothing."""
    _edit(db, "issue", interned.storable(ticket.strip()), owner=owner, note=note)


def move(db: Db, issue: KnownIssue, ticket: str) -> KnownIssue:
    """Gives the pattern to another ticket. It keeps its id and its opening, so it covers no more than before."""
    moved = replace(issue, issue=interned.storable(ticket))
    with db.transaction():
        if moved.issue == issue.issue:
            return issue
        if already := _select(db, "hash = ? AND revision % 2 = 0", [_hash(moved)]):
            return _absorb(db, already[0], _select(db, "id = ?", [issue.id])[0])
        [(old_hash, revision)] = db.rows("SELECT hash, revision FROM known_issues WHERE id = ?", [issue.id])
        removed = db.value("SELECT revision FROM known_issues WHERE hash = ?", [_hash(moved)]) or 0
        db.execute("DELETE FROM known_issues WHERE hash = ?", [_hash(moved)])
        db.execute("UPDATE known_issues SET hash = ? WHERE id = ?", [_hash(moved), issue.id])
        # To a merge, the old pattern has been removed.
        db.execute(
            f"""INSERT INTO known_issues (hash, revision, {_COLUMNS})
            SELECT ?, ?, {_COLUMNS} FROM known_issues WHERE id = ?""",
            [old_hash, revision | REMOVED, issue.id],
        )
        db.execute(
            "UPDATE known_issues SET issue = ?, revision = ? WHERE id = ?",
            [moved.issue, removed + removed % 2, issue.id],
        )
    return moved


def _absorb(db: Db, kept: KnownIssue, twin: KnownIssue) -> KnownIssue:
    """Makes one of two like patterns, with the words of both and the later opening."""
    if (twin.opened_after, twin.opened) > (kept.opened_after, kept.opened):
        db.execute(
            f"UPDATE known_issues SET opened = :opened, opened_after = :after, {_stamp('reopened')} WHERE id = :id",
            {"opened": twin.opened, "after": twin.opened_after, "now": now(), "id": kept.id},
        )
    _edit(db, "id", kept.id, owner=joined_owners([kept.owner, twin.owner]), note=joined([kept.note, twin.note]))
    remove(db, twin.id)
    return _select(db, "id = ?", [kept.id])[0]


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


def listed(db: Db) -> list[KnownIssue]:
    return _select(db, "revision % 2 = 0", [])


def _select(db: Db, where: str, parameters: list[int]) -> list[KnownIssue]:
    rows = db.rows(
        f"""SELECT pattern, issue, ways, device, stack_field, low, high, nullif(note, ''), id, created, opened,
            opened_after, nullif(owner, '')
        FROM known_issues WHERE {where} ORDER BY id""",
        parameters,
    )
    return [KnownIssue(pattern, issue, tuple(json.loads(symptoms)), *rest) for pattern, issue, symptoms, *rest in rows]


def remove(db: Db, issue_id: int) -> None:
    db.execute("UPDATE known_issues SET revision = revision | ? WHERE id = ?", [REMOVED, issue_id])
