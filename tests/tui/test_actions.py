"""The actions, with real optrack processes behind them."""

import asyncio
import os
import re
import subprocess
from functools import partial
from pathlib import Path

import psutil
import pytest
from real import write
from stored import accept, store_run
from tui.driver import SMALL, asynchronous, finished, tui
from tui.example_runs import CASE

from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.variant import Variant
from optrack.store import known, runs
from optrack.store.database import open_for_reading
from optrack.tui import tasks
from optrack.tui.actions import changed_variant
from optrack.tui.asking import toggles_between
from optrack.tui.workspace import Workspace

SUITE = """
import os, pathlib, time

def test_it():
    if os.environ.get("TRITON_HANG"):
        pathlib.Path("started").write_text(str(os.getpid()))
        time.sleep(300)
    assert not os.environ.get("TRITON_BAD")
"""


@pytest.fixture
def flipped(optrack, tmp_path):
    """A pytest case that one of two toggles breaks."""
    Path("test_suite.py").write_text(SUITE)
    assert optrack("run", "--pytest", "test_suite.py").code == 0
    assert optrack("run", "--pytest", "test_suite.py", "--env", "TRITON_BAD=1", "--env", "TRITON_IDLE=1").code == 1
    return tmp_path / "results.db"


@pytest.mark.workers
@asynchronous
async def test_a_case_is_rerun_as_it_was_and_with_its_toggles_put_back(flipped):
    async with tui(flipped) as user:
        await user.press("r")
        assert (await finished(user)).code == 1
        assert "done, with failures" in user.screen and "test_suite.py::test_it" in " ".join(user.pane("output")[1:])
        await user.press("escape", "R")
        assert "TRITON_BAD=@unset TRITON_IDLE=@unset" in user.screen
        await user.press("enter")
        assert (await finished(user)).code == 0
        await user.until(lambda: len(user.app.workspace.runs) == 4 and user.app.workspace.runs[3].complete)
        assert [(run.counts, run.variant.describe()) for run in user.app.workspace.runs[2:]] == [
            ({"fail": 1}, "TRITON_BAD=1 TRITON_IDLE=1"),
            ({"pass": 1}, "no toggles"),
        ]
        assert user.app.workspace.pair == (1, 2)
        await user.press("5")
        assert ["↳" in line for line in user.pane("runs")[1:]] == [True, True, False, False]


@pytest.mark.workers
@asynchronous
async def test_a_job_leaves_the_screen_free_and_can_be_cancelled(flipped):
    async with tui(flipped) as user:
        await user.press("R")
        await user.type(" TRITON_HANG=1")
        await user.press("enter")
        await user.until(lambda: Path("started").exists() and Path("started").read_text())
        await user.press("5")
        await user.until(lambda: "… 0 of 1" in user.screen and "1 running" in user.screen)
        await user.press("q")
        assert "This cancels 1 job" in user.screen
        await user.press("escape", "6", "x")
        await finished(user)
        assert "cancelled" in user.pane("jobs")[0]
        assert not psutil.pid_exists(int(Path("started").read_text()))


@pytest.mark.workers
@asynchronous
async def test_toggles_are_bisected_and_a_bundle_is_written(flipped):
    async with tui(flipped) as user:
        await user.press("B", "enter")
        job = await finished(user)
        assert "TRITON_BAD=1" in job.output[-1] and "TRITON_IDLE" not in job.output[-1]
        await user.press("escape", "w", "enter")
        assert (await finished(user)).code == 0
        assert any("test_it" in file.read_text() for file in Path("bundle-test_suite-py-test_it").glob("*.md"))
        await user.press("v")
        title = Path("bundle-test_suite-py-test_it/ticket.md").read_text().splitlines()[0]
        assert title[:60] in user.screen and "y copies it" in user.screen


