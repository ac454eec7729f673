"""Saves attempts, and keeps each case's result derived from them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, partial
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.failures import cause_of
from optrack.model.results import BAD, Attempt, Result, Role, derive
from optrack.model.secrets import shell_secrets
from optrack.model.text import printable
from optrack.store import interned, launches, results, timings
from optrack.store.database import Db

_BATCH = 5_000
_INSERT_RESULT = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)})"
    f" VALUES (?, ?, ?{', ?' * len(results.RESULT_FIELDS)})"
)
_INSERT_ALIKE = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)}) SELECT :run, key, :suite,"
    f" {', '.join('value' if name == 'ms' else f':{name}' for name in results.RESULT_FIELDS)} FROM json_each(:times)"
)
#: For a whole group, what the trigger `count_insert` does for each row at more than the row's own cost.
_COUNT = (
    "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT (run_id, suite_id, outcome) DO UPDATE SET n = n + excluded.n"
)
_ALL_BUT_CASE_AND_TIME = attrgetter(*(f.name for f in fields(Attempt) if f.name not in ("case", "seconds", "params")))
_INSERT_ATTEMPT = (
    f"INSERT OR IGNORE INTO attempts (run_id, case_id, number, role, {', '.join(results.ATTEMPT_FIELDS)})"
    f" VALUES (?, ?, ?, ?{', ?' * len(results.ATTEMPT_FIELDS)})"
)


def _as_result(
    db: Db, attempt: Attempt, phrase_id: Callable[[str], int], keep_texts: bool, secrets: frozenset[str]
) -> Result:
    inputs, artifacts = attempt.inputs, attempt.artifacts
    failed = attempt.outcome in BAD or attempt.outcome == "xfail"
    # A log may name a failure and give no message, and then its cause is unknown.
    cause = failed and cause_of(attempt.kind, interned.storable(attempt.message, secrets=secrets))
    return Result(
        case=Case(attempt.case),
        outcome=attempt.outcome,
        kind=attempt.kind,
        flaky=attempt.flaky,
        attempts=1,
        bad_attempts=int(attempt.outcome in BAD),
        expected_failure=attempt.expected_failure,
        sample=attempt.sample,
        ms=round(attempt.seconds * 1000),
        error_ratio=attempt.error_ratio,
        inputs_id=inputs and interned.intern(db, "inputs", {"description": printable(inputs.description)}, inputs.hash),
        output_hash=attempt.output_hash,
        output_varies=attempt.output_varies,
        reference_hash=attempt.reference_hash,
        kernels_id=None if artifacts is None else interned.kernels_id(db, artifacts, attempt.kernels, keep_texts),
        cause_id=phrase_id(cause) if cause else None,
        detail_id=interned.detail_id(db, attempt, secrets),
    )


def record(db: Db, run_id: int, attempt: Attempt, keep_texts: bool = False) -> Result:
    """Adds one attempt durably, and returns the case's result as it now stands."""
    with db.transaction():
        key = run_id, interned.case_ids(db, {attempt.case: attempt.params})[attempt.case]
        result = _as_result(db, attempt, partial(interned.phrase_id, db), keep_texts, shell_secrets())
        if earlier := results.attempts(db, run_id, attempt.case):
            attempts: list[tuple[Role, Result]] = [*earlier, (attempt.role, result)]
            rows = [
                (*key, number, role, *(getattr(row, name) for name in results.ATTEMPT_FIELDS))
                for number, (role, row) in enumerate(attempts, start=1)
            ]
            db.execute_many(_INSERT_ATTEMPT, rows)
            db.execute("DELETE FROM results WHERE run_id = ? AND case_id = ?", key)
            result = derive(attempts)
        db.execute(_INSERT_RESULT, (*key, interned.phrase_id(db, attempt.suite), *result[1:]))
        if attempt.recording:
            launches.save(db, *key, attempt.recording)
        if attempt.timing:
            timings.save(db, run_id, attempt.case, attempt.timing)
        db.execute("DELETE FROM journal WHERE run_id = ? AND case_id = ?", key)
    return result


