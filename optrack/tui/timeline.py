"""Cases by runs, with the columns marked where the stack changed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from textual.app import ComposeResult
from textual.binding import Binding

from optrack import Database
from optrack.compare import query, timeline
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import ACTIONS, FILTER, Page
from optrack.tui.result_text import differences
from optrack.tui.rows import Cells
from optrack.tui.styles import SIGNS, Line, Span, fit, fit_ends, legend, tile
from optrack.tui.workspace import Contents, SelectedCases

#: A case's id in the database, and its name.
Row = tuple[int, str]
CASE_FIELDS: query.Fields[Row] = query.case_fields(lambda row: row[1])


@dataclass(frozen=True)
class Table:
    runs: list[Run] = field(default_factory=list)
    states: dict[int, bytes] = field(default_factory=dict)
    columns: list[timeline.Column] = field(default_factory=list)
    marks: dict[str, dict[int, str]] = field(default_factory=dict)
    #: The case that changed last comes first.
    rows: list[Row] = field(default_factory=list)
    names: Names = field(default_factory=Names)

    def bits(self, run: Run, case_id: int) -> int:
        return timeline.bits_at(self.states[run.id], case_id)


class TableReader:
    """Reads so that a filter or a new run costs only what has changed."""

    def __init__(self, db: Database, wanted: Callable[[], bool]) -> None:
        """Reading years of runs is given up once it is no longer `wanted`."""
        self._database, self._wanted = db, wanted
        self._loaded: dict[int, tuple[object, bytes]] = {}
        self._ordered: tuple[object, list[Row], Names] = None, [], Names()

    def read(self, contents: Contents, terms: list[query.Term], by: str, every_row: bool) -> Table:
        runs = query.select(terms, query.RUN_FIELDS, [run for run in contents.runs if run.purpose != "trial"])
        for run in runs:
            if not self._wanted():
                return Table()
            cache_key = run, None if run.complete else contents.version
            if self._loaded.get(run.id, [None])[0] != cache_key:
                self._loaded[run.id] = cache_key, self._database.views.states(run)
        vectors = {run.id: self._loaded[run.id][1] for run in runs}
        seen = timeline.combined(list(vectors.values()))
        ordered = self._ordered
        if ordered[0] != (vectors, every_row):
            ages = timeline.last_changes(list(vectors.values()))
            names = self._database.views.case_names(timeline.ids_in(seen) if every_row else list(ages))
            by_age = sorted(names.items(), key=lambda row: ages.get(row[0], len(runs)))
            ordered = self._ordered = (vectors, every_row), by_age, Names(names.values())
        fields = {**CASE_FIELDS, "outcome": lambda row: " ".join(timeline.words(seen[row[0]]))}
        columns = timeline.columns(runs, by, vectors)
        rows = query.select(terms, fields, ordered[1])
        return Table(runs, vectors, columns, timeline.marks(columns), rows, ordered[2])


#: The layers whose changes are ruled through the rows. A commit changes too often for that.
_RULED = ("driver", "igc")


def _fit(value: str, width: int) -> str:
    """A commit is known by its start; a version or a toggle needs its end too."""
    return fit(value, width) if value.isalnum() else fit_ends(value, width)


def _state(bits: int) -> str:
    seen = timeline.words(bits)
    return "mixed" if seen[1:] else seen[0] if seen else "absent"


_STATES = [_state(bits) for bits in range(256)]


class TimelinePage(Page):
    BINDINGS = [
        Binding("enter", "app.open_case", "Open", tooltip="Open the case"),
        Binding("c", "regroup", "Columns", tooltip="Columns: runs, commits, drivers, devices, variants"),
        Binding("e", "every_row", "Every row", tooltip="Show every case, or only those that changed"),
        FILTER,
        *ACTIONS,
    ]
    FIELDS = (CASE_FIELDS, {"outcome": str}, query.RUN_FIELDS)
    EXAMPLE = "op:cat* outcome:crash device:b580 label:nightly"

    def body(self) -> ComposeResult:
        self.table, self.grouping, self.every_row = Table(), 0, False
        self._reader = TableReader(self.workspace.db, wanted=lambda: self.is_running)
        self.cells, self.detail = Cells(id="timeline"), Pane(id="changes")
        self.cells.head, self.cells.empty = self._head, "Reading every run…"
        yield self.cells
        yield self.detail

    def inputs(self) -> object:
        return self.workspace.contents.version, self.workspace.runs, self.grouping, self.every_row

    def load(self) -> None:
        arguments = self.workspace.contents, self.terms, timeline.GROUPINGS[self.grouping], self.every_row
        self.fetch("timeline", lambda: self._reader.read(*arguments), self._show)

    def _show(self, table: Table) -> None:
        cells, old = self.cells, self.table
        # At the top the cursor stays on the latest change; elsewhere it keeps to its own case.
        current = old.rows[cells.cursor] if old.rows and cells.cursor else None
        if [column.label for column in old.columns] != [column.label for column in table.columns]:
            cells.column = len(table.columns) - 1
        self.table, cells.columns = table, len(table.columns)
        self._ruled = {n for layer in _RULED for n in table.marks.get(layer, {}) if n}
        self.on_lines_resized()
        cursor = table.rows.index(current) if current and current in table.rows else 0
        empty = "Nothing matches." if self.terms else "No outcome has changed. Press e to see every case."
        cells.show_rows(len(table.rows), self._row, cursor, empty)
        which = "" if self.every_row else " that changed"
        cells.set_titles(
            f"{plural(len(table.rows), 'case')}{which}, by {timeline.GROUPINGS[self.grouping]}",
            legend(["pass", "fail", "crash", "timeout", "flaky", "skip", "mixed" if self.grouping else "xfail"]),
        )
        self.on_rows_moved()

    def on_lines_resized(self) -> None:
        if not self.table.columns:
            return self.cells.lay_out()
        cells, columns = self.cells, self.table.columns
        room = max(cells.width * 2 // 5, cells.width - 1 - max(24, 4 * len(columns)))
        cells.name_width = max(10, min(self.table.names.longest + 1, room))
        labels = [column.label for column in columns]
        widest = max(len(text) for text in [*labels, *(v for row in self.table.marks.values() for v in row.values())])
        roomy = (cells.width - 1 - cells.name_width) // len(columns)
        cells.cell_width = max(3, min(max(map(len, labels)), 11) + 1, min(roomy, widest + 2, 36))
        cells.lay_out()

    def _head(self, visible: range) -> list[Line]:
        cells, lines = self.cells, []
        for layer, values in self.table.marks.items():
            line = [(f"{layer} ".rjust(cells.name_width), "dim")]
            starts = [visible.start, *(n for n in values if n in visible[1:])]
            for start, end in zip(starts, [*starts[1:], visible.stop], strict=True):
                value, room = values[max(n for n in values if n <= start)], (end - start) * cells.cell_width - 1
                line += [
                    ("▏" if start in values else "‹", "accent bold"),
                    (_fit(value, room) if room > 3 else "◆".ljust(room), "accent"),
                ]
            lines.append(line)
        more = (
            "‹ " * bool(visible.start) + timeline.GROUPINGS[self.grouping][:-1] + " ›" * (visible.stop < cells.columns)
        )
        labels = [(f"{more} ".rjust(cells.name_width), "dim")]
        for n in visible:
            label = _fit(self.table.columns[n].label.center(cells.cell_width - 2), cells.cell_width - 1)
            labels.append((f" {label}", "chosen" if n == cells.column else "bold"))
        return [*lines, labels]

    def _row(self, index: int) -> Line:
        case_id, name = self.table.rows[index]
        width = self.cells.cell_width

        def cell(n: int) -> Span:
            state = _STATES[self.table.columns[n].bits(case_id)]
            return tile(state, ("▏" if n in self._ruled else " ") + SIGNS[state][0].center(width - 2) + " ")

        return self.cells.row(index, (self.table.names.fit(name, self.cells.name_width - 1), ""), cell)

    def on_rows_moved(self) -> None:
        if not self.table.rows:
            self.detail.set_titles("")
            return self.detail.write([])
        table, (case_id, name) = self.table, self.table.rows[self.cells.cursor]
        column = table.columns[self.cells.column]
        lines: list[Line] = []
        for bits in sorted({table.bits(run, case_id) for run in column.runs}):
            runs = [run for run in column.runs if table.bits(run, case_id) == bits]
            where = listing([run.title for run in runs]) if runs[1:] else f"{runs[0].title}, {runs[0].started[:10]}"
            stack = "" if runs[1:] else f": {describe_stack(runs[0].stack)}; {runs[0].variant.describe()}"
            sign, style = SIGNS[_STATES[bits]]
            lines.append(
                [(f"{sign} {_STATES[bits]} ", style if bits else "dim"), (f"in {where}", ""), (stack, "dim"), ("", "")]
            )
        for before, was, after, now in reversed(timeline.turns(table.runs, table.states, case_id)):
            lead = [(f"run {after.id}: ", "bold"), (was, SIGNS[was][1]), (" → ", "dim"), (f"{now}  ", SIGNS[now][1])]
            lines.append([*lead, (differences(before, after), "")])
        self.detail.set_titles(name)
        self.detail.write(lines)

    def selected(self) -> SelectedCases | None:
        if not self.table.rows:
            return None
        table, (case_id, name) = self.table, self.table.rows[self.cells.cursor]
        having = [run for run in table.runs if table.bits(run, case_id)]
        run = next((run for run in reversed(table.columns[self.cells.column].runs) if run in having), having[-1])
        return SelectedCases(run, [name], next(reversed(having[: having.index(run)]), None))

    def on_rows_chosen(self) -> None:
        self.tui.action_open_case()

    def action_regroup(self) -> None:
        self.grouping = (self.grouping + 1) % len(timeline.GROUPINGS)
        self.load_if_changed()

    def action_every_row(self) -> None:
        self.every_row = not self.every_row
        self.load_if_changed()