@asynchronous
async def test_a_report_is_written_and_never_over_a_file(example_db):
    Path("report-3-4.html").write_text("mine")
    async with tui(example_db, "3", "4") as user:
        await user.press("W", "enter")
        assert "report-3-4.html exists" in user.screen
        await user.type(".md")
        form = user.app.screen
        # Twice at once, as over a slow link.
        form.call_next(lambda: (form.action_submit(), form.action_submit()))
        assert [await finished(user)] == user.app.jobs
    assert Path("report-3-4.html").read_text() == "mine"
    assert "18 regressed" in Path("report-3-4.html.md").read_text()


@asynchronous
async def test_marking_a_cluster_as_known_covers_its_cases_and_no_other(db):
    cases = ["t.py::test[a*]", "t.py::test[b]", "t.py::test[ab]"]
    store_run(db, dict.fromkeys([*cases, "t.py::gone"], "pass"))
    store_run(db, dict(zip(cases, ["oom", "oom", "crash"], strict=True)))
    async with tui(db.path) as user:
        await user.press("m", "enter")
        assert "Give the ticket's URL." in user.screen
        await user.type("https://example.com/2")
        await user.press("enter")
        await user.until(lambda: "FAIL: 1 regressed, 1 vanished" in user.screen)
        await user.click("t.py::gone")
        await user.press("m", "x", "enter")
        await user.until(lambda: "FAIL: 1 regressed " in user.screen)
    assert [issue.symptoms for issue in known.listed(db) if issue.names(Case(cases[0]))] == [("oom",)]
    assert not any(issue.names(Case(cases[2])) for issue in known.listed(db))


@asynchronous
async def test_a_baseline_with_regressions_is_accepted_only_when_confirmed(db):
    accept(db, store_run(db, {"add:bool:0": "pass"}).id)
    store_run(db, {"add:bool:0": "crash"})
    async with tui(db.path) as user:
        await user.press("5", "a")
        await user.until(lambda: "Accept it anyway?" in user.screen)
        assert not runs.get(db, 2).accepted
        await user.press("enter")
        await user.until(lambda: "2 ★" in user.screen)
    with open_for_reading(db.path) as again:
        assert runs.get(again, 2).accepted


@asynchronous
async def test_the_repro_command_is_copied(example_db):
    async with tui(example_db, "3", "4") as user:
        await user.click(CASE)
        await user.press("y")
        assert user.app.clipboard == f"optrack run {CASE} --device xpu --env TRITON_INTEL_PREDICATED=1 --follow-up"
        await user.press("Y")
        assert "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=7 python test/inductor" in user.app.clipboard


def test_what_is_offered_to_type_leads_from_one_variant_to_the_other():
    old = Variant({"A": "1", "B": "it's $x"}, {"cpp.simdlen": "1", "debug": "True"})
    new = Variant({"B": "", "C": "a b"}, {"debug": "False"})
    assert changed_variant(old, toggles_between(old, new)).key == new.key
    assert changed_variant(new, toggles_between(new, old)).key == old.key


def test_any_name_with_a_dot_is_a_config_value():
    old = Variant(config={"cpp.simdlen": "1", "debug": "True"})
    assert changed_variant(old, "cpp.simdlen=4") == Variant(config={"cpp.simdlen": "4", "debug": "True"})
    assert changed_variant(old, "cpp.simdlen=@unset config.debug=@unset") == Variant()


@pytest.mark.workers
@pytest.mark.parametrize(
    ("task", "status", "said"),
    [(len, "fault in optrack", "TypeError"), (partial(tasks.accept, 99, False), "refused", "99")],
)
@asynchronous
async def test_a_job_that_goes_wrong_is_not_taken_for_failing_cases(example_db, task, status, said):
    async with tui(example_db) as user:
        user.app.start_job("A job", task, "optrack")
        await finished(user)
        assert status in user.pane("jobs")[0] and said in " ".join(user.pane("output"))


@asynchronous
async def test_a_fault_in_a_job_leaves_a_log_without_its_secrets(example_db):
    async with tui(example_db) as user:
        user.app.start_job("A job", len, "optrack run --env MY_TOKEN=correct-horse")
        await finished(user)
        log = Path(re.search(r"your report: (.*)", user.app.jobs[0].output[-1])[1]).read_text()
    assert "optrack run --env MY_TOKEN=<secret>" in log and "TypeError" in log


