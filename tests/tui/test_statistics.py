from dataclasses import replace

import pytest
from kernel_runs import an_upgrade, kernel, recompiled, using
from real import write
from stored import store_run
from tui.driver import LARGE, SMALL, asynchronous, tui
from tui.example_runs import store_timed_runs, timing

from optrack.model.run_options import RunOptions
from optrack.store import launches


def listed(user):
    return [line.lstrip("▌").partition("@")[0] for line in user.pane("statistics")]


@pytest.mark.parametrize("size", [SMALL, LARGE])
@asynchronous
async def test_from_the_flips_to_a_kernel_and_its_case(db, size):
    an_upgrade(db)
    write("optrack.toml", "kernels.max_code_growth = 30")
    async with tui(db.path, size=size) as user:
        assert "1 with a kernel past a limit" in user.screen and "Kernels: 1 lost, 3 hurt" in user.screen
        await user.press("s", "j")
        assert listed(user)[:3] == ["lost kernel/gone", "hurt kernel/softmax", "hurt kernel/matmul"]
        assert "past a limit" in user.pane("statistics")[1]
        assert "Total code 80,876 → 87,928 bytes" in user.screen
        assert user.pane("figures")[1:3] == [
            "past a limit: code +31.2% since run 1, and max_code_growth is 30",
            "code bytes 5,952 → 7,808",
        ]
        await user.press("slash")
        await user.type("change:register")
        assert listed(user) == ["changed kernel/scan"] and "1 of 7 kernels" in user.screen
        await user.press("enter", "enter")
        assert "[4 Case]" in user.screen and "kernel/scan@" in user.screen
        await user.press("escape", "escape", "x")
        assert listed(user)[0] == "lost kernel/mended"


@asynchronous
async def test_a_run_that_stopped_short_does_not_look_unchanged(db):
    recompiled(db, [kernel("a"), kernel("b")])
    recompiled(db, [kernel("a")], plan=[kernel("a").case, kernel("b").case], complete=False)
    async with tui(db.path, size=SMALL) as user:
        await user.press("s")
        assert user.pane("header")[1].startswith("NO VERDICT")


@asynchronous
async def test_a_slowdown_that_is_confirmed_later_changes_the_verdict(db):
    store_timed_runs(db, ["a", "b"])
    write("optrack.toml", "kernels.max_slowdown = 10")
    async with tui(db.path) as user:
        await user.press("s")
        assert "FAIL: 1 with a kernel past a limit" in user.screen
        launches.save_timing(db, 2, "launch/b@1", timing(kernel("b"), 150), user.app.workspace.base.uid)
        await user.until(lambda: "FAIL: 2 with a kernel past a limit" in user.screen)


@asynchronous
async def test_a_faster_kernel_that_began_to_spill_is_not_listed_as_a_plain_gain(db):
    for each, microseconds in ((kernel("a"), 100), (kernel("a", spills=True, spill_bytes=64), 50)):
        launch = replace(using(each), timing=timing(each, microseconds))
        store_run(db, {"launch/a@1": launch}, engine="replay", options=RunOptions(timed=True))
    async with tui(db.path) as user:
        launches.save_timing(db, 2, "launch/a@1", launch.timing, user.app.workspace.base.uid)
        await user.press("s")
        await user.until(lambda: "when timed again" in user.screen)
        assert listed(user) == ["changed kernel/a"] and "first spill" in user.screen


@asynchronous
async def test_runs_without_statistics_say_so(example_db):
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.press("s")
        said = " ".join(user.pane("statistics"))
        assert said == "Nothing to compare: run 3 (nightly) and run 4 (nightly) have no kernel statistics."
        await user.press("escape")
        assert "[1 Flips]" in user.screen
