import pytest
from rich.cells import cell_len
from stored import add_known, store_run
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
    add_known(db, KnownIssue(CASE, URL))
    async with tui(db.path) as user:
        await user.press("8")
        assert "B580: still failing" in user.screen and "last good run 1" in " ".join(user.pane("ticket"))
        store_run(db, {CASE: "pass"}, {"device_name": "B580", "driver": "3"})
        await user.until(lambda: "▲ B580: fixed in" in user.screen)
        assert "✗ A770: still failing" in user.screen


@asynchronous
async def test_an_edit_changes_only_the_fields_that_were_typed_in(db):
    add_known(db, KnownIssue("a", URL, note="one\nline more")), add_known(db, KnownIssue("b", URL, note="another"))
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
        add_known(db, KnownIssue(pattern, ticket))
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


@pytest.mark.parametrize("newest", [{"a": "pass", "b": "pass"}, {"b": "crash"}], ids=["fixed", "not run"])
@asynchronous
async def test_a_ticket_s_case_is_opened_and_bundled_where_it_last_failed_and_rerun_as_it_last_ran(db, newest):
    for outcomes in ({"a": "pass", "b": "pass"}, *[{"a": "crash", "b": "crash"}] * 2, newest):
        store_run(db, outcomes)
    store_run(db, {"a": "crash"}, purpose="follow-up")
    add_known(db, KnownIssue("a", URL)), add_known(db, KnownIssue("b", URL))
    async with tui(db.path) as user:
        titles = []
        user.app.start_job = lambda title, *_: titles.append(title)
        await user.press("8", "r", "w")
        assert titles == ["Rerun 2 cases as in run 4"] and "a reproducer from run 3." in user.screen
        await user.press("escape", "enter")
        assert user.pane("result")[0].startswith("! crash in run 3") and "against run 1" in user.screen


@asynchronous
async def test_another_bug_in_the_same_case_is_not_bundled_for_the_ticket(db):
    for way in ("pass", "mismatch", "crash", "xfail"):
        store_run(db, {CASE: way})
    add_known(db, KnownIssue(CASE, URL, ("mismatch",)))
    async with tui(db.path) as user:
        await user.press("8", "w")
        assert "a reproducer from run 2." in user.screen


@asynchronous
async def test_a_save_that_waits_for_another_writer_says_so(db):
    add_known(db, KnownIssue("a", URL, note="two\nlines"))
    async with tui(db.path) as user:
        await user.press("8", "e")
        assert "If you change the note" in user.screen
        await user.press("down")
        await user.type("igc")
        with db.transaction():
            await user.pilot.press("enter")
            await user.until(lambda: "Still saving" in " ".join(user.messages), settle=False)
        await user.until(lambda: "owner igc" in user.pane("ticket"))


@asynchronous
async def test_a_ticket_without_a_failure_does_not_open_another_s_case(db):
    store_run(db, {"a": "pass"}), store_run(db, {"a": "crash"})
    add_known(db, KnownIssue("other", URL))
    async with tui(db.path) as user:
        await user.press("4", "8", "tab", "enter")
        assert user.app.current_mode == "tickets"
        assert user.messages == ["This ticket has no case yet: no failure of it is stored."]


@pytest.mark.parametrize("keys", ["1 m", "8 e"])
@asynchronous
async def test_what_was_typed_is_kept_when_the_database_is_read_only(example_db, keys):
    example_db.chmod(0o444)
    async with tui(example_db, "3", "4", size=SMALL) as user:
        await user.press(*keys.split())
        await fill_in(user, URL, "igc", "an hour's work")
        await user.until(lambda: "read-only" in user.screen)
        assert URL in user.screen and "an hour's work" in user.screen
        example_db.chmod(0o644)
        await user.press("enter", "8")
        await user.until(lambda: f"{URL} igc an hour" in " ".join(user.pane("tickets")))


@asynchronous
async def test_odd_text_leaves_the_columns_the_state_and_the_question_in_place(db):
    add_known(db, KnownIssue("a", URL + "[/]" * 1000, note="[/b]\x1b[31m\n" * 100))
    add_known(db, KnownIssue("b", "[link=x]試験\nb", note="second"))
    known.annotate(db, "[link=x]試験\nb", owner="山田太郎")
    add_known(db, KnownIssue("c", URL, note="line\n" * 100))
    async with tui(db.path, size=SMALL) as user:
        await user.press("8")
        heading, _, row = user.lines()[2:5]
        assert "山田太郎" in row and cell_len(row.partition("second")[0]) == heading.index("note")
        await user.press("x")
        assert "no longer lets" in user.screen and "enter Remove" in user.screen
        await user.press("escape", "G")
        assert user.pane("ticket")[0] == "state no failure of it is stored"


@asynchronous
async def test_the_cursors_keep_their_places_while_the_tickets_are_read(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.press("j", "j", "2", "j", "3", "9", "8")
        assert "1 ticket " in user.screen
        await user.press("1")
        assert "▌ ✓→✗ cat:float16:1" in user.pane("flips")
        await user.press("2")
        assert f"▌{CASE}" in user.screen
