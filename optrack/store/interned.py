"""Rows that runs share, each stored once and found by a hash of its content."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optrack.kernels.hashing import RULES_VERSION
from optrack.model.cases import parse_case
from optrack.model.errors import InputError
from optrack.model.kernels import TRITON_INPUT, Kernel
from optrack.model.profiles import KernelTime
from optrack.model.results import Artifact, Attempt, Crash, Detail, Inputs, Mismatch, Result
from optrack.model.secrets import mask, shell_secrets
from optrack.model.text import clipped, digest, printable
from optrack.store.connection import Db

MESSAGE_LIMIT = 4_000
LOG_LIMIT = 32_000
_BATCH = 5_000


def storable(text: str, limit: int | None = None, secrets: frozenset[str] | None = None) -> str:
    """All free text is stored through this. It is masked before it is cut, since half a secret has no form."""
    masked = mask(printable(text), shell_secrets() if secrets is None else secrets)
    return masked if limit is None else clipped(masked, limit)


def intern(db: Db, table: str, row: Mapping[str, Any], key: int | None = None) -> int:
    key = digest(repr(list(row.values()))) if key is None else key
    found = db.value(f"SELECT id FROM {table} WHERE hash = ?", [key])
    if found is None:
        sql = f"INSERT INTO {table} (hash, {', '.join(row)}) VALUES (?{', ?' * len(row)})"
        found = db.execute(sql, [key, *row.values()]).lastrowid
    return int(found or 0)


def phrase_id(db: Db, text: str, secrets: frozenset[str] | None = None) -> int:
    return intern(db, "phrases", {"text": storable(text, secrets=secrets)})


def add_cases(db: Db, cases: Sequence[str]) -> range:
    """Their ids. None of them may be there yet."""
    with db.transaction():
        first = db.value("SELECT coalesce(max(id), 0) + 1 FROM cases")
        for start in range(0, len(cases), _BATCH):
            _insert_cases(db, first + start, cases[start : start + _BATCH])
    return range(first, first + len(cases))


def _insert_cases(db: Db, first: int, cases: Sequence[str]) -> None:
    if odd := [case for case in cases if "\0" in case]:
        raise InputError(f"The case name {odd[0][:200]!r} holds a NUL character.")
    db.execute("INSERT INTO cases (id, name) SELECT ? + key, value FROM json_each(?)", [first, json.dumps(cases)])
    rows = [(*parsed, key) for key, case in enumerate(cases, first) if "." not in case and (parsed := parse_case(case))]
    db.execute_many("UPDATE cases SET op = ?, dtype = ?, sample = ? WHERE id = ?", rows)


def case_ids(db: Db, params_by_case: Mapping[str, Mapping[str, str]]) -> dict[str, int]:
    query = "SELECT name, id FROM cases WHERE name IN (SELECT value FROM json_each(?))"
    ids = dict(db.rows(query, [json.dumps(list(params_by_case))]))
    if missing := [case for case in params_by_case if case not in ids]:
        ids.update(zip(missing, add_cases(db, missing), strict=True))
    with_params = [(json.dumps(params), ids[case]) for case, params in params_by_case.items() if params]
    db.execute_many("UPDATE cases SET params = ? WHERE id = ?", with_params)
    return ids


def case_list_id(db: Db, cases: Sequence[str]) -> int:
    names = json.dumps(list(cases))
    return intern(db, "case_lists", {"names": zlib.compress(names.encode())}, digest(names))


def case_list(db: Db, list_id: int) -> list[str]:
    return list(json.loads(zlib.decompress(db.value("SELECT names FROM case_lists WHERE id = ?", [list_id]))))


def keep_text(db: Db, key: int, content: bytes) -> None:
    if not db.value("SELECT 1 FROM texts WHERE hash = ?", [key]):
        db.execute("INSERT INTO texts VALUES (?, ?)", [key, zlib.compress(content)])


def text(db: Db, key: int | None) -> bytes | None:
    """A log or a kernel stage; None when it was not kept."""
    content = db.value("SELECT content FROM texts WHERE hash = ?", [key])
    return None if content is None else zlib.decompress(content)


def detail_id(db: Db, attempt: Attempt, secrets: frozenset[str]) -> int | None:
    if not (attempt.message or attempt.log or attempt.mismatch or attempt.elements or attempt.crash or attempt.profile):
        return None
    log_hash = None
    if attempt.log:
        log_text = storable(attempt.log, LOG_LIMIT, secrets).encode()
        log_hash = digest(log_text)
        keep_text(db, log_hash, log_text)
    figures = ["nan" if isinstance(n, float) and math.isnan(n) else n for n in attempt.mismatch or [None] * 4]
    record = dict(attempt.elements or {})
    if attempt.profile:
        record["profile"] = attempt.profile
    if attempt.crash:
        record["crash"] = {name: storable(text, LOG_LIMIT, secrets) for name, text in attempt.crash._asdict().items()}
    row = {
        "message": storable(attempt.message, MESSAGE_LIMIT, secrets),
        "log_hash": log_hash,
        **dict(zip(("mismatch_count", "mismatch_total", "max_abs", "max_rel"), figures, strict=True)),
        "elements": json.dumps(record) if record else None,
    }
    return intern(db, "details", row)


def kernels_id(db: Db, artifacts: Sequence[Artifact], kernels: Sequence[Kernel], keep_texts: bool) -> int:
    for artifact in artifacts:
        if keep_texts and artifact.content is not None:
            keep_text(db, artifact.hash, artifact.content)
    entries = sorted({artifact[:3] for artifact in artifacts})
    row = {"rules": RULES_VERSION, "artifacts": json.dumps(entries, separators=(",", ":"))}
    described = sorted({json.dumps(kernel, separators=(",", ":")) for kernel in kernels})
    # Left out when empty, so that such a set is found under the hash that format 1 gave it.
    return intern(db, "kernel_sets", {**row, "kernels": f"[{','.join(described)}]"} if described else row)


def by_ids(db: Db, table: str, columns: str, ids: Iterable[int | None]) -> list[Any]:
    wanted = json.dumps([key for key in set(ids) if key])
    return db.rows(f"SELECT id, {columns} FROM {table} WHERE id IN (SELECT value FROM json_each(?))", [wanted])


def details(db: Db, ids: Iterable[int | None]) -> dict[int | None, Detail]:
    """By id, with the empty detail under None, so that any result's `detail_id` can be looked up."""
    found: dict[int | None, Detail] = {None: Detail()}
    columns = "message, log_hash, elements, mismatch_count, mismatch_total, max_abs, max_rel"
    for key, message, log_hash, elements, *numbers in by_ids(db, "details", columns, ids):
        record = json.loads(elements) if elements else {}
        crash = Crash(**record.pop("crash")) if "crash" in record else None
        profile = tuple(KernelTime(*row) for row in record.pop("profile", ()))
        found[key] = Detail(message, _mismatch(*numbers), record or None, log_hash, crash, profile)
    return found


