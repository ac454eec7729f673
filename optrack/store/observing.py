"""Writes what a complete run showed into the log."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from optrack.model.cases import Case
from optrack.model.measures import Measured, by_name
from optrack.model.observations import Failure, Observation
from optrack.model.results import Mismatch, Result
from optrack.model.run_options import RunOptions
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.selection import Selection
from optrack.model.stack import full_stack
from optrack.model.variant import Variant
from optrack.store import acts, interned, results
from optrack.store.connection import Db

#: The failures whose message says which one it is. A mismatch has its figures, and how a process dies is chance.
_TOLD_BY_CAUSE = ("exception", "compile_error", "driver_error", "metadata", "fail")
_DESCRIBED = ("engine", "uid", "label", "purpose", "complete", "started", "planned", "counts")


def observe(db: Db, run_id: int, found: Iterable[Result]) -> dict[Case, Observation]:
    """By case."""
    found = list(found)
    tries = {
        result.case: (result.attempts > 1 and results.attempts(db, run_id, result.where)) or [("first", result)]
        for result in found
        if result.bad
    }
    bad = [attempt for attempts in tries.values() for _, attempt in attempts if attempt.bad]
    figures = interned.figures(db, (attempt.detail_id for attempt in bad))
    causes = interned.phrases(db, (attempt.cause_id for attempt in bad))
    inputs = dict(interned.by_ids(db, "inputs", "hash", (result.inputs_id for result in found)))

    def failure(role: str, attempt: Result) -> Failure:
        mismatch, misplaced = figures.get(attempt.detail_id, (None, None))
        # A model's harness gives the size of its error, and no count of wrong elements.
        mismatch = mismatch or (Mismatch(0, 0, error, None) if (error := attempt.measures.get("error")) else None)
        largest = (mismatch and mismatch.max_abs) or 0.0
        nonfinite = "NaNs" if math.isnan(largest) else "infinities" if math.isinf(largest) else misplaced
        cause = causes[attempt.cause_id] if attempt.symptom in _TOLD_BY_CAUSE else ""
        return Failure(attempt.symptom, mismatch, nonfinite, role == "confirm", cause)

    def failures(case: Case) -> tuple[Failure, ...]:
        return tuple(dict.fromkeys(failure(*each) for each in tries.get(case, ()) if each[1].bad))

    return {r.case: Observation(r, failures(r.case), inputs.get(r.inputs_id)) for r in found}


def describe(run: Run) -> str:
    """Enough to tell of a run that has been pruned."""
    parts = {name: getattr(run, name) for name in _DESCRIBED}
    stack = {name: value for name, value in run.stack.items() if value}
    options = replace(run.options, machines={}, reports=()).to_json()
    return json.dumps([parts, stack, run.variant.env, run.variant.config, run.selection.to_json(), options])


def described(text: str, run_id: int | None) -> Run:
    parts, stack, env, config, selection, options = json.loads(text)
    parts |= {"variant": Variant(env, config), "selection": Selection.from_json(selection)}
    return Run(full_stack(stack), id=run_id or 0, options=RunOptions.from_json(options), **parts)


def bits(ids: Iterable[int]) -> bytes:
    ids = list(ids)
    flags = bytearray(max(ids, default=0) // 8 + 1)
    for key in ids:
        flags[key >> 3] |= 1 << (key & 7)
    return bytes(flags)


def ids_in(flags: int) -> list[int]:
    raw = flags.to_bytes(flags.bit_length() // 8 + 1, "little")
    return [place * 8 + bit for place, byte in enumerate(raw) if byte for bit in range(8) if byte >> bit & 1]


def ran(db: Db, run_id: int) -> bytes:
    query = "SELECT json_group_array(case_id) FROM results WHERE run_id = ? AND outcome != 'skip'"
    return bits(json.loads(db.value(query, [run_id])))


def measured(db: Db, run_id: int) -> dict[Case, Measured]:
    found = results.measured(db, run_id)
    inputs = dict(interned.by_ids(db, "inputs", "hash", (result.inputs_id for result in found)))

    def values(result: Result) -> dict[str, list[float]]:
        attempts = results.attempts(db, run_id, result.case) if result.attempts > 1 else []
        # The attempts of an older format have no measures of their own.
        return by_name([attempt.measures for _, attempt in attempts]) or by_name([result.measures])

    return {result.case: Measured(inputs.get(result.inputs_id), values(result)) for result in found}


def _telling_passes(db: Db, run_id: int) -> list[Result]:
    """Of cases that have gone wrong before, since only there do the attempts and the inputs matter."""
    query = """SELECT DISTINCT name FROM observations o CROSS JOIN results r CROSS JOIN cases c
        LEFT JOIN inputs i ON i.id = r.inputs_id
        WHERE NOT o.passed AND r.run_id = ? AND r.case_id = o.case_id AND c.id = o.case_id
        AND r.outcome IN ('pass', 'xpass') AND NOT r.flaky AND (r.attempts > 1 OR i.hash != o.inputs)"""
    return results.of_cases(db, run_id, (name for (name,) in db.rows(query, [run_id])))


def log_run(db: Db, run: Run, logged: int | None = None) -> None:
    """A run that is in the log already keeps its place there."""
    if not run.complete or run.purpose in SIDE_PURPOSES:
        return
    with db.transaction():
        seen = observe(db, run.id, [*results.not_passing(db, run.id), *_telling_passes(db, run.id)])
        at = logged or acts.next_moment(db)
        save(db, run.key, run.id, at, describe(run), ran(db, run.id), seen, measured(db, run.id))


def save(
    db: Db,
    key: str,
    run_id: int | None,
    logged: int,
    description: str,
    cases: bytes,
    seen: Mapping[Case, Observation],
    numbers: Mapping[Case, Measured] = {},
) -> None:
    packed = zlib.compress(json.dumps(numbers, separators=(",", ":")).encode()) if numbers else None
    db.execute(
        """INSERT INTO logged_runs VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
        SET run_id = excluded.run_id, description = excluded.description, ran = excluded.ran,
            measured = excluded.measured""",
        [key, run_id, logged, description, zlib.compress(cases), packed],
    )
    logged_id = db.value("SELECT id FROM logged_runs WHERE key = ?", [key])
    db.execute("DELETE FROM sightings WHERE logged_id = ?", [logged_id])
    ids = interned.case_ids(db, dict.fromkeys(seen, {}))
    rows = (
        {"case_id": ids[case], "passed": each.result.clean_pass, "inputs": each.inputs, "observation": each.to_text()}
        for case, each in seen.items()
    )
    sightings = [(interned.intern(db, "observations", row), logged_id) for row in rows]
    db.execute_many("INSERT INTO sightings VALUES (?, ?)", sightings)
