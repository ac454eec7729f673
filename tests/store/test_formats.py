import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stored import attempt, dump

from optrack.store import findings, recording, removal, runs
from optrack.store.database import FORMAT, open_for_writing

FOLDER = Path(__file__).parents[2] / "db"
CASE = "_chunk_cat:float64:7"
SCHEMA = "SELECT type, name, sql FROM sqlite_master ORDER BY name"


@pytest.fixture(params=range(1, FORMAT + 1))
def frozen(request):
    with closing(sqlite3.connect("results.db")) as connection:
        connection.executescript((FOLDER / f"format-{request.param}.sql").read_text(encoding="utf-8"))
        tables = [name for kind, name, _ in connection.execute(SCHEMA) if kind == "table"]
        assert [name for name in tables if not connection.execute(f"SELECT 1 FROM {name}").fetchone()] == []
    return Path("results.db")


def test_it_migrates_to_the_schema_of_a_new_database(frozen):
    with open_for_writing(frozen) as old, open_for_writing(Path("new.db")) as new:
        assert old.rows(SCHEMA) == new.rows(SCHEMA)
        assert old.rows("PRAGMA foreign_key_check") == []


def test_all_of_it_is_read(optrack, frozen):
    before = dump(frozen)
    listed = optrack("runs", "--bisect-steps", "--json").json["runs"]
    assert [(run["id"], run["status"], run["accepted"], run["counts"]["pass"]) for run in listed] == [
        (1, "complete", True, 4),
        (2, "complete", False, 2),
        (3, "complete", False, 1),
        (4, "incomplete", False, 1),
        (7, "complete", True, 2),
    ]
    flips = optrack("flips", "week-2", "week-3", "--drift", "--json").json
    assert [(flip["change"], flip["known"], flip["first_diff"]) for flip in flips["flips"]] == [
        ("flaky", None, None),
        ("regressed", "https://example.org/issues/1", "llir"),
        ("drift", None, None),
    ]
    (result,) = optrack("show", "week-3", CASE, "--json").json["results"]
    assert result["mismatch"] == {"count": 6, "total": 1674, "max_abs": 8.25, "max_rel": "NaN"}
    assert (result["attempts"], result["error_ratio"]) == (2, "Infinity")
    assert (result["inputs"], result["log"]) == ("Tensor[(2, 3, 279)]", "compiling triton_poi_fused_cat_0")
    explained = optrack("explain", 1, 2, CASE).out
    assert "all 6 have last index 5" in explained and "+%1 = call double @predicated_load(ptr %0)" in explained
    assert [issue["note"] for issue in optrack("known", "list", "--json").json["known"]] == ["predicated loads"]
    assert dump(frozen) == before


def test_work_goes_on_in_it(frozen):
    with open_for_writing(frozen) as db:
        assert recording.unfinished_starts(db, 4) == {CASE: 1, "exp:float32:0": 1}
        assert (len(runs.plan(db, 4)), findings.load_search(db, "5eed")) == (3, {"steps": {}})
        assert set(removal.whereabouts(db).values()) == {7}
        recording.record(db, 4, attempt(CASE, "crash"))
        assert runs.get(db, 4).counts == {"pass": 1, "crash": 1}


def test_it_merges_into_a_new_database(optrack, frozen):
    merged = optrack("merge", frozen, "--db", "new.db", "--json").json
    assert (len(merged["added"]), merged["baselines"]) == (5, 2)
    here, there = (optrack("show", "week-3", "--json", "--db", file).json for file in (frozen, "new.db"))
    assert here == there


@pytest.mark.parametrize("frozen", [1], indirect=True)
@pytest.mark.parametrize(("revision", "notes"), [(1, []), (2, ["corrected"])])
def test_a_removal_or_an_edit_in_format_1_outlasts_a_reopening_here(optrack, frozen, revision, notes):
    optrack("merge", frozen, "--db", "new.db")
    assert optrack("known", "reopen", 1, "--db", "new.db").code == 0
    with closing(sqlite3.connect(frozen)) as connection, connection:
        connection.execute("UPDATE known_issues SET revision = ?, note = 'corrected' WHERE id = 1", [revision])
    optrack("merge", frozen, "--db", "new.db")
    assert [issue["note"] for issue in optrack("known", "list", "--json", "--db", "new.db").json["known"]] == notes


