import pytest
from stored import store_run
from tui.driver import LARGE, SMALL, asynchronous, tui
from tui.example_runs import CASE, TICKET, store_findings

from optrack import Database
from optrack.model.known import KnownIssue
from optrack.store import known
from optrack.store.database import open_for_writing

URL = "https://example.com/issues/5408"


async def fill_in(user, *texts):
    for text in texts:
        await user.press("ctrl+u")
        await user.type(text)
        await user.press("down")
    await user.press("enter")


@pytest.mark.parametrize("size", [SMALL, LARGE])
@asynchronous
async def test_a_marked_cluster_is_one_ticket_that_is_followed_through_the_runs(example_db, size):
    with open_for_writing(example_db) as db:
        store_findings(db)
    async with tui(example_db, "3", "4", size=size) as user:
        await user.click("2 regressed mismatch")
        await user.press("m")
        await fill_in(user, URL, "igc", "[b]reported")
        await user.press("8")
        await user.until(lambda: "2 tickets" in user.screen)
        assert user.pane("tickets")[1] == f"▌ 1 ✗ failing 1 {TICKET}"
        assert user.pane("tickets")[2].startswith(f"2 ▲ fixed 2 {URL} igc")
        await user.press("j")
        said = " ".join(user.pane("ticket"))
        await user.press("tab", "G")
        said += " ".join(user.pane("ticket"))
        for fact in (
            "owner igc note [b]reported",
            "Arc B580 under TRITON_INTEL_PREDICATED=1: fixed in",
            "first bad run 4 (nightly)",
            "culprit DivRemPairsPass exposes the failure.",
            "workaround TRITON_INTEL_PREDICATED=0",
            f"cases _chunk_cat:float64:5, {CASE}",
        ):
            assert fact in said
        await user.press("shift+tab", "slash")
        await user.type("status:fixed")
        assert "1 of 2 tickets" in user.screen
        await user.press("enter", "enter")
        assert (user.app.current_mode, user.app.open_case.cases) == ("case", ["_chunk_cat:float64:5"])


@asynchronous
async def test_each_device_has_its_own_state(db):
    for device, driver, way in (("A770", "1", "pass"), ("A770", "2", "crash"), ("B580", "2", "crash")):
        store_run(db, {CASE: way}, {"device_name": device, "driver": driver})
    known.add(db, KnownIssue(CASE, URL))
    async with tui(db.path) as user:
        await user.press("8")
        assert "B580: still failing" in user.screen and "last good run 1" in " ".join(user.pane("ticket"))
        store_run(db, {CASE: "pass"}, {"device_name": "B580", "driver": "3"})
        await user.until(lambda: "▲ B580: fixed in" in user.screen)
        assert "✗ A770: still failing" in user.screen


@asynchronous
async def test_an_edit_changes_only_the_fields_that_were_typed_in(db):
    known.add(db, KnownIssue("a", URL, note="one\nline more")), known.add(db, KnownIssue("b", URL, note="another"))
    async with tui(db.path, size=SMALL) as user:
        await user.press("8", "e", "ctrl+u", "enter")
        assert "Give the ticket's URL." in user.screen
        await fill_in(user, TICKET, "igc")
        await user.until(lambda: "owner igc" in user.pane("ticket"))
    assert [(each.issue, each.owner, each.note) for each in known.listed(db)] == [
        (TICKET, "igc", "one\nline more"),
        (TICKET, "igc", "another"),
    ]


@asynchronous
async def test_a_ticket_is_removed_only_when_confirmed_and_takes_no_other_with_it(db):
    # Each ticket's name is the other's id.
    for pattern, ticket in (("a", "3"), ("b", "3"), ("c", "1")):
        known.add(db, KnownIssue(pattern, ticket))
    async with tui(db.path, size=SMALL) as user:
        await user.press("8", "x")
        assert "3 has 2 patterns" in user.screen
        await user.press("escape")
        assert len(known.listed(db)) == 3
        await user.press("x", "enter")
        await user.until(lambda: "1 ticket " in user.screen)
        with Database(db.path) as again:
            assert [issue.pattern for issue in again.known_issues()] == ["c"]
        await user.press("x", "enter")
        await user.until(lambda: "None yet" in user.screen)
        await user.press("e", "x", "y", "enter", "r", "B", "w")
        assert user.app.screen is user.app.page
