"""Finished records of what is stored, for the command line and the TUI, which hold no connection themselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

from optrack.compare import history, stages
from optrack.compare.comparison import Comparison, compare, default_base, first_flips
from optrack.compare.grid import Grid, Place, grid, results_at
from optrack.compare.readings import number_of
from optrack.compare.series import Past, pasts_of_case
from optrack.compare.standing import Standing
from optrack.compare.waivers import issues_on
from optrack.compare.worsened import worsened
from optrack.kernels.hashing import STAGES, stage_hashes
from optrack.model.cases import Case, sort_key
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.kernels import Kernel
from optrack.model.known import KnownIssue
from optrack.model.measures import BITS, MEASURES
from optrack.model.results import Artifact, Result
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.present import documents, runs
from optrack.present.results import ResultRow, result_row
from optrack.present.review import Review
from optrack.present.sections import StandingRow, standing_row
from optrack.store import interned, results, states
from optrack.store.database import Db


class RunView(NamedTuple):
    """What is said of a run that has just been made."""

    #: Those that are bad or flaky.
    troubled: list[Result]
    #: The cases that compiled differently from the same input, with the first stage that did.
    unsteady: dict[str, str]
    notes: list[str]
    #: Why the run, or a part of it, has no verdict.
    gaps: list[str]


class MatrixView(NamedTuple):
    """The runs of one command, side by side."""

    names: list[str]
    #: By case, for those that differ.
    rows: dict[str, list[Result | None]]
    #: Where none does, which toggles had no effect.
    idle: list[str]
    #: By case, for those that pass and differ in a number or in bits: which, and its value in each run.
    numbers: dict[str, tuple[str, list[float | None]]]


class ResultView(NamedTuple):
    details: history.ResultDetails
    known: KnownIssue | None
    findings: list[SavedFinding]


@dataclass(frozen=True)
class StagesView:
    """A case's kernels in a run, beside those in a base."""

    old: list[Artifact] = field(default_factory=list)
    new: list[Artifact] = field(default_factory=list)
    #: Each recorded stage, and whether it differs; None where there is nothing to compare with.
    differing: dict[str, bool | None] = field(default_factory=dict)
    first_diff: str | None = None
    sentence: str = ""


