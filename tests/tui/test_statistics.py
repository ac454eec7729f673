import pytest
from kernel_runs import an_upgrade
from real import write
from tui.driver import LARGE, SMALL, asynchronous, tui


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
async def test_runs_without_statistics_say_so(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.press("s")
        assert user.pane("statistics") == [
            "Nothing to compare: run 3 (nightly) and run 4 (nightly) have no kernel statistics."
        ]
        await user.press("escape")
        assert "[1 Flips]" in user.screen
