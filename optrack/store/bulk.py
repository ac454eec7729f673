"""Saves a whole run's results at once, as an import does."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple, TypeVar

from optrack.model.results import Attempt
from optrack.model.secrets import shell_secrets
from optrack.store import interned, results
from optrack.store.database import Db
from optrack.store.recording import INSERT_RESULT, as_result

_T = TypeVar("_T")
#: A row goes to SQLite as one number, which is quick to write and to read: its case's id above this many bits of ms.
_MS_BITS = 32
_LONGEST_SECONDS = (1 << _MS_BITS) // 1000
_SHARED = ", ".join(f"value & {(1 << _MS_BITS) - 1}" if name == "ms" else f":{name}" for name in results.RESULT_FIELDS)
_INSERT_ALIKE = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)})"
    f" SELECT :run, value >> {_MS_BITS}, :suite, {_SHARED} FROM json_each(:rows)"
)
#: For a whole group, what the trigger `count_insert` does for each row at more than the row's own cost.
_COUNT = (
    "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT (run_id, suite_id, outcome) DO UPDATE SET n = n + excluded.n"
)


class Alike(NamedTuple):
    """Cases whose attempts differ from this one only in their times."""

    attempt: Attempt
    #: By the id of the case. They are stored quickest in that order.
    seconds: Mapping[int, float]


@contextmanager
def _without_trigger(db: Db, name: str) -> Iterator[None]:
    """Within a transaction, so that no one else sees it gone, and a failure brings it back."""
    definition = db.value("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND name = ?", [name])
    db.execute(f"DROP TRIGGER {name}")
    yield
    db.execute(definition)


def with_case_ids(db: Db, by_case: Mapping[str, _T]) -> Iterator[tuple[int, str, _T]]:
    """Each item behind its case's id, in the order of the ids. The cases that are new are added."""
    # With SQLite's 2 MB, the index of names would be written out and read back for every batch.
    db.execute("PRAGMA cache_size = -16384")
    rest = dict(by_case)
    for case_id, case in db.execute("SELECT id, name FROM cases ORDER BY id"):
        if case in rest:
            yield case_id, case, rest.pop(case)
    # In order, the names fill their index from one end, which takes half the time.
    new = sorted(rest)
    yield from zip(interned.add_cases(db, new), new, map(rest.__getitem__, new), strict=True)


def record_alike(db: Db, run_id: int, groups: Iterable[Alike]) -> None:
    """For cases that have one attempt each and no result yet, all or nothing."""
    phrase_id, secrets = cache(partial(interned.phrase_id, db)), shell_secrets()
    with db.transaction(), _without_trigger(db, "count_insert"):
        for attempt, seconds in groups:
            result, suite_id = as_result(db, attempt, phrase_id, True, secrets), phrase_id(attempt.suite)
            db.execute(_COUNT, (run_id, suite_id, result.outcome, len(seconds)))
            if len(seconds) == 1 or max(seconds.values()) > _LONGEST_SECONDS:
                for case_id, each in seconds.items():
                    db.execute(INSERT_RESULT, (run_id, case_id, suite_id, *result._replace(ms=round(each * 1000))[1:]))
                continue
            # A statement for each row costs more than the row.
            rows = [case_id << _MS_BITS | round(each * 1000) for case_id, each in seconds.items()]
            db.execute(_INSERT_ALIKE, {**result._asdict(), "run": run_id, "suite": suite_id, "rows": json.dumps(rows)})
