"""Builds a database of made-up weekly runs, each accepted but the last, for the benchmarks that read one.

python -m benchmarks.history_db PATH [--runs 52] [--cases 75000]
"""

import argparse
import random
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count, islice
from pathlib import Path

from benchmarks.made_up import record_many
from optrack.model.cases import DEFAULT_DTYPES
from optrack.model.expectations import Acceptance
from optrack.model.results import Artifact, Attempt, Inputs, Kind, Mismatch
from optrack.model.runs import Run
from optrack.model.selection import Selection, Selector
from optrack.model.text import digest
from optrack.store import acceptances, log, results, runs
from optrack.store.database import Db, open_for_writing

RUNS, CASES = 52, 75_000
#: The labels of the two oldest runs, between which every case regresses.
ALL_PASS, ALL_FAIL = "all-pass", "all-fail"
_SAMPLES_A_TEST = 18
_FAULT_SIZE, _FAULT_WEEKS = 60, 6


def case_names(cases: int = CASES) -> list[str]:
    names = (f"op_{op:03}:{d}:{sample}" for op in count() for d in DEFAULT_DTYPES for sample in range(_SAMPLES_A_TEST))
    return list(islice(names, cases))


def _attempt(case: str, symptom: str) -> Attempt:
    """With the hashes and ids that a real result has, since they are most of its size."""
    key = digest(case)
    wrong = Mismatch(1 + key % 50, 1674, key % 9973 / 100, key % 997 / 10) if symptom == "mismatch" else None
    messages = {
        "mismatch": f"Tensor-likes are not close!\n\nMismatched elements: {1 + key % 50} / 1674",
        "compile_error": f"InductorError: cannot lower {case.partition(':')[0]}",
        "crash": "The worker died of SIGSEGV",
    }
    kind: Kind | None = "mismatch" if wrong else "compile_error" if symptom == "compile_error" else None
    return Attempt(
        case,
        "fail" if kind else "crash" if symptom == "crash" else "skip" if symptom == "skip" else "pass",
        kind,
        messages.get(symptom, ""),
        seconds=0.3 + key % 1000 / 1000,
        suite="opinfo",
        inputs=Inputs(key, "Tensor[size=(2, 3, 279)]"),
        output_hash=digest(case + symptom),
        reference_hash=digest(case + "pass"),
        error_ratio=key % 1000 / 1000 + 5 * bool(wrong),
        mismatch=wrong,
        artifacts=tuple(Artifact("kernel0", stage, digest(case + stage)) for stage in ("source", "llir", "binary")),
    )


def _run(week: int, label: str | None) -> Run:
    stack = {
        "device": "xpu",
        "device_name": "made-up GPU",
        "torch": f"2.{10 + week // 17}.0",
        "triton_commit": f"{digest(str(week)) % 16**12:012x}",
        "driver": f"1.6.{33000 + week // 9 * 250}",
        "igc": f"2.{20 + week // 13}.1",
    }
    started = f"{date(2020, 1, 6) + timedelta(weeks=week)}T03:00:00Z"
    return Run(stack, "builtin", selection=Selection((Selector("*"),)), label=label, started=started)


def _faults(names: list[str], week: int) -> Iterator[tuple[str, str]]:
    """Each week three groups of neighbouring cases start to fail, and they are mended some weeks later."""
    for born in range(max(2, week - _FAULT_WEEKS), week + 1):
        chance = random.Random(born)
        for symptom in ("mismatch", "compile_error", "crash"):
            start = chance.randrange(len(names))
            yield from ((case, symptom) for case in names[start : start + chance.randint(1, _FAULT_SIZE)])


def _copy_with(db: Db, source: int, run_id: int, symptoms: dict[str, str]) -> None:
    fields = ", ".join(("case_id", "suite_id", *results.RESULT_FIELDS))
    record_many(db, run_id, (_attempt(case, symptom) for case, symptom in symptoms.items()))
    db.execute(
        f"""INSERT INTO results (run_id, {fields}) SELECT :run, {fields} FROM results WHERE run_id = :source
        AND case_id NOT IN (SELECT case_id FROM results WHERE run_id = :run)""",
        {"run": run_id, "source": source},
    )


def _accept(db: Db, run: Run, names: list[str], week: int) -> None:
    """As `--force` would, without the comparison that takes most of its time."""
    new = dict(_faults(names, week)).items() - dict(_faults(names, week - 1)).items()
    act = Acceptance(log.read(db).entry_for(run), forced=True, loosened=frozenset(case for case, _ in new))
    acceptances.accept(db, act, {})


def build(path: Path, run_count: int = RUNS, cases: int = CASES) -> Path:
    """A file that is already there is taken as built."""
    if path.exists():
        return path
    names = case_names(cases)
    unfinished = path.with_suffix(".building")
    unfinished.unlink(missing_ok=True)
    with open_for_writing(unfinished) as db:
        db.execute("PRAGMA journal_mode = MEMORY")
        db.execute("PRAGMA synchronous = OFF")
        for week in range(run_count):
            with db.transaction():
                run = runs.create(db, _run(week, {0: ALL_PASS, 1: ALL_FAIL}.get(week)), names)
                if week < 2:
                    record_many(db, run.id, (_attempt(case, ("pass", "mismatch")[week]) for case in names))
                else:
                    _copy_with(db, 1, run.id, dict(_faults(names, week)) | dict.fromkeys(names[::97], "skip"))
                run = runs.update(db, run.id, complete=True)
                if 2 <= week < run_count - 1:
                    _accept(db, run, names, week)
        with db.transaction():
            acceptances.settle(db)
        db.execute("PRAGMA journal_mode = WAL")
    return unfinished.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--cases", type=int, default=CASES)
    arguments = parser.parse_args()
    built = build(arguments.path, arguments.runs, arguments.cases)
    print(f"{built}: {built.stat().st_size / 1e6:,.0f} MB")
