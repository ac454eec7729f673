"""A run, or a pair of runs, as a grid of op by dtype."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from optrack.model.cases import DTYPES, Case
from optrack.model.flips import CHANGES, Change, Flip
from optrack.model.results import BAD, Result
from optrack.model.runs import Run
from optrack.store import results
from optrack.store.database import Db

#: The column of the tests that have no dtype. Their row is their file (pytest) or folder (lit).
OTHER = "tests"
Place = tuple[str, str]
_WORST_FIRST = ("crash", "timeout", "fail", "flaky", "xpass", "xfail", "pass", "skip")


@dataclass(slots=True)
class Cell:
    #: By outcome, in the run (of a pair, the new one). Empty when all its cases have vanished.
    counts: Counter[str] = field(default_factory=Counter)
    flaky: int = 0
    changes: Counter[Change] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def bad(self) -> int:
        return sum(self.counts[outcome] for outcome in BAD)

    @property
    def worst(self) -> str:
        """An outcome, `flaky`, or `absent`."""
        return next((word for word in _WORST_FIRST if (self.flaky if word == "flaky" else self.counts[word])), "absent")

    @property
    def worst_change(self) -> Change | None:
        return next((change for change in CHANGES if self.changes[change]), None)

    def describe(self) -> str:
        """Such as "2 fail, 6 pass; 2 regressed"."""
        counts = {**self.counts, "flaky": self.flaky}
        outcomes = ", ".join(f"{counts[word]:,} {word}" for word in _WORST_FIRST if counts.get(word))
        changes = ", ".join(f"{self.changes[change]:,} {change}" for change in CHANGES if self.changes[change])
        return "; ".join(filter(None, [outcomes, changes]))


@dataclass(frozen=True)
class Grid:
    #: The rows, in alphabetical order.
    ops: list[str]
    dtypes: list[str]
    #: By (op, dtype); only those that hold a case.
    cells: Mapping[Place, Cell]

    def troubled_ops(self) -> list[str]:
        """The rows with a bad, flaky or flipped case."""
        troubled = {op for (op, _), cell in self.cells.items() if cell.bad or cell.flaky or cell.changes}
        return [op for op in self.ops if op in troubled]


def place_of(case: str) -> Place:
    if parsed := Case(case).opinfo:
        return parsed.op, parsed.dtype
    return case.partition("::")[0] if "::" in case else case.rpartition("/")[0] or case, OTHER


def grid(db: Db, run: Run, flips: Iterable[Flip] = ()) -> Grid:
    """For a pair, give the new run and the comparison's flips."""
    cells: dict[Place, Cell] = defaultdict(Cell)
    for name, dtype, outcome, count, flaky in results.counts_by_op_and_dtype(db, run.id):
        cell = cells[(name, dtype) if dtype else place_of(name)]
        cell.counts[outcome] += count
        cell.flaky += flaky
    for flip in flips:
        cells[place_of(flip.case)].changes[flip.change] += 1
    ops, dtypes = {op for op, _ in cells}, {dtype for _, dtype in cells}
    return Grid(sorted(ops, key=lambda op: (op.lower(), op)), [d for d in (*DTYPES, OTHER) if d in dtypes], dict(cells))


def results_at(db: Db, run: Run, place: Place) -> list[Result]:
    op, dtype = place
    prefix = op if dtype == OTHER else f"{op}:{dtype}"
    return [result for result in results.starting_with(db, run.id, prefix) if place_of(result.case) == place]