def test_without_a_terminal_it_says_so(optrack):
    reply = optrack("tui")
    assert (reply.code, "needs a terminal" in reply.err) == (2, True)


@asynchronous
async def test_leaving_while_a_screen_is_being_built_is_no_fault(example_db):
    async with tui(example_db) as user:
        user.app.call_later(lambda: (user.app.action_go("case"), user.app.leave()))
        while user.app.return_code is None:
            await asyncio.sleep(0.02)
    assert user.app.return_code == 0


@asynchronous
async def test_a_timer_that_fires_after_the_screens_have_closed_is_no_fault(example_db):
    async with tui(example_db) as user:
        await user.press("8")
    user.app.poll()
    assert user.app.screen_stack == [] and user.app.fault is None


@pytest.mark.workers
@pytest.mark.parametrize("name", ["~nobody-by-this-name.md", "long" * 100 + ".md"], ids=["tilde", "too long"])
@asynchronous
async def test_an_odd_file_name_does_not_end_the_tui(example_db, name):
    async with tui(example_db, "3", "4") as user:
        await user.press("W", "ctrl+u")
        await user.type(name)
        await user.press("enter")
        job = await finished(user)
        assert (job.code, name in os.listdir()) == ((0, True) if name.startswith("~") else (2, False)), job.output


def test_broken_settings_are_refused_before_a_screen_waits_for_them(example_db):
    write("optrack.toml", "kernels = [")
    with pytest.raises(InputError, match=r"optrack\.toml"):
        Workspace(example_db)


@pytest.mark.workers
@asynchronous
async def test_a_first_baseline_and_a_check_are_started_from_an_empty_screen(optrack, tmp_path):
    suite = write("test_suite.py", "def test_it(): pass")
    async with tui(tmp_path / "results.db", size=SMALL) as user:
        assert "C starts a first run" in user.screen
        await user.press("C", "tab")
        await user.type("--pytest test_suite.py -- -k test_it")
        await user.press("enter")
        assert (await finished(user)).output[-1].startswith("Accepted run 1 as the first baseline")
        await user.until(lambda: user.app.workspace.new and user.app.workspace.new.accepted)
        Path(suite).write_text("def test_it(): assert False")
        await user.press("C", "tab", "home")
        await user.type("--confirm 1 ")
        await user.press("enter")
        assert (await finished(user)).code == 1
        await user.press("1")
        await user.until(lambda: "FAIL: 1 regressed" in user.screen)


@pytest.mark.workers
@asynchronous
async def test_stacks_and_commits_are_bisected(optrack, tmp_path):
    write("optrack.toml", "\n".join(f'[stacks.igc{n}]\nenv = {{BUILD = "{n}"}}' for n in (1, 2)))
    write("test_suite.py", "import os\ndef test_it(): assert os.environ['BUILD'] == open('repo/works_with').read()")
    git, commits = partial(subprocess.check_output, cwd="repo", text=True), []
    for build in ("2", "1"):
        write("repo/works_with", build)
        for words in ("init -q", "add .", "-c user.name=A -c user.email=a@example.com commit -qm edit"):
            git(["git", *words.split()])
        commits.append(git(["git", "rev-parse", "HEAD"]).strip())
        optrack("run", "--pytest", "test_suite.py", "--on", "igc2", "--stack", f"triton_commit={commits[-1]}")
    async with tui(tmp_path / "results.db", size=SMALL) as user:
        await user.press("B", "right", "right", "enter", "enter")
        assert "igc2" in (await finished(user)).output[-1] and user.app.jobs[-1].code == 0
        await user.press("escape", "B", "left", "enter")
        await user.type("repo")
        await user.press("enter")
        job = await finished(user)
        assert job.code == 0 and commits[1][:7] in job.output[-1] and f"--good {commits[0]}" in job.command
