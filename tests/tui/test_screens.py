import pytest
from stored import accept, store_run
from tui.driver import LARGE, SMALL, asynchronous, tui
from tui.example_runs import CASE

from optrack.model.results import Artifact, Attempt


def row(user, pane, start):
    return next(line for line in user.pane(pane) if line.lstrip("▌").startswith(start)).lstrip("▌")


@asynchronous
async def test_the_timeline_shows_the_driver_that_broke_a_case_and_the_one_that_fixed_it(example_db):
    async with tui(example_db) as user:
        await user.press("2")
        assert "21 cases that changed, by runs" in user.screen
        assert row(user, "timeline", "driver") == "driver ▏1146 ▏1222 ▏1300"
        assert row(user, "timeline", CASE) == f"{CASE} ✓ ✓ ✓ ▏ ✗ ✗ ▏ ✗ ✗ ▏ ✓"
        assert user.pane("changes")[1] == "run 8: fail → pass agama: 1222 → 1300"
        await user.press("c", "c")
        assert row(user, "timeline", "driver") == "driver 1146 1222 1222 1300"
        await user.press("c")
        assert row(user, "timeline", CASE) == f"{CASE} ±"
        await user.press("c", "c", "e")
        assert "192 cases, by runs" in user.screen
        await user.press("slash")
        await user.type("driver:1222 outcome:flaky")
        assert user.pane("timeline")[-2:] == ["run 4 5 6 7", "▌sort:float32:2 ~ ✓ ▏ ✓ [ ✓ ]"]
        await user.press("enter", "h", "left", "h", "enter")
        assert user.pane("result")[:2] == [
            "~ timeout flaky in run 4 (nightly), 0.00 s",
            "attempts first pass, first timeout",
        ]


@asynchronous
async def test_the_map_opens_down_to_samples(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.press("3")
        assert row(user, "grid", "cat") == "cat ▼ 8 ▼ 8 ✓ 8 ✓ 8"
        assert row(user, "grid", "lerp") == "lerp ✓ 8 ▲ 1/8 ✓ 8 ✓ 8"
        assert row(user, "samples", " 5") == " 5 ✗ fail (mismatch) regressed"
        await user.press("p")
        assert row(user, "grid", "cat") == "cat ✗ 8 ✗ 8 ✓ 8 ✓ 8"
        await user.click("✗ 1/8")
        await user.press("enter", "enter")
        assert (user.app.current_mode, user.app.open_case.cases) == ("case", ["addbmm:float16:1"])
        assert "known https://example.com/issues/1" in user.pane("result")


@asynchronous
async def test_a_case_opens_its_diff_at_the_first_stage_that_differs(example_db):
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.press("j", "j", "j", "enter")
        assert row(user, "history", "outcome") == "outcome ✓ ✓ ✓ [ ✗ ] ✗ ✗ ✗ ✓"
        assert "error 40,000 × the tolerance" in user.pane("result")
        await user.press("tab")
        assert "AssertionError: Tensor-likes are not close!" in user.pane("log")
        await user.press("tab")
        assert user.pane("kernels")[0] == "source = [llir ≠]"
        assert (
            row(user, "kernels", "42-") == "42- %value = load double, ptr addrs…│ 42+ %value = call double @Predicate…"
        )
        await user.press("L")
        assert "@PredicatedLoad" in row(user, "kernels", "42-")
        await user.press("s")
        assert "1 @triton.jit" in user.pane("kernels")
        await user.press("l")
        assert "run 5 (nightly), against run 4 (nightly)" in user.screen
        assert user.pane("kernels")[0] == "[source =] llir ="
        await user.press("escape")
        assert user.app.current_mode == "flips"


@asynchronous
async def test_two_marked_runs_are_compared_oldest_first(example_db):
    async with tui(example_db) as user:
        await user.press("5")
        assert row(user, "runs", "4").startswith("4 nightly 2025-03-13 03:00 ✗ 20 bad 192 89.06%")
        await user.pilot.resize_terminal(*SMALL)
        await user.settle()
        assert row(user, "runs", "4").endswith("PREDICATED=1")
        await user.press("j", "space", "G", "space")
        assert user.pane("header")[0].startswith("run 1 (nightly) → run 7 (nightly)")


@asynchronous
async def test_the_help_and_the_palette_have_every_action(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.press("question_mark")
        assert "B Bisect toggles" in " ".join(user.pane("help"))
        await user.press("escape", "ctrl+p")
        await user.type("swap the two")
        await user.until(lambda: "Key: x" in user.screen)
        await user.press("enter")
        await user.until(lambda: user.app.workspace.pair == (4, 3))
        await user.press("t")
        assert not user.app.current_theme.dark


@asynchronous
async def test_what_a_test_printed_stays_text(db):
    case, noise = "t.py::test_noinline[shared]", "[bold]x[/red] \x1b[2J\x1b]0;title\x07\x9b1m\x08 [@click=app.quit]"
    kernel = Artifact("k", "llir", 1, noise.encode())
    stack, env = {"device_name": noise, "driver": noise}, {"TRITON_X": noise}
    store_run(db, {case: "pass"}, label="[/b]")
    failure = Attempt(case, "fail", "exception", noise, noise, artifacts=(kernel,))
    store_run(db, {case: failure}, stack, env, label=noise, warnings=(noise,))
    async with tui(db.path) as user:
        for keys in (["j"], ["enter"], ["2"], ["c", "c"], ["3"], ["R"], ["escape", "b"], ["escape", "5"]):
            await user.press(*keys)
            assert "[bold]x[/red]" in user.screen, keys
            assert not set("\x1b\x07\x08\x9b") & set(user.screen), keys
            assert "test_noinline[shared]" in user.screen or keys[0] == "escape", keys


@pytest.mark.parametrize("size, keys", [(LARGE, ()), (SMALL, ("tab",))])
@asynchronous
async def test_a_long_log_opens_at_its_last_words(db, size, keys):
    store_run(db, {"t.py::test": "pass"})
    store_run(db, {"t.py::test": Attempt("t.py::test", "crash", log="a frame\n" * 200 + "the last words")})
    async with tui(db.path, size=size) as user:
        await user.press("j", "4", *keys)
        assert "the last words" in user.screen


@pytest.mark.parametrize(("outcome", "full"), [("mismatch", False), ("pass", True)])
@asynchronous
async def test_a_steady_pass_rate_is_drawn_at_its_own_height(db, outcome, full):
    store_run(db, {CASE: outcome}), store_run(db, {CASE: outcome})
    async with tui(db.path) as user:
        await user.press("5")
        assert "Pass rate" in user.screen and ("█" in "".join(user.pane("trend"))) is full


@asynchronous
async def test_only_the_baseline_that_holds_has_a_star(db):
    for run in (store_run(db, {CASE: "pass"}), store_run(db, {CASE: "pass"})):
        accept(db, run.id)
    accept(db, 1)
    async with tui(db.path) as user:
        await user.press("5")
        assert ("1 ★" in user.screen, "2 ★" in user.screen) == (True, False)


@asynchronous
async def test_a_trial_is_marked_among_the_runs_and_is_neither_the_latest_nor_in_the_timeline(db):
    for outcome, purpose in (("pass", "check"), ("pass", "check"), ("crash", "trial")):
        store_run(db, {"exp:float32:0": outcome}, purpose=purpose)
    async with tui(db.path) as user:
        assert "run 1 → run 2" in user.screen
        await user.press("2")
        assert "No outcome has changed" in user.screen
        await user.press("5")
        assert "3 ↳" in user.screen and "2 runs of these cases" in user.screen