class Views:
    def __init__(self, db: Db) -> None:
        self._db = db

    def version(self) -> object:
        """Changes whenever another connection writes."""
        # A private copy is replaced when its file changes, and each connection has its own count.
        return id(self._db), self._db.version()

    # Runs

    def run(self, run: Run) -> RunView:
        notes = list(filter(None, [runs.recording_note(self._db, run), runs.drift_note(self._db, run)]))
        gaps = list(filter(None, [runs.advice_on(self._db, run)]))
        gaps += [f"No verdict on {entry}: {why}" for entry, why in run.options.gaps.items()]
        return RunView(results.troubled(self._db, run.id), stages.unsteady_kernels(self._db, run), notes, gaps)

    def matrix(self, made: Sequence[Run]) -> MatrixView:
        db, first, names = self._db, made[0], runs.variant_names(made)
        pairs = (pair for run in made[1:] for pair in results.differing_pairs(db, first.id, run.id, with_drift=False))
        cases = {old.case for old, new in pairs if (old.symptom, old.flaky) != (new.symptom, new.flaky)}
        columns = [{result.case: result for result in results.of_cases(db, run.id, cases)} for run in made]
        numbers = {case: row for case, row in self._numbers(made).items() if case not in cases}
        idle = [
            f"{name} had no effect against {names[0]}: {evidence}."
            for name, run in zip(names, made, strict=True)
            if not (cases or numbers)
            and first.variant.changes_to(run.variant)
            and (evidence := stages.no_effect(db, first, run))
        ]
        rows: dict[str, list[Result | None]] = {
            c: [each.get(c) for each in columns] for c in sorted(cases, key=sort_key)
        }
        return MatrixView(names, rows, idle, numbers)

    def _numbers(self, made: Sequence[Run]) -> dict[str, tuple[str, list[float | None]]]:
        db, shifts = self._db, defaultdict[Case, list[Shift]](list)
        # A toggle that helps is as much of an answer as one that hurts.
        for base, new in (pair for run in made[1:] for pair in permutations((made[0], run))):
            for case, found in worsened(db, compare(db, base, new)).items():
                shifts[case] += found
        order = [*MEASURES, BITS].index
        names = {case: min((shift.measure for shift in found), key=order) for case, found in shifts.items()}
        columns = [{result.case: result for result in results.of_cases(db, run.id, names)} for run in made]
        return {
            case: (names[case], [number_of(db, each[case], names[case]) if case in each else None for each in columns])
            for case in sorted(names, key=lambda case: (order(names[case]), sort_key(case)))
        }

    def measure_of(self, case: str, base: Run | None, run: Run) -> str | None:
        """The number by which a passing case is worse than in the base, or `bits`."""
        from optrack.compare.failure_facts import shift_of

        result = self.result_in(run, case)
        shift = shift_of(self._db, run, Case(case), base) if base and result and not result.bad else None
        return shift.measure if shift else None

    def rates_by_suite(self, run: Run) -> dict[str, runs.PassRates]:
        return runs.rates_by_suite(self._db, run)

    def run_document(self, run: Run) -> documents.Document:
        return documents.rated_run_document(run, self.rates_by_suite(run))

    def default_base(self, new: Run) -> Run:
        return default_base(self._db, new)

    def first_flips(self, base: Run, new: Run, most: int) -> Review:
        """Of only some of the flips, so it can show a failure but never a pass."""
        return Review(self._db, Comparison(base, new, first_flips(self._db, base, new, most), 0, 0, 0))

    def grid(self, run: Run, flips: Iterable[Flip]) -> Grid:
        return grid(self._db, run, flips)

    def results_at(self, run: Run, place: Place) -> list[Result]:
        return results_at(self._db, run, place)

    def states(self, run: Run) -> bytes:
        """One byte for each case, indexed by the case's id in the database."""
        return states.of_run(self._db, run.id)

    # Cases

    def case_names(self, case_ids: list[int]) -> dict[int, str]:
        """By id, in the order in which cases are listed."""
        return states.case_names(self._db, case_ids)

    def case_named(self, text: str) -> Case:
        return history.stored_case(self._db, text)

    def history(self, case: str) -> list[tuple[Run, Result]]:
        return history.case_history(self._db, case)

    def pasts(self, case: str) -> list[Past]:
        return pasts_of_case(self._db, Case(case))

    def kernels_of(self, case: str, run: Run | None) -> list[Kernel]:
        key = result.kernels_id if run and (result := self.result_in(run, case)) else None
        return interned.kernels(self._db, [key]).get(key, [])

    def result_in(self, run: Run, case: str) -> Result | None:
        return history.result_in(self._db, run, case)

    def result(self, run: Run, result: Result, base: Run | None = None) -> ResultView:
        known = issues_on(self._db, run).covering(result) if result.bad or result.flaky else None
        found = history.findings_on(self._db, run, [result], base)
        return ResultView(history.details_of(self._db, run, result), known, found)

    def rows(self, listed: Sequence[Result]) -> list[ResultRow]:
        details = interned.details(self._db, (result.detail_id for result in listed))
        return [result_row(result, details[result.detail_id]) for result in listed]

    def standing_rows(self, run: Run, failures: Sequence[Standing]) -> list[StandingRow]:
        return [standing_row(failure, run, interned.detail(self._db, failure.result)) for failure in failures]

    def result_documents(self, listed: Sequence[Result]) -> list[documents.Document]:
        details = interned.details(self._db, (result.detail_id for result in listed))
        return documents.result_documents(listed, details, interned.inputs(self._db, (r.inputs_id for r in listed)))

    def first_difference(self, base: Run, new: Run, before: Result, after: Result) -> str:
        """Such as "Same SPIR-V, other binary: IGC changed from A to B."."""
        from optrack.compare.explain import sentence

        return sentence(self._db, base, new, before, after)

    def stages(self, case: str, base: Run | None, run: Run) -> StagesView:
        before, after = self.result_in(base, case) if base else None, self.result_in(run, case)
        old, new = stages.reached_by_both(before, after, *(stages.artifacts_of(self._db, r) for r in (before, after)))
        differing = {
            name: stage_hashes(old, name) != stage_hashes(new, name) if old else None
            for name in STAGES
            if stage_hashes(old + new, name)
        }
        sentence = self.first_difference(base, run, before, after) if base and before and after else ""
        return StagesView(old, new, differing, stages.first_diff(self._db, before, after), sentence)