class Alike(NamedTuple):
    """Cases whose attempts differ from this one only in their times."""

    attempt: Attempt
    seconds: Mapping[str, float]


@contextmanager
def _without_trigger(db: Db, name: str) -> Iterator[None]:
    """Within a transaction, so that no one else sees it gone, and a failure brings it back."""
    definition = db.value("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND name = ?", [name])
    db.execute(f"DROP TRIGGER {name}")
    yield
    db.execute(definition)


def record_alike(db: Db, run_id: int, cases: Iterable[str], groups: Iterable[Alike]) -> None:
    """The quick way for cases that have one attempt each and no result yet, all or nothing."""
    phrase_id, secrets = cache(partial(interned.phrase_id, db)), shell_secrets()
    # With SQLite's 2 MB, the index of names would be written out and read back for every batch.
    db.execute("PRAGMA cache_size = -16384")
    with db.transaction(), _without_trigger(db, "count_insert"):
        ids = interned.all_case_ids(db)
        # In order, the names fill their index from one end, which takes half the time.
        new = sorted(filterfalse(ids.__contains__, cases))
        for start in range(0, len(new), _BATCH):
            ids |= interned.add_cases(db, new[start : start + _BATCH])
        for attempt, seconds in groups:
            result, suite_id = _as_result(db, attempt, phrase_id, True, secrets), phrase_id(attempt.suite)
            db.execute(_COUNT, (run_id, suite_id, result.outcome, len(seconds)))
            if len(seconds) == 1:
                db.execute(_INSERT_RESULT, (run_id, ids[attempt.case], suite_id, *result[1:]))
                continue
            # A statement for each row costs more than the row.
            times = {ids[name]: round(each * 1000) for name, each in seconds.items()}
            shared = {**result._asdict(), "run": run_id, "suite": suite_id}
            db.execute(_INSERT_ALIKE, {**shared, "times": json.dumps(times)})


def record_many(db: Db, run_id: int, attempts: Iterable[Attempt]) -> None:
    """As `record_alike`, for attempts that have not been grouped."""
    groups: dict[object, list[Attempt]] = defaultdict(list)
    params = {}
    for attempt in attempts:
        groups[_ALL_BUT_CASE_AND_TIME(attempt) if attempt.elements is None else attempt.case].append(attempt)
        params[attempt.case] = attempt.params
    with db.transaction():
        interned.case_ids(db, params)
        alike = (Alike(same[0], {each.case: each.seconds for each in same}) for same in groups.values())
        record_alike(db, run_id, params, alike)


def mark_unexpected_passes(db: Db, run_id: int, cases: Sequence[str]) -> None:
    db.execute(
        """UPDATE results SET outcome = 'xpass' WHERE run_id = ?
        AND case_id IN (SELECT id FROM cases WHERE name IN (SELECT value FROM json_each(?)))""",
        [run_id, json.dumps(cases)],
    )


def journal_start(db: Db, run_id: int, case: str) -> None:
    with db.transaction():
        db.execute(
            "INSERT INTO journal VALUES (?, ?, 1) ON CONFLICT (run_id, case_id) DO UPDATE SET starts = starts + 1",
            [run_id, interned.case_ids(db, {case: {}})[case]],
        )


def journal_withdraw(db: Db, run_id: int, case: str) -> None:
    """Takes back a start that was cut short through no fault of the case."""
    with db.transaction():
        key = run_id, interned.case_ids(db, {case: {}})[case]
        db.execute("UPDATE journal SET starts = starts - 1 WHERE run_id = ? AND case_id = ?", key)
        db.execute("DELETE FROM journal WHERE run_id = ? AND case_id = ? AND starts < 1", key)


def unfinished_starts(db: Db, run_id: int) -> dict[str, int]:
    return dict(db.rows("SELECT name, starts FROM journal JOIN cases ON id = case_id WHERE run_id = ?", [run_id]))
