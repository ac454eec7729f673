"""The application: its screens, the pair of runs, the jobs, and the watch on the database."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.worker import WorkerFailed

from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.model.text import clipped, plural, printable
from optrack.tui.actions import Actions
from optrack.tui.case import CasePage
from optrack.tui.diagnosis import DiagnosisPage
from optrack.tui.dialogs import Form, RunPicker
from optrack.tui.flips import FlipsPage
from optrack.tui.help import Help, described
from optrack.tui.job import Job, Task
from optrack.tui.jobs import JobsPage
from optrack.tui.map import MapPage
from optrack.tui.page import Page
from optrack.tui.runs import RunsPage
from optrack.tui.statistics import StatisticsPage
from optrack.tui.styles import DARK, LIGHT
from optrack.tui.tickets import TicketsPage
from optrack.tui.timeline import TimelinePage
from optrack.tui.workspace import Contents, Pair, SelectedCases, Workspace

POLL_SECONDS = 1.0
_JOB_SECONDS = 0.2


class OptrackApp(App[None]):
    TITLE = "optrack"
    CSS_PATH = "app.tcss"
    MODES = {
        "flips": FlipsPage,
        "timeline": TimelinePage,
        "map": MapPage,
        "case": CasePage,
        "runs": RunsPage,
        "jobs": JobsPage,
        "kernels": StatisticsPage,
        "tickets": TicketsPage,
        "diagnosis": DiagnosisPage,
    }
    DEFAULT_MODE = "flips"
    BINDINGS = [
        *(Binding(str(n), f"go('{name}')", f"Go to {name.title()}") for n, name in enumerate(MODES, start=1)),
        Binding("C", "start", "Start a check or a run"),
        Binding("t", "other_theme", "Switch between dark and light"),
        Binding("question_mark", "keys", "List the keys", key_display="?"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, workspace: Workspace, light: bool = False) -> None:
        super().__init__()
        self.workspace = workspace
        self.jobs: list[Job] = []
        #: What the Case screen shows.
        self.open_case: SelectedCases | None = None
        #: Where the Diagnosis screen puts its cursor when it is next shown.
        self.case_to_diagnose: str | None = None
        self._watched: list[Job] = []
        self._visited: list[str] = []
        self._last_error = ""
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = (LIGHT if light else DARK).name

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self.poll)
        self.set_interval(_JOB_SECONDS, self._watch_jobs)

    def _fatal_error(self) -> None:
        # Textual would print a traceback with every local value, secrets included. The caller reports `fault`.
        self.panic()

    @property
    def fault(self) -> BaseException | None:
        """What stopped the application, if the user did not."""
        return self._exception.error if isinstance(self._exception, WorkerFailed) else self._exception

    def stop_jobs(self) -> None:
        for job in self.jobs:
            job.stop()

    def close(self) -> None:
        """After the screen has gone. No job outlives the TUI."""
        self.stop_jobs()
        self.workspace.db.close(keep_reviews=False)

    @property
    def page(self) -> Page:
        return cast(Page, self.screen_stack[0])

    @property
    def _page_is_up(self) -> bool:
        """A timer can still fire after the screens have been closed."""
        return bool(self.screen_stack) and self.page.is_mounted

    @property
    def pages(self) -> list[Page]:
        """Those that have been opened."""
        return [cast(Page, stack[0]) for stack in self._screen_stacks.values() if stack and stack[0].is_mounted]

    @property
    def busy(self) -> bool:
        return any(page.pending for page in self.pages)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette" or self.screen is self.page

    def show_message(self, message: str, severity: SeverityLevel = "information") -> None:
        self.notify(printable(clipped(message, 400)), severity=severity, markup=False)

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(text)
        self.show_message(f"Copied: {text}")

    def poll(self) -> None:
        # While a screen is still reading, a run that keeps growing would outdate every answer before it is shown.
        if self._page_is_up and not self.page.pending:
            self.page.fetch("poll", self._reread, self._show_reread)

    def _reread(self) -> tuple[Contents, Pair | None] | str | None:
        try:
            return self.workspace.reread()
        except InputError as error:
            return str(error)

    def _show_reread(self, found: tuple[Contents, Pair | None] | str | None) -> None:
        if isinstance(found, tuple):
            self.workspace.contents = found[0]
            self.set_pair(found[1]) if found[1] else self.page.load_if_changed()
        elif found and found != self._last_error:
            self.show_message(found, "error")
        self._last_error = found if isinstance(found, str) else ""

    def set_pair(self, pair: Pair) -> None:
        self.workspace.pair = pair
        for page in self.pages:
            page.forget_pair()
            page.loaded_for = None
        self.page.load_if_changed()

    def show_flips(self, pair: Pair) -> None:
        self.set_pair(pair)
        self.action_go("flips")

    def choose_run(self, title: str, runs: Sequence[Run], current: Run | None, then: Callable[[Run], None]) -> None:
        if runs:
            self.push_screen(RunPicker(title, runs, current, then))

    def _set_side(self, side: int, run: Run) -> None:
        base, new = self.workspace.pair
        self.set_pair((base, run.id) if side else (run.id, new))

    def action_pick(self, side: int) -> None:
        workspace, title = self.workspace, ("The base run", "The new run")[side]
        self.choose_run(title, workspace.runs, (workspace.base, workspace.new)[side], partial(self._set_side, side))

    def action_shift(self, side: int, step: int) -> None:
        """Steps over the pair's other run."""
        pair, runs = self.workspace.pair, self.workspace.runs[::step]
        ids, start = [run.id for run in runs], pair[side] or pair[1]
        ahead = runs[ids.index(start) + 1 :] if start in ids else []
        if run := next((run for run in ahead if run.id not in pair), None):
            self._set_side(side, run)

    def action_swap(self) -> None:
        if self.workspace.base:
            self.set_pair(self.workspace.pair[::-1])

    def action_go(self, mode: str) -> None:
        if mode == self.current_mode:
            return
        if mode == "case" and (selected := self.page.selected()):
            self.open_case = replace(selected, cases=selected.cases[:1])
        if mode == "diagnosis" and (selected := self.page.selected()):
            self.case_to_diagnose = selected.cases[0]
        self._visited = [name for name in self._visited if name != mode] + [self.current_mode]
        self.switch_mode(mode)

    def go_back(self) -> None:
        if self._visited:
            self.switch_mode(self._visited.pop())

    def action_open_case(self) -> None:
        """Without a selection, the Case screen would show the last case as if it were this one."""
        if self.page.selected():
            self.action_go("case")
        else:
            self.show_message(self.page.why_nothing_selected(), "warning")

    def action_act(self, name: str) -> None:
        selected, workspace = self.page.selected(), self.workspace
        if selected is None and name == "report" and workspace.new:
            selected = SelectedCases(workspace.new, [], workspace.base)
        self.act(name, selected)

    def act(self, name: str, selected: SelectedCases | None) -> None:
        try:
            if selected is None:
                raise InputError(self.page.why_nothing_selected())
            getattr(Actions(self, self.page), name)(selected)
        except InputError as error:
            self.show_message(str(error), "warning")

    def start_job(self, title: str, task: Task, command: str, then: Callable[[Job], None] | None = None) -> None:
        """Without `then`, the job is shown as it runs."""
        try:
            job = Job(title, task, command, self.workspace.db.path, then or self.announce)
        except OSError as error:
            return self.show_message(f"Cannot start it: {error}", "error")
        self.jobs.append(job)
        self._watched.append(job)
        self.page.load_if_changed() if then else self.action_go("jobs")

    def action_start(self) -> None:
        if self.screen is self.page:
            Actions(self, self.page).start(partial(self._show_new_run, max(self.workspace.contents.by_id, default=0)))

    def _show_new_run(self, last_id: int, job: Job) -> None:
        def show(pair: Pair | None) -> None:
            if pair:
                self.set_pair(pair)
                self.show_message(f"{job.title}: {job.status[0]}. Press 1 for its flips, or 6 for its output.")
            else:
                self.announce(job)

        self.page.fetch("started", partial(self.workspace.pair_after, last_id), show)

    def announce(self, job: Job) -> None:
        if self.current_mode != "jobs":
            self.show_message(
                f"{job.title}: {job.status[0]}. Press 6 for its output.", "warning" if job.code else "information"
            )

    def _watch_jobs(self) -> None:
        if self._watched and self._page_is_up:
            for job in [job for job in self._watched if not job.running]:
                self._watched.remove(job)
                job.then(job)
                self.poll()
            self.page.load_if_changed()

    def action_keys(self) -> None:
        self.push_screen(Help(self.page))

    def action_other_theme(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    async def action_quit(self) -> None:
        if running := sum(job.running for job in self.jobs):
            note = f"This cancels {plural(running, 'job')}. The results so far are kept."
            self.push_screen(Form("Quit?", note, {}, "Quit", lambda: self.leave))
        else:
            self.leave()

    def leave(self) -> None:
        # Once it is exiting, Textual mounts no more widgets, and a screen that is half built fails.
        if all(screen.is_mounted for stack in self._screen_stacks.values() for screen in stack):
            self.exit()
        else:
            self.set_timer(0.02, self.leave)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        page = self.page
        for binding, text in described([*type(page).BINDINGS, *self.BINDINGS]):
            target = self if binding in self.BINDINGS else page
            key = binding.key_display or binding.key.split(",")[-1]
            yield SystemCommand(
                text, f"Key: {key}".replace("[", r"\["), partial(self.run_action, binding.action, target)
            )


async def _until_told_to_stop(app: OptrackApp) -> None:
    # As a KeyboardInterrupt, these would land anywhere in Textual, and leave its threads running for ever.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, app.call_later, app.leave)
    await app.run_async()


def show(app: OptrackApp) -> None:
    """Runs it in the terminal, and ends it when that is closed or the process is told to stop."""

    def hang_up(*_: object) -> None:
        # There is no terminal left to restore, and Textual would wait for ever to write to it.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        app.stop_jobs()
        os._exit(128 + signal.SIGHUP)

    signal.signal(signal.SIGHUP, hang_up)
    try:
        asyncio.run(_until_told_to_stop(app))
    finally:
        app.close()
