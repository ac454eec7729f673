import os
import shutil
import sys
from pathlib import Path

import pytest
from real import fetched
from stored import store_run
from tui.driver import SMALL, asynchronous, finished, tui
from tui.example_runs import CASE, TICKET, store_findings

from optrack.model.results import Attempt
from optrack.store.database import open_for_writing
from optrack.tui.actions import diagnosis_title

FAULTY = Path(__file__).parents[2] / "scripts/faulty_ocloc"


@pytest.mark.parametrize(("keys", "pane"), [("", "detail"), ("3 enter G", "sample"), ("4", "result"), ("9", "answers")])
@asynchronous
async def test_a_finding_shows_as_soon_as_it_is_stored(example_db, keys, pane):
    async with tui(example_db, "3", "4") as user:
        await user.click(CASE)
        await user.press(*keys.split())
        assert CASE in user.screen and "DivRemPairsPass" not in user.screen
        with open_for_writing(example_db) as db:
            store_findings(db)
        await user.until(lambda: "LLVM IR across DivRemPairsPass" in user.screen)
        assert "Workaround: TRITON_INTEL_PREDICATED=0" in " ".join(user.pane(pane))
        assert "+  %value = call double @PredicatedLoad" in user.screen


@asynchronous
async def test_the_screen_opens_at_the_selected_failure_and_the_diff_can_fill_it(example_db):
    with open_for_writing(example_db) as db:
        store_findings(db)
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.press("j", "j", "9")
        assert "20 failures, 1 with findings" in user.screen
        assert user.pane("failures")[1] == "▌▼ _chunk_cat:float64:5 no finding" and "Press d" in user.screen
        await user.press("k", "z", "right")
        assert "failures" not in user.screen and "%mask)" in user.screen and "%value" not in user.screen
        await user.press("escape")
        assert user.pane("failures")[0].startswith(f"▌▼ {CASE} Pass: DivRemPairsPass; Toggle:")
        # What was found about a failure is still told once it is fixed.
        await user.press("x")
        assert user.pane("failures")[0].startswith(f"▌▲ {CASE} Pass:")
        assert "Found about its failure in run 4 (nightly):" in user.pane("answers")
        (header,) = user.pane("header")
        assert header.startswith("run 4 → run 3 FAIL: ")
        await user.press("d")
        assert user.messages == ["It does not fail in run 3 (nightly). x swaps the two runs."]
        await user.press("z", "slash", "enter", "j")
        assert user.pane("failures")[1].startswith("▌▼ lerp:float32:1")


@asynchronous
async def test_another_failure_is_not_passed_off_as_the_selected_case(example_db):
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.click("lerp:float32:1")
        await user.press("9")
        assert "lerp:float32:1 is not in this list" in user.screen
        await user.press("G")
        assert "not in this list" not in user.screen
        assert "known; no finding" in user.pane("failures")[-1] and f"known {TICKET}" in user.pane("answers")


@pytest.mark.parametrize(
    ("new", "complete", "verdict"), [("pass", False, "NO VERDICT"), ("skip", True, "FAIL: 1 vanished")]
)
@asynchronous
async def test_an_empty_list_is_not_taken_for_a_pass(db, new, complete, verdict):
    store_run(db, {"a": "pass", "b": "pass"}), store_run(db, {"a": "pass", "b": new}, complete=complete)
    async with tui(db.path, size=SMALL) as user:
        await user.press("9")
        assert user.pane("header")[1].startswith(verdict)
        assert ("No case has begun to fail" in user.screen) == complete


def print_steps(db):
    print(*(f"step {number}" for number in range(30)), "Ticket: here/ticket.md", sep="\n")
    return 0


@pytest.mark.workers
@asynchronous
async def test_a_diagnosis_s_last_line_shows_in_a_small_terminal(example_db, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    with open_for_writing(example_db) as db:
        store_findings(db)
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.click(CASE)
        await user.press("9")
        user.app.start_job(diagnosis_title(user.app.workspace.new, CASE), print_steps, "", user.app.announce)
        await finished(user)
        assert user.pane("answers")[2] == "Ticket: here/ticket.md" and "DivRemPairsPass" in user.pane("answers")[3]


@asynchronous
async def test_a_fixed_case_s_old_failure_is_not_shown_as_current(db):
    failure = Attempt("", "fail", "mismatch", "not close", error_ratio=30.0)
    store_run(db, {"t.py::a": failure, "t.py::b": "xfail"}), store_run(db, {"t.py::a": "pass", "t.py::b": "pass"})
    async with tui(db.path) as user:
        assert "1 fixed (was expected to fail)" in user.screen and "was 30 × tol" in user.screen
        await user.click("✗→✓ t.py::a")
        assert "Message before the fix, in run 1" in user.pane("detail") and "Message" not in user.pane("detail")


@pytest.fixture
def planted(optrack, intel_triton, intel_kernels, tmp_path):
    """A real kernel that a real IGC builds, and that one with a planted fault does not."""
    shutil.copytree(next(intel_kernels.glob("*/chunk_f64.json")).parent, "kernels/chunk_f64")
    run = ("run", "--recompile", "kernels", "--arch", "pvc", "--tool")
    assert (optrack(*run, fetched("igc-old/ocloc")).code, optrack(*run, FAULTY).code) == (0, 1)
    return tmp_path / "results.db"


@pytest.mark.tools
@asynchronous
async def test_a_diagnosis_is_started_and_its_pass_and_ticket_arrive(planted):
    async with tui(planted) as user:
        await user.press("9", "d", "ctrl+u", *"soon", "enter")
        assert "A budget is a time such as" in user.screen and not user.app.jobs
        Path("taken").touch()
        await user.press("ctrl+u", *"5m", "down", "ctrl+u", *"taken", "enter")
        assert (await finished(user)).code == 2 and "Diagnosis: refused" in user.screen
        assert "Tickets cannot go into" in user.pane("answers")[2]
        await user.press("d", "enter")
        assert "diagnosing…" in user.screen
        job = await finished(user)
        await user.until(lambda: "+  %.decomposed = sub i32" in user.screen)
        assert job.code == 0 and "Pass: DivRemPairsPass exposes the failure" in user.screen
        (ticket,) = Path("optrack-tickets").absolute().glob("*/ticket.md")
        assert str(ticket) in "".join(user.pane("answers"))


@pytest.mark.tools
@asynchronous
async def test_the_passes_are_bisected(planted):
    async with tui(planted, size=SMALL) as user:
        await user.press("B", "right", "enter")
        assert "Give at least one toggle." in user.screen
        await user.click("Triton's LLVM passes")
        await user.press("enter")
        job = await finished(user)
        assert job.code == 0 and job.command.startswith("optrack bisect --passes kernel/chunk_f64@")
        await user.press("9")
        await user.until(lambda: "LLVM IR across DivRemPairsPass" in user.screen)


@asynchronous
async def test_a_slower_case_is_listed_and_bisected_by_its_number(db):
    for ms, env in ((100, {}), (130, {"IGC_BAD": "1"})):
        store_run(db, {CASE: Attempt(CASE, "pass", measures={"latency_ms": ms})}, env=env)
    async with tui(db.path, "1", "2") as user:
        await user.press("9")
        assert CASE in user.pane("failures")[0] and "30.0% slower" in user.pane("answers")
        await user.press("B")
        await user.until(lambda: "change its latency_ms" in user.screen)
        await user.press("escape", "d")
        assert "Time budget" in user.screen
