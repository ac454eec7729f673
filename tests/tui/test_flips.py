from stored import store_run
from tui.driver import SMALL, asynchronous, tui
from tui.example_runs import CASE

from optrack.model.results import Attempt
from optrack.store import recording, runs
from optrack.tui import flips


@asynchronous
async def test_the_first_screen_has_the_verdict_and_the_worst_cluster_first(example_db):
    async with tui(example_db, "3", "4", size=SMALL) as user:
        header = " ".join(user.pane("header"))
        assert "agama: 1146 → 1222; toggle TRITON_INTEL_PREDICATED: unset → 1" in header
        assert "FAIL: 18 regressed, 1 turned flaky" in header
        assert user.pane("flips")[:4] == [
            "▌▸ 16 regressed compile_error",
            "▾ 2 regressed mismatch",
            "✓→✗ _chunk_cat:float64:5",
            f"✓→✗ {CASE}",
        ]
        await user.press("j", "down", "j")
        assert user.pane("detail")[:2] == ["✓ pass → ✗ mismatch", "6 of 1,674 wrong, by up to 4.25"]
        await user.press("tab", "pagedown")
        # The one wrong column is the last, and is still there when the map is narrowed.
        assert "0 " + "." * 27 + "#" in user.pane("detail")
        await user.press("shift+tab", "h")
        assert user.pane("flips")[1] == "▌▸ 2 regressed mismatch"


@asynchronous
async def test_known_flaky_and_drift_are_shown_or_hidden(example_db):
    async with tui(example_db, "3", "4") as user:
        assert "known regressed" in user.screen and "1 flaky timeout" in user.screen
        assert "exp:float32:0" not in user.screen
        await user.press("K", "F", "D")
        assert "known regressed" not in user.screen and "1 flaky timeout" not in user.screen
        assert "exp:float32:0" in user.screen
        assert "1 flaky hidden, 1 known hidden" in user.screen
        assert "FAIL: 18 regressed, 1 turned flaky" in user.screen


@asynchronous
async def test_either_run_changes_with_one_key(example_db):
    async with tui(example_db, "3", "4") as user:
        for key, pair in [("]", (3, 5)), ("}", (4, 5)), ("[", (4, 3)), ("x", (3, 4)), ("{", (2, 4))]:
            await user.press(key)
            assert user.app.workspace.pair == pair
        await user.press("n", "slash")
        await user.type("driver:1300")
        await user.press("enter")
        assert user.pane("header")[0].startswith("run 2 (nightly) → run 8 (nightly)")
        assert "OK: no new regression" in user.screen


@asynchronous
async def test_the_filter_narrows_as_it_is_typed(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.press("slash", *"op:cat*")
        assert "16 of 21 flips" in user.screen
        await user.type(" dtype:float32 change:regressed -sample:0,1")
        assert "6 of 21 flips" in user.screen
        await user.type(" driver:1")
        assert "No driver: here" in user.screen
        await user.press("escape")
        assert " 21 flips" in user.screen and "of 21" not in user.screen


@asynchronous
async def test_the_mouse_selects_opens_and_switches(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.click("lerp:float32:1")
        assert user.pane("detail")[0] == "✗ oom → ✓ pass"
        await user.click(CASE, times=2)
        assert (user.app.current_mode, user.app.open_case.cases) == ("case", [CASE])
        await user.click("Flips")
        await user.click("Known")
        assert "1 known hidden" in user.screen


@asynchronous
async def test_a_great_many_flips_are_first_shown_in_part(example_db, monkeypatch):
    monkeypatch.setattr(flips, "MANY_FLIPS", 2)
    monkeypatch.setattr(flips, "FIRST_FLIPS", 3)
    headers, show = [], flips.FlipsPage._show
    monkeypatch.setattr(flips.FlipsPage, "_show", lambda *given: headers.append(given[2][1]) or show(*given))
    async with tui(example_db, "3", "4") as user:
        await user.until(lambda: "Compared 192" in user.screen)
    assert [line[0][0] for line in headers] == [" FAIL: 2 regressed so far ", " FAIL: 18 regressed, 1 turned flaky "]


@asynchronous
async def test_an_empty_database_says_what_to_type_and_a_run_fills_in_live(tmp_path, request):
    path = tmp_path / "results.db"
    async with tui(path, size=SMALL) as user:
        await user.press("r", "b", "]", "2", "c", "3", "p", "4", "s", "5", "a", "space", "1")
        assert "optrack run --set smoke" in user.screen
        assert not path.exists()
        db = request.getfixturevalue("db")
        store_run(db, {"add:bool:0": "pass", "add:bool:1": "pass"})
        await user.until(lambda: "NO VERDICT: no earlier run shares a case" in user.screen)
        live = store_run(db, {"add:bool:0": "pass"}, plan=["add:bool:0", "add:bool:1"], complete=False)
        await user.until(lambda: "NO VERDICT: run 2 is incomplete (1 of 2 cases)" in user.screen)
        await user.press("5")
        assert "… 1 of 2" in user.pane("runs")[1]
        recording.record(db, live.id, Attempt("add:bool:1", "crash"))
        runs.update(db, live.id, complete=True)
        await user.until(lambda: "✗ 1 bad" in user.screen)
        await user.press("1")
        assert "FAIL: 1 regressed" in user.screen
