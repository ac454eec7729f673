"""Saves attempts, and keeps each case's result derived from them."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.failures import cause_of
from optrack.model.measures import LAUNCH, as_text
from optrack.model.results import BAD, Attempt, Result, Role, derive
from optrack.model.secrets import shell_secrets
from optrack.model.text import printable
from optrack.store import interned, launches, results
from optrack.store.database import Db

INSERT_RESULT = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)})"
    f" VALUES (?, ?, ?{', ?' * len(results.RESULT_FIELDS)})"
)
_INSERT_ATTEMPT = (
    f"INSERT OR IGNORE INTO attempts (run_id, case_id, number, role, {', '.join(results.ATTEMPT_FIELDS)})"
    f" VALUES (?, ?, ?, ?{', ?' * len(results.ATTEMPT_FIELDS)})"
)
_VALUES = ", ".join("value" if name == "ms" else f":{name}" for name in results.RESULT_FIELDS)
#: A statement for each row costs more than the row.
_INSERT_ALIKE = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)})"
    f" SELECT :run, key, :suite, {_VALUES} FROM json_each(:times)"
)


def as_result(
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
        measured=as_text({**attempt.measures, LAUNCH: attempt.timing.median} if attempt.timing else attempt.measures),
    )


def record(
    db: Db, run_id: int, attempt: Attempt, keep_texts: bool = False, secrets: frozenset[str] | None = None
) -> Result:
    """Adds one attempt durably, and returns the case's result as it now stands."""
    secrets = shell_secrets() if secrets is None else secrets
    phrase_id = partial(interned.phrase_id, db, secrets=secrets)
    with db.transaction():
        key = run_id, interned.case_ids(db, {attempt.case: attempt.params})[attempt.case]
        result = as_result(db, attempt, phrase_id, keep_texts, secrets)
        if earlier := results.attempts(db, run_id, attempt.case):
            attempts: list[tuple[Role, Result]] = [*earlier, (attempt.role, result)]
            rows = [
                (*key, number, role, *(getattr(row, name) for name in results.ATTEMPT_FIELDS))
                for number, (role, row) in enumerate(attempts, start=1)
            ]
            db.execute_many(_INSERT_ATTEMPT, rows)
            db.execute("DELETE FROM results WHERE run_id = ? AND case_id = ?", key)
            result = derive(attempts)
        db.execute(INSERT_RESULT, (*key, phrase_id(attempt.suite), *result[1:]))
        if attempt.recording:
            launches.save(db, *key, attempt.recording)
        if attempt.timing:
            launches.save_timing(db, run_id, attempt.case, attempt.timing)
        db.execute("DELETE FROM journal WHERE run_id = ? AND case_id = ?", key)
    return result


class Alike(NamedTuple):
    """Cases whose attempts differ from this one only in their times."""

    attempt: Attempt
    #: By the id of the case.
    seconds: Mapping[int, float]


def record_alike(db: Db, run_id: int, groups: Iterable[Alike]) -> None:
    """For cases that have one attempt each and no result yet, all or nothing."""
    phrase_id, secrets = cache(partial(interned.phrase_id, db)), shell_secrets()
    with db.transaction():
        for attempt, seconds in groups:
            result, suite_id = as_result(db, attempt, phrase_id, True, secrets), phrase_id(attempt.suite)
            times = json.dumps({case_id: round(each * 1000) for case_id, each in seconds.items()})
            db.execute(_INSERT_ALIKE, {**result._asdict(), "run": run_id, "suite": suite_id, "times": times})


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
