"""What the timeline shows, read so that a filter or a new run costs only what has changed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from optrack import Database
from optrack.compare import query, timeline
from optrack.model.runs import Run
from optrack.tui.names import Names
from optrack.tui.workspace import Contents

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
    def __init__(self, db: Database, wanted: Callable[[], bool]) -> None:
        """Reading years of runs is given up once it is no longer `wanted`."""
        self._database, self._wanted = db, wanted
        self._loaded: dict[int, tuple[object, bytes]] = {}
        self._ordered: tuple[object, list[Row], Names] = None, [], Names()

    def read(self, contents: Contents, terms: list[query.Term], by: str, every_row: bool) -> Table:
        runs = query.select(terms, query.RUN_FIELDS, contents.runs)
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
