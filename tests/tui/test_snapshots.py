"""After a change on purpose: pytest tests/tui/test_snapshots.py --snapshot-update"""

import pytest
from tui.driver import LARGE, SMALL, User
from tui.example_runs import store_findings

from optrack.store.database import open_for_writing
from optrack.tui.app import OptrackApp
from optrack.tui.workspace import Workspace

KEYS = {"flips": "jjj", "timeline": "2", "map": "3", "case": "jjj4d", "runs": "5", "tickets": "8", "diagnosis": "jjj9"}


@pytest.mark.parametrize(("size", "light"), [(SMALL, False), (LARGE, True)], ids=["small-dark", "large-light"])
@pytest.mark.parametrize("screen", KEYS)
def test_screen(snap_compare, example_db, screen, size, light):
    async def press(pilot):
        await User(pilot).settle()
        await User(pilot).press(*KEYS[screen])

    with open_for_writing(example_db) as db:
        store_findings(db)
    app = OptrackApp(Workspace(example_db, "3", "4"), light)
    try:
        assert snap_compare(app, terminal_size=size, run_before=press)
    finally:
        app.close()
