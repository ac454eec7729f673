"""What has to survive at 80x24."""

import pytest
from rich.cells import cell_len
from stored import attempt, store_run
from tui.driver import SMALL, asynchronous, tui
from tui.example_runs import store_timed_runs
from tui.long_names import KERNELS, TESTS

from optrack.model.results import Artifact
from optrack.tui.names import Names
from optrack.tui.styles import fit, fit_ends, plain


@asynchronous
async def test_every_tab_shows_and_so_do_mark_bisect_and_bundle(example_db):
    async with tui(example_db, "3", "4", size=SMALL) as user:
        for key in "12349":
            await user.press(key)
            tabs, *_, footer = user.lines()
            assert "1 Flips" in tabs and "9 Diagnosis" in tabs, key
            assert "m Mark  B Bisect  w Bundle" in footer and "? Keys" in footer, key
        await user.click("Tickets")
        assert user.app.current_mode == "tickets"


@pytest.mark.parametrize("width", [12, 20, 30, 60])
@pytest.mark.parametrize("names", [TESTS, KERNELS, ["試験" * 40 + end + "試験" * 9 for end in "甲乙"]])
def test_shortened_names_stay_apart(names, width):
    shown = [Names(names).fit(name, width) for name in names]
    assert len(set(shown)) == len(names) and set(map(cell_len, shown)) == {width}


def test_a_shortened_name_keeps_the_words_that_differ():
    assert Names(TESTS).fit(TESTS[0], 30) == "…test_decode…bfloat16…seq1024]"
    assert Names(["a", "ab"]).fit("a", 3) == "a  "


@asynchronous
async def test_long_ids_can_be_told_apart_on_every_screen_and_read_in_full(db):
    store_run(db, dict.fromkeys(TESTS, "pass")), store_run(db, dict.fromkeys(TESTS, "crash"))
    async with tui(db.path, size=SMALL) as user:
        await user.press("j")
        assert min(TESTS) in "".join(user.pane("detail"))
        for key, pane in (("1", "flips"), ("2", "timeline"), ("3", "samples"), ("9", "failures")):
            await user.press(key)
            shown = [line.lstrip("▌") for line in user.pane(pane) if "decode" in line]
            assert len(set(shown)) == 4 and sum("bfloat" in line for line in shown) == 2, key


@asynchronous
async def test_slower_launches_are_named_and_their_kernels_told_apart(db):
    store_timed_runs(db, KERNELS)
    async with tui(db.path, size=SMALL) as user:
        assert "1 launch slower" in user.screen
        await user.press("s")
        assert "Timed launches: 1 slower, 3 maybe slower" in user.screen
        changes, names = zip(*(line.lstrip("▌").split()[:2] for line in user.pane("statistics")), strict=True)
        assert changes == ("slower", "changed", "changed", "changed")
        assert [("div" in name, "_12" in name) for name in names[:2]] == [(True, False), (True, True)]
        assert "slower: 101.5 → 151.4 µs (+49.3% when timed again)" in user.pane("figures")
        await user.press("slash")
        await user.type("change:slower")
        assert "1 of 4 kernels" in user.screen


@pytest.mark.parametrize("text", ["a\x1b[31mred\x1b[0m\tb\nc\x07", "試験" * 9 + "甲"])
@pytest.mark.parametrize("width", [10, 21, 50])
def test_text_is_measured_as_it_is_drawn(text, width):
    cut = fit(text, width), fit_ends(text, width), Names([text]).fit(text, width)
    assert [cell_len(plain(each)) for each in cut] == [width] * 3
    assert cut[1].rstrip()[-1] == plain(text)[-1]


@asynchronous
async def test_a_long_toggle_does_not_push_a_form_s_field_off_the_screen(db):
    store_run(db, {"a": "pass"}, env={"A": "x" * 3000}), store_run(db, {"a": "crash"}, env={"A": "y" * 3000})
    async with tui(db.path, size=SMALL) as user:
        for keys, verb in (("R", "Run"), ("B down", "Bisect")):
            await user.press(*keys.split(), "ctrl+u", "enter")
            assert "Give at least one toggle." in user.screen and f"enter {verb}" in user.screen
            await user.press("escape")


@asynchronous
async def test_a_diff_opens_past_the_boilerplate_and_shows_where_a_long_line_differs(db):
    load = "    tmp0 = tl.load(in_ptr0 + (x0 + 279 * x1 + 837 * x2), xmask, eviction_policy='evict_{}', other=0.0)"
    for way, imports, policy in (("pass", "", "first"), ("mismatch", "import math\n", "last")):
        source = (f"import torch\n{imports}" + "pass\n" * 30 + load.format(policy) + "\n").encode()
        store_run(db, {"exp:float32:0": attempt("", way, artifacts=(Artifact("k", "source", len(source), source),))})
    async with tui(db.path, size=SMALL) as user:
        await user.press("j", "enter", "d")
        assert [line for line in user.pane("kernels") if "evict_first" in line and "evict_last" in line]
