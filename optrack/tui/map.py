"""Op by dtype for a run or a pair, opening down to samples."""

from collections import defaultdict
from collections.abc import Mapping

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from optrack.compare import query
from optrack.compare.grid import Cell, Grid, Place, place_of
from optrack.model.cases import sort_key
from optrack.model.flips import Flip
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.present.sections import FlipsView
from optrack.tui import flip_text
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import ACTIONS, FILTER, PAIR, Page
from optrack.tui.result_text import FullName, describe_result, outcome
from optrack.tui.rows import Cells, Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, fit, legend, state_of, tile, width_of
from optrack.tui.workspace import SelectedCases

#: A case with its result, which a vanished one lacks, and its flip.
Sample = tuple[str, Result | None, Flip | None]
Flips = Mapping[Place, list[Flip]]
_FIELDS: query.Fields[tuple[Place, Cell]] = {
    query.TEXT: lambda item: ":".join(item[0]),
    "op": lambda item: item[0][0],
    "dtype": lambda item: item[0][1],
    "outcome": lambda item: " ".join(item[1].counts) + " flaky" * bool(item[1].flaky),
    "change": lambda item: " ".join(item[1].changes),
}
_SHORT = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


def _narrowed(whole: Grid, terms: list[query.Term]) -> Grid:
    """Rows with a flip first, then those with a failure."""
    cells = dict(query.select(terms, _FIELDS, list(whole.cells.items())))
    ops, dtypes = {op for op, _ in cells}, {dtype for _, dtype in cells}
    flipped, troubled = {op for (op, _), cell in cells.items() if cell.changes}, set(whole.troubled_ops())
    rows = sorted((op for op in whole.ops if op in ops), key=lambda op: (op not in flipped, op not in troubled))
    return Grid(rows, [dtype for dtype in whole.dtypes if dtype in dtypes], cells)


def _within_cell(case: str) -> str:
    op, dtype = place_of(case)
    return case.removeprefix(op).lstrip(":/").removeprefix(f"{dtype}:")


def _tile(cell: Cell | None, width: int) -> Span:
    if cell is None:
        return " " * width, ""
    state = cell.worst_change or cell.worst
    count = cell.changes[cell.worst_change] if cell.worst_change else cell.counts.get(state, cell.flaky)
    texts = [f"{count}/{cell.total}"] * (count < cell.total) + [str(count), "+"]
    text = next(text for text in texts if len(text) <= width - 3)
    return tile(state, fit(f" {SIGNS[state][0]}{' ' * (len(text) < width - 3)}{text}", width))


