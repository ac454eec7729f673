"""The launches that each case of a run made, and how long they took. Their contents are in `texts`."""

import json
import zlib
from collections.abc import Collection, Iterable
from functools import cache

from optrack.model.cases import Case
from optrack.model.launches import METADATA, UNSEEN, Launch, Recording, options_tag, told_apart
from optrack.model.timings import Timing
from optrack.store import interned
from optrack.store.database import Db

#: Selects the hash of everything that the launches hold. The table is `l`.
CONTENTS = "SELECT c.value FROM launches l, json_each(l.launches) e, json_each(e.value, '$.contents') c"


def save(db: Db, run_id: int, case_id: int, recording: Recording) -> None:
    for key, content in recording.contents.items():
        interned.keep_text(db, key, content)
    launches = json.dumps([launch._asdict() for launch in recording.launches], separators=(",", ":"))
    row = run_id, case_id, launches, json.dumps(recording.left_out)
    db.execute("INSERT OR IGNORE INTO launches VALUES (?, ?, ?, ?)", row)


def of_run(db: Db, run_id: int) -> dict[Case, Recording]:
    """Empty for a run that did not record."""
    query = "SELECT name, launches, left_out FROM launches CROSS JOIN cases WHERE id = case_id AND run_id = ?"
    rows = [
        (Case(name), [Launch(**fields) for fields in json.loads(launches)], json.loads(left_out))
        for name, launches, left_out in db.rows(query, [run_id])
    ]
    tag = cache(lambda key: options_tag(interned.text(db, key) or b"{}"))
    every = [launch for _, made, _ in rows for launch in made]
    apart = iter(told_apart(every, lambda launch: tag(launch.contents[METADATA])))
    return {case: Recording([next(apart) for _ in made], left_out) for case, made, left_out in rows}


def contents(db: Db, hashes: Iterable[int]) -> dict[int, bytes]:
    """Those that are still stored."""
    wanted = sorted(set(hashes))
    # One column, since each value that is fetched lets another thread take Python's lock.
    query = "SELECT content FROM json_each(?) LEFT JOIN texts ON hash = value ORDER BY key"
    rows = zip(wanted, db.rows(query, [json.dumps(wanted)]), strict=True)
    return {key: zlib.decompress(content) for key, (content,) in rows if content is not None}


def missing_contents(db: Db, run_id: int) -> Collection[int]:
    query = f"{CONTENTS} WHERE l.run_id = ? AND NOT EXISTS (SELECT 1 FROM texts WHERE hash = c.value)"
    return {key for (key,) in db.rows(query, [run_id])}


def totals(db: Db, run_id: int) -> tuple[int, int, dict[str, int]]:
    """How many launches were recorded, in how many cases, and how many were left out for each reason."""
    query = "SELECT total(json_array_length(launches)), total(launches != '[]') FROM launches WHERE run_id = ?"
    launches, cases = db.rows(query, [run_id])[0]
    reasons = """SELECT key, sum(value) FROM launches, json_each(left_out) WHERE run_id = ? AND value
        GROUP BY 1 ORDER BY 2 DESC"""
    return int(launches), int(cases), dict(db.rows(reasons, [run_id]))


def notes_the_unseen(db: Db, run_id: int) -> bool:
    """False for a recording of format 2."""
    query = "SELECT 1 FROM launches, json_each(left_out) WHERE run_id = ? AND key = ? LIMIT 1"
    return bool(db.value(query, [run_id, UNSEEN]))


def drifted(db: Db, run_id: int) -> int:
    """How many launches of a replay passed with other bits than were recorded."""
    query = "SELECT count(*) FROM results WHERE run_id = ? AND outcome = 'pass' AND output_hash != reference_hash"
    return int(db.value(query, [run_id]))


def save_timing(db: Db, run_id: int, case: str, timing: Timing, against: str = "") -> None:
    """`against` is the uid of the base that a fresh measurement was made for. The first of each is kept."""
    fields = {name: value for name, value in timing._asdict().items() if name != "built"}
    db.execute(
        "INSERT OR IGNORE INTO timings SELECT ?, id, ?, ? FROM cases WHERE name = ?",
        [run_id, against, json.dumps(fields, separators=(",", ":")), case],
    )


def timings(db: Db, run_id: int, against: str = "") -> dict[Case, Timing]:
    query = "SELECT name, timing FROM timings CROSS JOIN cases WHERE id = case_id AND run_id = ? AND against = ?"
    return {Case(name): Timing(**json.loads(timing)) for name, timing in db.rows(query, [run_id, against])}
