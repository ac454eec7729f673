"""Queries over results. Each goes by the primary key, so none slows down as other runs pile up."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from optrack.model.cases import Case, sort_key
from optrack.model.results import Result, Role
from optrack.store.connection import Db

RESULT_FIELDS = Result._fields[1:]
_DERIVED_FIELDS = ("attempts", "bad_attempts", "order_dependent")
ATTEMPT_FIELDS = tuple(name for name in RESULT_FIELDS if name not in _DERIVED_FIELDS)
_BAD = "('fail', 'crash', 'timeout')"
_PASSING = "('pass', 'xpass')"
_LAST_CHARACTER = "\U0010ffff"


def _fields(alias: str) -> str:
    return ", ".join(f"{alias}.{name}" for name in RESULT_FIELDS)


def _result(case: str, row: Sequence[Any]) -> Result:
    # Interned, or 150,000 rows would each hold their own copy of "pass".
    return Result(
        Case(case),
        _WORDS.setdefault(row[0], row[0]),
        _WORDS.setdefault(row[1], row[1]),
        *row[2:],
    )


_WORDS: dict[Any, Any] = {}


def _select(db: Db, source: str, where: str, parameters: Sequence[Any]) -> list[Result]:
    rows = db.rows(f"SELECT c.name, {_fields('r')} FROM {source} WHERE r.case_id = c.id AND {where}", parameters)
    return sorted((_result(row[0], row[1:]) for row in rows), key=lambda result: sort_key(result.case))


def of_run(db: Db, run_id: int) -> list[Result]:
    return _select(db, "results r CROSS JOIN cases c", "r.run_id = ?", [run_id])


def troubled(db: Db, run_id: int) -> list[Result]:
    """Those that are bad or flaky."""
    return _select(db, "results r CROSS JOIN cases c", f"r.run_id = ? AND (r.outcome IN {_BAD} OR r.flaky)", [run_id])


def not_passing(db: Db, run_id: int) -> list[Result]:
    """Those that are bad, flaky or expected failures."""
    where = f"r.run_id = ? AND (r.outcome IN {_BAD} OR r.outcome = 'xfail' OR r.flaky)"
    return _select(db, "results r CROSS JOIN cases c", where, [run_id])


def measured(db: Db, run_id: int) -> list[Result]:
    """Those that pass and have measures."""
    where = f"r.run_id = ? AND r.measured IS NOT NULL AND r.outcome IN {_PASSING}"
    return _select(db, "results r CROSS JOIN cases c", where, [run_id])


def expected_to_fail(db: Db, run_id: int) -> list[Result]:
    return _select(db, "results r CROSS JOIN cases c", "r.run_id = ? AND r.expected_failure", [run_id])


def of_cases(db: Db, run_id: int, cases: Iterable[str]) -> list[Result]:
    where = "r.run_id = ? AND c.name IN (SELECT value FROM json_each(?))"
    return _select(db, "cases c CROSS JOIN results r", where, [run_id, json.dumps(list(cases))])


def starting_with(db: Db, run_id: int, prefix: str) -> list[Result]:
    where = "r.run_id = ? AND c.name >= ? AND c.name < ?"
    return _select(db, "cases c CROSS JOIN results r", where, [run_id, prefix, prefix + _LAST_CHARACTER])


def one(db: Db, run_id: int, case: str) -> Result | None:
    return next(iter(of_cases(db, run_id, [case])), None)


def attempts(db: Db, run_id: int, case: str) -> list[tuple[Role, Result]]:
    rows = db.rows(
        f"""SELECT role, {", ".join(f"a.{name}" for name in ATTEMPT_FIELDS)} FROM cases c CROSS JOIN attempts a
        WHERE a.case_id = c.id AND a.run_id = ? AND c.name = ? ORDER BY number""",
        [run_id, case],
    )
    if rows:
        return [(role, Result(Case(case), **dict(zip(ATTEMPT_FIELDS, row, strict=True)))) for role, *row in rows]
    return [("first", result) for result in of_cases(db, run_id, [case])]


def counts_by_op_and_dtype(db: Db, run_id: int) -> list[tuple[str, str | None, str, int, int]]:
    """Op, dtype, outcome, how many, and how many of those are flaky. Any other test has its id and no dtype."""
    return db.rows(
        """SELECT coalesce(c.op, c.name), c.dtype, r.outcome, count(*), sum(r.flaky)
        FROM results r CROSS JOIN cases c WHERE r.run_id = ? AND c.id = r.case_id GROUP BY 1, 2, 3""",
        [run_id],
    )


def attempt_counts(db: Db, run_id: int) -> dict[str, int]:
    return dict(db.rows("SELECT name, attempts FROM results JOIN cases ON id = case_id WHERE run_id = ?", [run_id]))


def with_varying_kernels(db: Db, run_id: int) -> list[str]:
    """Cases whose attempts in this run did not all produce the same kernels."""
    query = """SELECT name FROM attempts JOIN cases ON id = case_id WHERE run_id = ?
        GROUP BY case_id HAVING count(DISTINCT kernels_id) > 1"""
    return sorted((name for (name,) in db.rows(query, [run_id])), key=sort_key)


def history(db: Db, case: str) -> dict[int, Result]:
    """By run id."""
    rows = db.rows(
        f"""SELECT u.id, {_fields("r")} FROM cases c CROSS JOIN runs u CROSS JOIN results r
        WHERE c.name = ? AND r.run_id = u.id AND r.case_id = c.id""",
        [case],
    )
    return {row[0]: _result(case, row[1:]) for row in rows}


def _json(values: Iterable[Any]) -> str:
    return json.dumps(list(values))


def case_names(db: Db, prefix: str = "") -> list[Case]:
    rows = db.rows("SELECT name FROM cases WHERE name >= ? AND name < ?", [prefix, prefix + _LAST_CHARACTER])
    return sorted((Case(name) for (name,) in rows), key=sort_key)


def case_names_outside(db: Db, prefixes: Iterable[str]) -> list[str]:
    """Those that start with none of these, found without reading those that do."""
    starts = sorted(prefixes)
    gaps = zip(["", *(start + _LAST_CHARACTER for start in starts)], [*starts, _LAST_CHARACTER], strict=True)
    query = """SELECT name FROM json_each(?) CROSS JOIN cases
        WHERE name >= json_extract(value, '$[0]') AND name < json_extract(value, '$[1]')"""
    return [name for (name,) in db.rows(query, [_json(gaps)])]


def op_names(db: Db) -> list[str]:
    return [op for (op,) in db.rows("SELECT DISTINCT op FROM cases WHERE op IS NOT NULL")]


def params(db: Db, cases: Iterable[str]) -> dict[str, dict[str, str]]:
    query = "SELECT name, params FROM cases WHERE params IS NOT NULL AND name IN (SELECT value FROM json_each(?))"
    return {name: json.loads(values) for name, values in db.rows(query, [_json(cases)])}


_PAIRED = "results a JOIN results b ON b.run_id = :new AND b.case_id = a.case_id"


_MAY_HAVE_FLIPPED = f"""(
    a.outcome != b.outcome OR a.kind IS NOT b.kind OR a.cause_id IS NOT b.cause_id OR a.flaky OR b.flaky
    OR (b.outcome IN {_BAD} AND (a.detail_id IS NOT b.detail_id OR b.attempts > 1 OR a.sample != b.sample))
    OR a.order_dependent != b.order_dependent OR (:drift AND a.output_hash != b.output_hash))"""


def _pairs(db: Db, clauses: str, parameters: Mapping[str, Any]) -> list[tuple[Result, Result]]:
    rows = db.execute(
        f"""SELECT c.name, {_fields("a")}, {_fields("b")} FROM {_PAIRED} CROSS JOIN cases c
        WHERE c.id = a.case_id AND a.run_id = :base AND {clauses}""",
        parameters,
    )
    middle = 1 + len(RESULT_FIELDS)

    def both(row: Sequence[Any]) -> tuple[Result, Result]:
        before = _result(row[0], row[1:middle])
        # A number that both have is held once, since every case can flip.
        after = [old if old == new else new for old, new in zip(row[1:middle], row[middle:], strict=True)]
        return before, _result(before.case, after)

    return list(map(both, rows))


def differing_pairs(db: Db, base_id: int, new_id: int, with_drift: bool, most: int = -1) -> list[tuple[Result, Result]]:
    """Both results of each shared case that may have flipped."""
    parameters = {"base": base_id, "new": new_id, "drift": with_drift, "most": most}
    return _pairs(db, f"{_MAY_HAVE_FLIPPED} LIMIT :most", parameters)


class SharedCases(NamedTuple):
    """The cases that two runs both have."""

    total: int
    #: Skipped by neither.
    ran: int
    with_other_inputs: int
    #: As `differing_pairs`.
    differing: list[tuple[Result, Result]]


def shared_cases(db: Db, base_id: int, new_id: int, with_drift: bool) -> SharedCases:
    """From one pass, since joining the two runs is most of a comparison's work."""
    both = {"base": base_id, "new": new_id}
    query = f"""SELECT count(*), count(*) FILTER (WHERE a.outcome != 'skip' AND b.outcome != 'skip'),
        count(*) FILTER (WHERE a.inputs_id != b.inputs_id),
        json_group_array(a.case_id) FILTER (WHERE {_MAY_HAVE_FLIPPED}) FROM {_PAIRED} WHERE a.run_id = :base"""
    total, ran, with_other_inputs, ids = db.rows(query, {**both, "drift": with_drift})[0]
    differing = _pairs(db, "a.case_id IN (SELECT value FROM json_each(:ids))", {**both, "ids": ids})
    return SharedCases(total, ran, with_other_inputs, differing)


