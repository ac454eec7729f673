import threading
from contextlib import closing
from functools import partial

import pytest

from optrack.runner.writer import Writer
from optrack.store import interned
from optrack.store.database import open_for_reading


def stored(db):
    with open_for_reading(db.path) as other:
        return [text for (text,) in other.rows("SELECT text FROM phrases ORDER BY id")]


def test_waiting_writes_share_a_transaction_and_are_reported_once_stored(db):
    began, go, seen = threading.Event(), threading.Event(), []
    with closing(Writer(db)) as writer:
        writer.submit(lambda: (began.set(), go.wait()))
        began.wait()
        for text in "abc":
            writer.submit(partial(interned.phrase_id, db, text), lambda key: seen.append((key, stored(db))))
        go.set()
    assert seen == [(key, ["a", "b", "c"]) for key in (1, 2, 3)]


def test_nothing_is_written_after_a_failure(db):
    with closing(Writer(db)) as writer:
        writer.submit(partial(interned.phrase_id, db, "before")).result()
        writer.submit(lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            writer.submit(partial(interned.phrase_id, db, "after")).result()
        with pytest.raises(ZeroDivisionError):
            writer.flush()
    assert stored(db) == ["before"]


def test_a_failure_to_report_a_write_costs_no_later_write(db):
    with closing(Writer(db)) as writer:
        writer.submit(partial(interned.phrase_id, db, "before"), lambda key: 1 / 0).exception()
        writer.submit(partial(interned.phrase_id, db, "after")).result()
        with pytest.raises(ZeroDivisionError):
            writer.flush()
    assert stored(db) == ["before", "after"]
