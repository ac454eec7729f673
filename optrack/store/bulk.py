"""Saves a whole run's results at once, as an import does."""

import json
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import NamedTuple

from optrack.model.results import Attempt
from optrack.model.secrets import shell_secrets
from optrack.store import interned, results
from optrack.store.database import Db
from optrack.store.recording import as_result

_VALUES = ", ".join("value" if name == "ms" else f":{name}" for name in results.RESULT_FIELDS)
#: A statement for each row costs more than the row.
_INSERT_ALIKE = (
    f"INSERT INTO results (run_id, case_id, suite_id, {', '.join(results.RESULT_FIELDS)})"
    f" SELECT :run, key, :suite, {_VALUES} FROM json_each(:times)"
)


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