def only_in(db: Db, run_id: int, other_id: int) -> list[Result]:
    where = "r.run_id = ? AND NOT EXISTS (SELECT 1 FROM results WHERE run_id = ? AND case_id = r.case_id)"
    return _select(db, "results r CROSS JOIN cases c", where, [run_id, other_id])


def evidence_pairs(db: Db, base_id: int, new_id: int) -> list[tuple[int | None, int | None, bool, bool, int]]:
    """The shared cases, grouped: both kernel sets, whether they pass in both, whether the output moved, how many."""
    return db.rows(
        f"""SELECT a.kernels_id, b.kernels_id, a.outcome IN {_PASSING} AND b.outcome IN {_PASSING} AS passing,
            coalesce(a.output_hash != b.output_hash AND NOT (a.output_varies OR b.output_varies), 0) AS moved, count(*)
        FROM {_PAIRED} WHERE a.run_id = :base AND a.outcome != 'skip' AND b.outcome != 'skip'
        GROUP BY a.kernels_id, b.kernels_id, passing, moved""",
        {"base": base_id, "new": new_id},
    )


def outputs_compared(db: Db, base_id: int, new_id: int) -> bool:
    query = f"SELECT 1 FROM {_PAIRED} WHERE a.run_id = :base AND a.output_hash = b.output_hash LIMIT 1"
    return bool(db.value(query, {"base": base_id, "new": new_id}))


def costs(db: Db, run_id: int) -> list[tuple[Case, int, int | None, bool]]:
    """For planning: each case with its milliseconds, its kernel set, and whether it was bad or flaky."""
    query = f"""SELECT name, ms, kernels_id, outcome IN {_BAD} OR flaky
        FROM results CROSS JOIN cases WHERE id = case_id AND run_id = ?"""
    return [(Case(name), ms, kernels, troubled) for name, ms, kernels, troubled in db.rows(query, [run_id])]


def share_a_test(db: Db, base_id: int, new_id: int) -> bool:
    """Whether a case is in both runs, or a whole test in one has samples in the other."""
    same_case = f"SELECT 1 FROM {_PAIRED} WHERE a.run_id = :base LIMIT 1"
    if db.value(same_case, {"base": base_id, "new": new_id}):
        return True
    same_test = """SELECT 1 FROM results a CROSS JOIN cases part CROSS JOIN cases whole CROSS JOIN results b
        WHERE a.run_id = ? AND part.id = a.case_id AND whole.name = part.op || ':' || part.dtype
        AND b.run_id = ? AND b.case_id = whole.id LIMIT 1"""
    return bool(db.value(same_test, [base_id, new_id]) or db.value(same_test, [new_id, base_id]))