def figures(db: Db, ids: Iterable[int | None]) -> dict[int | None, tuple[Mismatch | None, str | None]]:
    """By id: a mismatch's figures, and what NumPy found misplaced, for which it gives no figures."""
    misplaced = """CASE WHEN instr(message, 'nan location mismatch') THEN 'NaNs'
        WHEN instr(message, 'inf location mismatch') THEN 'infinities' END"""
    rows = by_ids(db, "details", f"{misplaced}, mismatch_count, mismatch_total, max_abs, max_rel", ids)
    return {key: (_mismatch(*numbers), nonfinite) for key, nonfinite, *numbers in rows}


def _mismatch(count: int | None, total: int, *maxima: float | str | None) -> Mismatch | None:
    max_abs, max_rel = (None if value is None else float(value) for value in maxima)
    return None if count is None else Mismatch(count, total, max_abs, max_rel)


def detail(db: Db, result: Result) -> Detail:
    return details(db, [result.detail_id])[result.detail_id]


def log(db: Db, result: Result) -> str:
    return (text(db, detail(db, result).log_hash) or b"").decode()


def phrases(db: Db, ids: Iterable[int | None]) -> dict[int | None, str]:
    return {None: "", **dict(by_ids(db, "phrases", "text", ids))}


def inputs(db: Db, ids: Iterable[int | None]) -> dict[int | None, Inputs]:
    return {key: Inputs(*row) for key, *row in by_ids(db, "inputs", "hash, description", ids)}


def kernel_sets(db: Db, ids: Iterable[int | None]) -> dict[int | None, tuple[int, list[Artifact]]]:
    """By id: the version of the hashing rules, and the artifacts without their content."""
    rows = by_ids(db, "kernel_sets", "rules, artifacts", ids)
    return {
        key: (rules, [Artifact(*entry) for entry in json.loads(entries) if entry[1] != TRITON_INPUT])
        for key, rules, entries in rows
    }


def kernels(db: Db, ids: Iterable[int | None]) -> dict[int | None, list[Kernel]]:
    """By the id of their set."""
    rows = by_ids(db, "kernel_sets", "kernels", ids)
    return {key: [Kernel.from_json(values) for values in json.loads(listed)] for key, listed in rows}