def test_the_queries(frozen):
    queries = re.findall(r"(?ms)^-- ([^\n]*)\n(SELECT.*?;)", (FOLDER / "queries.sql").read_text(encoding="utf-8"))
    with open_for_writing(frozen) as db:
        answers = [db.rows(query) for _, query in queries]
    assert answers == [
        [("Arc A770", "1.6.100", 1, 100.0), ("Arc B580", "1.6.100", 1, 100.0), ("Arc B580", "1.6.200", 1, 50.0)],
        [("crash", "SIGSEGV", 1, 1), ("mismatch", "values differ from the reference", 1, 1)],
        [(CASE, "Arc B580", "1.6.200", "1.6.200")],
        [("tests/test_attention.py::test_decode[64]", 1, 1, 2)],
        [("exp:float32:0", 0.8)],
        [("_chunk_cat", 2, 3.5), ("exp", 1, 1.5)],
        [(3, "0", 1, 0)],
        [(2, 1, "1.6.200", "flaky", 1), (2, 1, "1.6.200", "regressed", 1)],
    ]


@pytest.mark.parametrize("frozen", [1, 2], indirect=True)
def test_twenty_issues_of_one_ticket_are_one_ticket(optrack, frozen):
    with closing(sqlite3.connect(frozen)) as connection, connection:
        connection.executemany(
            "INSERT INTO known_issues (hash, pattern, issue, ways, created) VALUES (?, ?, 'T', '[]', '2026-01-13')",
            [(n, f"lerp:float16:{n}") for n in range(20)],
        )
    listed = optrack("known", "list", "--json").json
    assert [len(ticket["patterns"]) for ticket in listed["tickets"]] == [1, 20]
    assert (len(listed["known"]), optrack("known", "list").out.count("\n")) == (21, 3)
    assert optrack("known", "edit", "T", "--owner", "me").code == 0
    with open_for_writing(frozen) as db:
        assert db.rows("SELECT count(*), owner FROM v_known_issues WHERE issue = 'T' GROUP BY 2") == [(20, "me")]


def test_an_error_that_format_1_did_not_know_is_no_new_way_of_failing(optrack):
    with closing(sqlite3.connect("results.db")) as connection, connection:
        connection.executescript((FOLDER / "format-1.sql").read_text(encoding="utf-8"))
        mismatches = "SELECT detail_id FROM results WHERE kind = 'mismatch'"
        connection.execute(f"UPDATE details SET message = 'RuntimeError: UR error' WHERE id IN ({mismatches})")
        for table in ("results", "attempts"):
            connection.execute(f"UPDATE {table} SET kind = 'exception' WHERE kind = 'mismatch'")
        connection.execute("""UPDATE known_issues SET ways = '["exception"]'""")
    flips = optrack("flips", "week-2", "week-3", "--json").json["flips"]
    assert [flip["known"] for flip in flips if flip["case"] == CASE] == ["https://example.org/issues/1"]
    assert optrack("show", "week-3", CASE, "--json").json["results"][0]["kind"] == "driver_error"


@pytest.mark.parametrize("frozen", [2], indirect=True)
@pytest.mark.parametrize(("samples", "median"), [([30, 10, 11], 11), ([40, 10, 12, 11], 11.5)])
def test_a_launchs_time_becomes_a_measure(frozen, samples, median):
    with closing(sqlite3.connect(frozen)) as connection, connection:
        connection.execute("UPDATE timings SET timing = json_set(timing, '$.samples', json(?))", [str(samples)])
    with open_for_writing(frozen) as db:
        assert db.rows("SELECT DISTINCT measure, value FROM v_measures") == [("launch_us", median)]
