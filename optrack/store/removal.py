"""Removes runs and kernel texts, and remembers where each removed run went."""

import json
from collections.abc import Collection, Iterable

from optrack.store import launches
from optrack.store.database import Db, StoreError

_TABLES_BY_RUN = ("results", "attempts", "launches", "timings", "journal", "counts", "baselines")
_LISTED = "(SELECT value FROM json_each(:runs))"


def _used(column: str, where: str = "1") -> str:
    selects = (f"SELECT {column} FROM {t} WHERE {column} IS NOT NULL AND {where}" for t in ("results", "attempts"))
    return " UNION ".join(selects)


_SPARE_TEXTS = f"""texts WHERE hash NOT IN (
    SELECT log_hash FROM details WHERE log_hash IS NOT NULL
        AND id IN ({_used("detail_id", "run_id NOT IN (SELECT value FROM json_each(:dropped))")})
    UNION SELECT json_extract(value, '$[2]') FROM kernel_sets k, json_each(k.artifacts)
        WHERE k.id IN ({_used("kernels_id", f"run_id NOT IN {_LISTED}")})
    UNION {launches.CONTENTS} WHERE l.run_id NOT IN {_LISTED})"""
#: The names of cases stay, since the log refers to them.
_STILL_USED = {
    "details": _used("detail_id"),
    "kernel_sets": _used("kernels_id"),
    "inputs": _used("inputs_id"),
    "phrases": f"{_used('cause_id')} UNION SELECT suite_id FROM counts",
    "case_lists": " UNION ".join(f"SELECT {n} FROM runs WHERE {n}" for n in ("plan_id", "found_id", "deselected_id")),
}


def whereabouts(db: Db) -> dict[str, int | None]:
    """For each uid that was folded into another run, that run's id; None when it was pruned."""
    return dict(db.rows("SELECT uid, run_id FROM absorbed"))


def note_folded(db: Db, uids: Iterable[str], run_id: int) -> None:
    db.execute_many("INSERT OR IGNORE INTO absorbed VALUES (?, ?)", [(uid, run_id) for uid in uids])


def drop_runs(db: Db, run_ids: Collection[int]) -> None:
    listed = {"runs": json.dumps(list(run_ids))}
    with db.transaction():
        db.execute(f"UPDATE absorbed SET run_id = NULL WHERE run_id IN {_LISTED}", listed)
        db.execute(f"INSERT OR IGNORE INTO absorbed SELECT uid, NULL FROM runs WHERE id IN {_LISTED}", listed)
        for table in _TABLES_BY_RUN:
            db.execute(f"DELETE FROM {table} WHERE run_id IN {_LISTED}", listed)
        db.execute(f"DELETE FROM runs WHERE id IN {_LISTED}", listed)


def spare_texts(db: Db, old: Collection[int], dropped: Collection[int]) -> tuple[int, int]:
    """How many texts, and how many bytes, only the old runs' kernels and launches and the dropped runs' logs need."""
    parameters = {"runs": json.dumps(list(old)), "dropped": json.dumps(list(dropped))}
    count, size = db.rows(f"SELECT count(*), total(length(content)) FROM {_SPARE_TEXTS}", parameters)[0]
    return count, int(size)


def recorded(db: Db) -> dict[int, int]:
    """By run id, how many launches it holds."""
    return dict(db.rows("SELECT run_id, sum(json_array_length(launches)) AS n FROM launches GROUP BY 1 HAVING n"))


def prune(db: Db, old: Collection[int], dropped: Collection[int]) -> None:
    with db.transaction():
        db.execute(f"DELETE FROM {_SPARE_TEXTS}", {"runs": json.dumps(list(old)), "dropped": json.dumps(list(dropped))})
        db.execute(f"DELETE FROM launches WHERE run_id IN {_LISTED}", {"runs": json.dumps(list(old))})
        if dropped:
            drop_runs(db, dropped)
            for table, used in _STILL_USED.items():
                db.execute(f"DELETE FROM {table} WHERE id NOT IN ({used})")


def size(db: Db) -> int:
    return int(db.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))


def shrink(db: Db) -> bool:
    """Gives free pages back to the disk. False when there is no room for the copy that this takes."""
    try:
        db.execute("VACUUM")
    except StoreError:
        return False
    return True
