"""What every screen has: tabs, keys, a filter, and queries that run off the UI's thread."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar, cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import Input, Label

from optrack.compare import query
from optrack.model.errors import InputError, OptrackError
from optrack.model.runs import Run
from optrack.tui.job import Job, Task
from optrack.tui.lines import Bar, Item, Pane, key_item
from optrack.tui.styles import Line
from optrack.tui.workspace import Pair, SelectedCases, Workspace

# Keys that several screens have. The tooltip, or else the description, is the line in the help and the palette.
PAIR = [
    Binding("b", "app.pick(0)", "Base", tooltip="Choose the base run"),
    Binding("n", "app.pick(1)", "New", tooltip="Choose the new run"),
    Binding("left_square_bracket", "app.shift(1, -1)", "New run: one older", key_display="[", show=False),
    Binding("right_square_bracket", "app.shift(1, 1)", "New run: one newer", key_display="]", show=False),
    Binding("left_curly_bracket", "app.shift(0, -1)", "Base run: one older", key_display="{", show=False),
    Binding("right_curly_bracket", "app.shift(0, 1)", "Base run: one newer", key_display="}", show=False),
    Binding("x", "app.swap", "Swap the two runs", show=False),
]
REPORT = Binding("W", "app.act('report')", "Report", tooltip="Write a report of the two runs")
RERUN = Binding("r", "app.act('rerun')", "Rerun", tooltip="Rerun the case or cluster")
MARK = Binding("m", "app.act('mark_known')", "Mark", tooltip="Mark as a known issue")
BISECT = Binding("B", "app.act('bisect')", "Bisect", tooltip="Bisect toggles, passes, stacks or commits")
BUNDLE = Binding("w", "app.act('bundle')", "Bundle", tooltip="Write a bundle for a ticket")
ACTIONS = [
    RERUN,
    MARK,
    BISECT,
    BUNDLE,
    Binding("y", "app.act('copy')", "Copy repro", tooltip="Copy the repro command"),
    Binding("R", "app.act('rerun_changed')", "Rerun toggled", tooltip="Rerun with a toggle changed"),
    REPORT,
    Binding("Y", "app.act('copy_native')", "Copy the repro command without optrack", show=False),
]


def _by_need(bindings: list[Binding]) -> list[Binding]:
    """The order in which keys get a place in a narrow footer. Enter is tried without being told."""
    return sorted(bindings, key=lambda binding: (binding not in (MARK, BISECT, BUNDLE), binding.key == "enter"))


class Services(Protocol):
    """What the screens and the actions may ask of the application, which imports them and so cannot be imported."""

    workspace: Workspace
    jobs: list[Job]
    open_case: SelectedCases | None
    case_to_diagnose: str | None

    def show_message(self, message: str, severity: SeverityLevel = "information") -> None: ...
    def copy(self, text: str) -> None: ...
    def poll(self) -> None: ...
    def show_flips(self, pair: Pair) -> None: ...
    def choose_run(self, title: str, runs: Sequence[Run], current: Run | None, then: Callable[[Run], None]) -> None: ...
    def action_go(self, mode: str) -> None: ...
    def action_open_case(self) -> None: ...
    def act(self, name: str, selected: SelectedCases | None) -> None: ...
    def go_back(self) -> None: ...
    def start_job(self, title: str, task: Task, command: str, then: Callable[[Job], None] | None = None) -> None: ...
    def announce(self, job: Job) -> None: ...


T = TypeVar("T")
FILTER = Binding("slash", "filter", "Filter", key_display="/", tooltip="Filter as you type")
_ALWAYS = [Binding("?", "app.keys", "Keys"), Binding("q", "app.quit", "Quit")]
#: In fewer columns, the tabs stand closer and have their line to themselves.
_ROOMY_TABS = 108
_FIRST_STEPS = (
    ("optrack doctor", "See whether this host is ready."),
    ("optrack run --set smoke", "Run a first set of cases."),
    ("optrack run --pytest tests/", "Or run any pytest suite."),
    ("optrack import test-reports/", "Or take in JUnit files and CI logs."),
)


class Page(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding("escape", "leave", "Back", show=False, tooltip="Clear the filter, or go back"),
        Binding("tab", "app.focus_next", "Next pane", show=False),
        Binding("shift+tab", "app.focus_previous", "Previous pane", show=False),
    ]
    #: What the filter can name, and an example of it.
    FIELDS: ClassVar[tuple[query.Fields[Any], ...]] = ()
    EXAMPLE = ""
    NEEDS_RUNS = True

    def __init__(self) -> None:
        super().__init__()
        self.tui = cast(Services, self.app)
        self.workspace = self.tui.workspace
        self.terms: list[query.Term] = []
        #: For each kind of query that is under way, its latest request.
        self.pending: dict[str, object] = {}
        self._query_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        #: The inputs that the screen was last loaded for.
        self.loaded_for: object = None
        self._seen: object = None

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def inputs(self) -> object:
        """All that the screen's content depends on: `load` is called when this changes."""
        raise NotImplementedError

    def load(self) -> None:
        raise NotImplementedError

    def refresh_detail(self) -> None:
        """Something was written that leaves the list as it is, but may be a finding about what is selected."""

    def forget_pair(self) -> None:
        """Another pair was chosen. Until that is read, the old one's flips must not pass for its own."""

    def selected(self) -> SelectedCases | None:
        return None

    def why_nothing_selected(self) -> str:
        return "Put the cursor on a case first."

    def compose(self) -> ComposeResult:
        yield Bar(id="tabs")
        yield Pane(id="welcome")
        with Vertical(id="body"):
            yield from self.body()
        with Horizontal(id="filter"):
            yield Label(" / ")
            yield Input(placeholder=self.EXAMPLE, compact=True, select_on_focus=False)
            yield Label(id="input-error")
        yield Bar(id="keys")

    def on_mount(self) -> None:
        self.query_one(Input).cursor_blink = False
        self.query_one("#welcome", Pane).write(self._welcome())
        shown = [binding for binding in type(self).BINDINGS if isinstance(binding, Binding) and binding.show]
        sides = shown, _ALWAYS, _by_need(shown)
        self.query_one("#keys", Bar).set_items(*([key_item(binding) for binding in side] for side in sides))

    def _welcome(self) -> list[Line]:
        steps = [[(f"{command:30}", "accent bold"), (purpose, "")] for command, purpose in _FIRST_STEPS]
        lead = [
            [("No runs yet", "bold")],
            [(str(self.workspace.db.path), "dim")],
            [],
            [("C", "accent bold"), (" starts a first run, and makes it the baseline for later checks.", "")],
            [],
            [("Or in another terminal, with the same --db if you gave one, type:", "")],
        ]
        return [*lead, [], *steps, [], [("Runs show up here as their results arrive.", "")]]

    def on_resize(self) -> None:
        self.show_tabs()

    def on_screen_resume(self) -> None:
        self.load_if_changed()

    def load_if_changed(self) -> None:
        self.show_tabs()
        empty = self.NEEDS_RUNS and not self.workspace.contents.by_id
        if empty != self.has_class("empty"):
            self.set_class(empty, "empty")
            self.set_focus(None if empty else next(iter(self.query(self.AUTO_FOCUS or "")), None))
        if not empty and (inputs := (self.inputs(), self.terms)) != self.loaded_for:
            self.loaded_for = inputs
            self.load()
        elif not empty and self.workspace.contents.version != self._seen:
            self.refresh_detail()
        self._seen = self.workspace.contents.version

    def show_tabs(self) -> None:
        roomy, running = self.app.size.width >= _ROOMY_TABS, sum(job.running for job in self.tui.jobs)
        tabs: list[Item] = [([(" optrack ", "bold")], "")] * roomy
        lead = " "
        for number, name in enumerate(self.app.MODES, start=1):
            here, busy = name == self.app.current_mode, name == "jobs" and bool(running) and not roomy
            title = name.title() + "…" * busy
            plain = [(f"{lead}{number} ", "dim"), (title + " " * roomy, "warn bold" if busy else "")]
            tabs.append(([(f"[{number} {title}]", "chosen")] if here else plain, f"app.go('{name}')"))
            lead = "" if here and not roomy else " "
        status: list[Item] = [([(f"{running} running ", "warn bold")], "app.go('jobs')")]
        self.query_one("#tabs", Bar).set_items(tabs, status if running and roomy else [])

    def fetch(self, group: str, ask: Callable[[], T], show: Callable[[T], None]) -> None:
        """Asks in a thread, and shows the answer unless the group has had a later request."""
        self.pending[group] = request = object()
        turn = self._query_locks[group]

        def deliver(answer: Callable[[], None]) -> None:
            if self.pending.get(group) is request:
                del self.pending[group]
                answer()

        def work() -> None:
            # A cancelled thread cannot be stopped, so requests wait their turn and outdated ones never start.
            with turn:
                if self.pending.get(group) is request:
                    try:
                        self.call_later(deliver, partial(show, ask()))
                    except OptrackError as error:
                        self.call_later(deliver, partial(self.tui.show_message, str(error), "error"))

        self.run_worker(work, group=group, description=group, exclusive=True, thread=True)

    def cancel_queries(self, *groups: str) -> None:
        for group in groups:
            self.pending.pop(group, None)

    def action_filter(self) -> None:
        self.query_one("#filter").display = True
        self.set_focus(self.query_one(Input))

    def on_input_changed(self, event: Input.Changed) -> None:
        input_error = ""
        try:
            self.terms = query.parse(event.value, *self.FIELDS)
        except InputError as error:
            input_error = f"{error} "
        label = self.query_one("#input-error", Label)
        if label.content != input_error:
            label.update(Content(input_error))
        self.load_if_changed()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.query_one("#filter").display = bool(event.value.strip())
        self.set_focus(self.query("Rows").first())

    def action_leave(self) -> None:
        if self.query_one("#filter").display:
            self.query_one(Input).value = ""
            self.query_one("#filter").display = False
            self.set_focus(self.query("Rows").first())
        else:
            self.tui.go_back()
