"""A lab's database of format 2 gets its log, and the next check is as quiet as it has earned."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from kernel_runs import kernel, using
from stored import store_run

from optrack.model.kernels import Stats
from optrack.model.run_options import RunOptions
from optrack.store import migrations
from optrack.store.database import APPLICATION_ID, FORMAT, open_for_writing

A, B = "exp:float32:0", "exp:float32:1"
TABLES = ["runs", "cases", "results", "attempts", "phrases", "inputs", "case_lists", "details", "kernel_sets"]


def test_every_format_has_its_step():
    assert len(migrations.STEPS) == FORMAT


@pytest.fixture
def old_lab(monkeypatch):
    """Stores weekly runs and tickets as format 2 did. A run is accepted on the day after it, and a ticket is dated."""

    def make(weeks, tickets=(), **fields):
        with open_for_writing(Path("runs.db")) as db:
            for number, outcomes in enumerate(weeks, start=1):
                stack = {"driver": f"1.{number}", **fields.get("stack", {})}
                store_run(
                    db, outcomes, **{**fields, "stack": stack}, purpose="check", started=f"2026-0{number}-01T00:00:00Z"
                )
        with closing(sqlite3.connect("results.db", isolation_level=None)) as old, monkeypatch.context() as released:
            released.delitem(migrations.STEPS, "format_3")
            migrations.migrate(old)
            old.executescript(
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2; ATTACH 'runs.db' AS new"
            )
            for table in TABLES:
                columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
                old.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
            old.execute("INSERT INTO main.baselines SELECT id, id, replace(started, '-01T', '-02T') FROM main.runs")
            for key, (pattern, after_week, more) in enumerate(tickets):
                date = f"2026-0{after_week}-0{more.pop('day', 1)}T12:00:00Z"
                row = {"hash": key, "pattern": pattern, "issue": "T", "ways": json.dumps(["mismatch"]), **more}
                row |= {"created": date, "opened": date, "opened_after": after_week}
                old.execute(
                    f"INSERT INTO main.known_issues ({', '.join(row)}) VALUES (?{', ?' * (len(row) - 1)})",
                    [*row.values()],
                )

    return make


def next_check(optrack, outcomes, stack=None, **fields):
    with open_for_writing(Path("results.db")) as db:
        store_run(db, outcomes, {"driver": "1.9", **(stack or {})}, purpose="check", **fields)
    return optrack("flips").code


def test_accepted_failures_fixes_and_removals_hold(optrack, old_lab):
    old_lab([{A: "crash", B: "pass", "gone:bool:0": "pass"}, {A: "pass", B: "mismatch"}])
    assert next_check(optrack, {A: "pass", B: "mismatch"}) == 0
    assert next_check(optrack, {A: "crash", B: "mismatch"}) == 1


@pytest.mark.parametrize(("day", "without_it"), [(1, 1), (3, 0)], ids=["ticket first", "accepted first"])
def test_a_failure_that_a_ticket_let_in_is_only_waived(optrack, old_lab, day, without_it):
    failing = {A: "mismatch", B: "pass"}
    old_lab([{A: "pass", B: "pass"}, failing, failing], [(A, 2, {"day": day})])
    assert next_check(optrack, failing) == 0
    optrack("known", "remove", "T")
    assert optrack("flips").code == without_it


def test_an_old_ticket_keeps_its_pattern_and_its_devices(optrack, old_lab):
    old_lab([{A: "pass", B: "pass"}, {A: "mismatch", B: "pass"}], [("exp", 2, {})])
    assert next_check(optrack, {A: "mismatch", B: "mismatch"}) == 0
    next_check(optrack, {A: "pass", B: "pass"}, {"device_name": "A770"}), optrack("baseline", "accept", "latest")
    assert next_check(optrack, {A: "mismatch", B: "pass"}, {"device_name": "A770"}) == 0


def test_an_old_ticket_that_was_fixed_stays_ended(optrack, old_lab):
    old_lab([{A: way, B: "pass"} for way in ("pass", "mismatch", "pass")], [(A, 2, {})])
    assert next_check(optrack, {A: "mismatch", B: "pass"}) == 1


def test_a_tickets_secrets_are_masked(optrack, old_lab):
    old_lab(
        [{A: "mismatch"}], [(A, 1, {"issue": "https://me:LEAK123456@example.org/1", "note": "token=LEAK654321abc"})]
    )
    optrack("label", 1, "migrated")
    assert b"LEAK" not in Path("results.db").read_bytes()
    assert "example.org/1" in optrack("known", "list").out


def test_kernels_are_held_to_every_build_that_was_accepted(optrack, old_lab):
    old_lab([{A: using(kernel("k", size))} for size in (1000, 1060)])
    Path("optrack.toml").write_text("kernels.max_code_growth = 10")
    assert [next_check(optrack, {A: using(kernel("k", size))}) for size in (1060, 1120)] == [0, 1]


def test_a_baseline_of_two_architectures_holds_for_each(optrack, old_lab):
    def built(name, arch, way="pass"):
        each = kernel(name)
        each = each._replace(build=each.build._replace(arch=arch))
        return {each.case: using(each, way=way)}

    both = built("a", "sm_80") | built("b", "sm_90", "compile_error") | built("c", "sm_90")
    old_lab([both], engine="recompile", stack={"device_name": "sm_80, sm_90"})
    for arch, outcomes, code in [
        ("sm_80", built("a", "sm_80"), 0),
        ("sm_90", built("b", "sm_90", "compile_error") | built("c", "sm_90"), 0),
        ("sm_90", built("b", "sm_90", "compile_error"), 1),
    ]:
        fields = {"engine": "recompile", "options": RunOptions(only_arch=arch)}
        assert next_check(optrack, outcomes, {"device_name": arch}, **fields) == code


def test_a_quiet_week_loosens_nothing_once_the_forced_one_is_revoked(optrack, old_lab):
    failing = {A: "mismatch", B: "pass"}
    old_lab([{A: "pass", B: "pass"}, failing, failing])
    optrack("baseline", "revoke", 2)
    assert next_check(optrack, failing) == 1


def test_a_skip_that_a_ticket_let_in_is_only_waived(optrack, old_lab):
    old_lab([{A: "pass", B: "pass"}, {A: "skip", B: "pass"}], [(A, 2, {"ways": '["pass"]'})])
    assert next_check(optrack, {A: "skip", B: "pass"}) == 0
    optrack("known", "remove", "T")
    assert optrack("flips").code == 1


@pytest.mark.parametrize(("then", "now", "code"), [("1.0.1", "1.0.1", 0), ("1.0.1", "2.40", 3), ("2.40", "2.40", 1)])
def test_an_old_igcs_silence_is_not_held_against_the_spills_that_it_hid(optrack, old_lab, then, now, code):
    silent = kernel("k", spill_bytes=0)
    old_lab([{silent.case: using(silent)}], stack={"igc": then}, engine="recompile")
    Path("optrack.toml").write_text('kernels = {max_code_growth = 1, fail_on = ["first_spill", "register_mode"]}')
    retried = kernel("k", 1_200, registers=256, first_try=Stats(1_000, 128, simd=16, spills=True))
    assert next_check(optrack, {silent.case: using(retried)}, {"igc": now}, engine="recompile") == code