class MapPage(Page):
    BINDINGS = [
        Binding("enter", "open", "Open", tooltip="Go to the cell's samples, then to the case"),
        Binding("p", "pair", "Pair", tooltip="Show the pair's flips, or the new run alone"),
        *PAIR,
        FILTER,
        *ACTIONS,
    ]
    FIELDS = (_FIELDS,)
    EXAMPLE = "op:cat* dtype:float outcome:fail change:regressed"

    def body(self) -> ComposeResult:
        self.paired, self.samples = True, list[Sample]()
        self.grid, self.flips = Grid([], [], {}), dict[Place, list[Flip]]()
        self.op_names = self.sample_names = Names()
        self._read_for: tuple[object, Grid, Flips] | None = None
        self.cells, self.list, self.detail = Cells(id="grid"), Rows(id="samples"), Pane(id="sample")
        self.cells.head = self._head
        yield Horizontal(self.cells, Vertical(self.list, self.detail, id="cell"))

    @property
    def base(self) -> Run | None:
        return self.workspace.base if self.paired else None

    def inputs(self) -> object:
        return self.workspace.cache_key(self.base, self.workspace.new), self.workspace.drift

    def refresh_detail(self) -> None:
        self._open_sample()

    def forget_pair(self) -> None:
        self._read_for = None
        self.cancel_queries("grid")
        self._show((Grid([], [], {}), {}), "Counting…")

    def load(self) -> None:
        base, new, terms, inputs = self.base, self.workspace.new, self.terms, self.inputs()
        if new is None:
            return

        def read() -> tuple[Grid, Flips]:
            found = self._read_for
            if found is None or found[0] != inputs:
                flips = self.workspace.review(base, new).comparison.flips if base else []
                by_place = defaultdict(list)
                for flip in flips:
                    by_place[place_of(flip.case)].append(flip)
                found = self._read_for = inputs, self.workspace.db.views.grid(new, flips), by_place
            return _narrowed(found[1], terms), found[2]

        self.cells.empty = "Counting…"
        self.cells.set_titles(
            f"{base.title} → {new.title}" if base else f"{new.title}: {new.describe_counts()}",
            legend(["regressed", "fixed", "fail", "pass"] if base else ["pass", "fail", "crash", "flaky", "skip"]),
        )
        self.fetch("grid", read, self._show)

    def _show(self, found: tuple[Grid, Flips], empty: str = "No case matches.") -> None:
        place, cells = self.place(), self.cells
        self.grid, self.flips = found[0], dict(found[1])
        ops, dtypes = self.grid.ops, self.grid.dtypes
        self.op_names = Names(ops)
        if place not in self.grid.cells and ops:
            first_row = [(ops[0], dtype) for dtype in dtypes if (ops[0], dtype) in self.grid.cells]
            place = min(first_row, key=lambda at: (not self.grid.cells[at].changes, not self.grid.cells[at].bad))
        cursor, cells.column = (ops.index(place[0]), dtypes.index(place[1])) if place and ops else (0, 0)
        cells.columns = len(dtypes)
        cells.show_rows(len(ops), self._row, cursor, empty)
        self.on_lines_resized()
        self._open_cell()

    def on_lines_resized(self) -> None:
        cells = self.cells
        cells.name_width = max(
            8, min(max(map(len, self.grid.ops), default=0) + 2, cells.width - 3 - 5 * min(6, cells.columns), 48)
        )
        cells.cell_width = max(5, min(12, (cells.width - 1 - cells.name_width) // max(1, cells.columns)))
        cells.lay_out()

    def _head(self, visible: range) -> list[Line]:
        cells, line = self.cells, [(fit(plural(len(self.grid.ops), "row"), self.cells.name_width), "dim")]
        for n in visible:
            name = self.grid.dtypes[n]
            for long, short in _SHORT.items() if cells.cell_width < 9 else ():
                name = name.replace(long, short)
            line.append((fit(f" {name}", cells.cell_width), "chosen" if n == cells.column else "bold"))
        return [line]

    def _row(self, index: int) -> Line:
        op, cells = self.grid.ops[index], self.cells
        name = self.op_names.fit(op, cells.name_width - 1), ""
        return cells.row(index, name, lambda n: _tile(self.grid.cells.get((op, self.grid.dtypes[n])), cells.cell_width))

    def place(self) -> Place | None:
        return (self.grid.ops[self.cells.cursor], self.grid.dtypes[self.cells.column]) if self.grid.ops else None

    def _open_cell(self) -> None:
        place, new = self.place(), self.workspace.new
        flips = {flip.case: flip for flip in self.flips.get(place, [])} if place else {}

        def read() -> list[Sample]:
            found = {r.case: r for r in self.workspace.db.views.results_at(new, place)} if place and new else {}
            return [(case, found.get(case), flips.get(case)) for case in sorted(found | flips, key=sort_key)]

        def show(samples: list[Sample]) -> None:
            cases = [case for case, _, _ in samples]
            current = self.samples[self.list.cursor][0] if self.samples else None
            troubled = (n for n, (_, result, flip) in enumerate(samples) if flip or (result and result.bad))
            cursor = cases.index(current) if current in cases else next(troubled, 0)
            self.samples, self.sample_names = samples, Names(map(_within_cell, cases))
            self.list.show_rows(len(samples), self._sample, cursor, "No case here.")
            self.list.set_titles(":".join(place or ()), self.grid.cells.get(place or ("", ""), Cell()).describe())
            self._open_sample()

        self.fetch("samples", read, show)

    def _sample(self, index: int) -> Line:
        case, result, flip = self.samples[index]
        name = _within_cell(case)
        change = [(f" {flip.change}{', known' * bool(flip.known)}", f"bold {SIGNS[flip.change][1]}")] if flip else []
        if name.isdecimal():
            word = outcome(result) if self.list.width > 44 else outcome(result and result._replace(kind=None))
            return [(f"{name:>3} ", ""), word, *change]
        if flip and self.sample_names.longest + width_of(change) > self.list.width - 3:
            change = [(" ", ""), SIGNS[flip.change]]
        name = self.sample_names.fit(name, self.list.width - 3 - width_of(change))
        return [SIGNS[state_of(result)], (f" {name}", ""), *change]

    def _open_sample(self) -> None:
        db, base, new = self.workspace.db, self.base, self.workspace.new
        case, result, flip = self.samples[self.list.cursor] if self.samples else ("", None, None)

        def read() -> list[Paragraph]:
            if flip and base and new:
                return [
                    FullName(case),
                    *flip_text.describe_flip(db, FlipsView(self.workspace.review(base, new), [flip])),
                ]
            return describe_result(new, result, db.views.result(new, result)) if new and result else []

        self.detail.set_titles(case)
        self.fetch("detail", read, self.detail.write)

    def on_rows_moved(self, event: Rows.Moved) -> None:
        self._open_cell() if event.rows is self.cells else self._open_sample()

    def selected(self) -> SelectedCases | None:
        """On the grid, the cell's troubled cases, or all where there are none."""
        if not self.samples or self.workspace.new is None:
            return None
        if not self.cells.has_focus:
            case, _, flip = self.samples[self.list.cursor]
            return self.workspace.select(flip, [case], self.base, self.workspace.new)
        troubled = [case for case, result, flip in self.samples if flip or (result and (result.bad or result.flaky))]
        return SelectedCases(self.workspace.new, troubled or [case for case, _, _ in self.samples], self.base)

    def on_rows_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        self.set_focus(self.list) if self.cells.has_focus else self.tui.action_go("case")

    def action_leave(self) -> None:
        self.set_focus(self.cells) if self.focused in (self.list, self.detail) else super().action_leave()

    def action_pair(self) -> None:
        self.paired = not self.paired
        self.load_if_changed()
