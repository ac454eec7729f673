"""After a change on purpose: pytest tests/tui/test_snapshots.py --snapshot-update"""

import pytest
from tui.driver import LARGE, SMALL, User

from optrack.tui.app import OptrackApp
from optrack.tui.workspace import Workspace

KEYS = {"flips": "jjj", "timeline": "2", "map": "3", "case": "jjj4d", "runs": "5"}


@pytest.mark.parametrize(("size", "light"), [(SMALL, False), (LARGE, True)], ids=["small-dark", "large-light"])
@pytest.mark.parametrize("screen", KEYS)
def test_screen(snap_compare, example_db, screen, size, light):
    async def press(pilot):
        await User(pilot).settle()
        await User(pilot).press(*KEYS[screen])

    app = OptrackApp(Workspace(example_db, "3", "4"), light)
    try:
        assert snap_compare(app, terminal_size=size, run_before=press)
    finally:
        app.close()
