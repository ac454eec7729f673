"""Takes a case that fails or has got worse through every search that applies, in a time budget, to a bug report."""

import math
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

from optrack.compare.failure_facts import FailureFacts, gather
from optrack.compare.history import findings_on, result_in
from optrack.compare.readings import check_name, in_words
from optrack.compare.worsened import worsened
from optrack.config.settings import GivenSecrets, Settings
from optrack.diagnose.bisection.passes import Passes
from optrack.diagnose.bisection.probe import RunProbe
from optrack.diagnose.bisection.search import Axis, Search
from optrack.diagnose.bisection.step import Step
from optrack.diagnose.bisection.toggles import Toggles
from optrack.diagnose.bundle import REPORT, write_bundle
from optrack.diagnose.crossing import cross, require_stack_of, wrong_launch_of
from optrack.diagnose.inside_igc import inside_igc, sides_of
from optrack.diagnose.reduction.reduce import Asked, reduce_case
from optrack.diagnose.replayer import WrongLaunch
from optrack.diagnose.second_opinion import second_opinion
from optrack.diagnose.shifted import shows
from optrack.diagnose.subjects import subject_of
from optrack.diagnose.subjects.base import Subject
from optrack.model.cases import Case
from optrack.model.errors import EXIT_FAULT, InputError, NoVerdict, OptrackError
from optrack.model.findings import Diagnosis, Finding, Question, SavedFinding, seen_on
from optrack.model.options import Options, parse_duration
from optrack.model.progress import Progress
from optrack.model.reduction import DEFAULT_BUDGET, Reduction
from optrack.model.results import WRONG_VALUES
from optrack.model.runs import Run
from optrack.model.secrets import is_secret
from optrack.model.shifts import kind_of
from optrack.model.variant import Variant
from optrack.present.bug_report import REDUCED
from optrack.present.results import TITLES
from optrack.present.review import Review
from optrack.runner.request import Request
from optrack.store import findings, known, runs
from optrack.store.database import Db

_TICKETS, _BUDGET = "optrack-tickets", "30m"
_NO_TIME = "The time budget ran out."
_NO_OPTIMIZING = "DISABLE_LLVM_OPT=1"
#: The stages in which Triton's passes can make a difference.
_OF_TRITON = ("ttir", "ttgir", "llir", "spv", "ptx", "amdgcn")
_Name = TypeVar("_Name")
_Value = TypeVar("_Value")


def _is_fault(error: Exception) -> bool:
    return error.exit_code == EXIT_FAULT if isinstance(error, OptrackError) else not isinstance(error, OSError)


def _reason(error: Exception) -> str:
    if _is_fault(error):
        return f"A fault in optrack stopped it ({type(error).__name__}). `optrack diagnose` gives its log."
    return str(error)


class Examination:
    """One failure, and the steps that can be taken on it. Each stores what it finds."""

    def __init__(
        self, subject: Subject, progress: Progress, deadline: float = math.inf, in_check: bool = False
    ) -> None:
        """In a check, not even a fault in optrack may cost the verdict or the other steps."""
        self._subject, self._progress, self._deadline, self._in_check = subject, progress, deadline, in_check
        self._db, self._facts = subject.db, subject.facts
        self.unanswered: list[str] = []
        self._found: dict[Question, Finding] = {}

    def _keep_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise NoVerdict(_NO_TIME)

    @contextmanager
    def _step(self, title: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _is_fault(error) and not self._in_check:
                raise
            self.unanswered.append(f"{title}: {_reason(error)}")

    def _ask(self, question: Question, answer: Callable[[], Finding]) -> None:
        run, result = self._facts.run, self._facts.result
        with self._step(TITLES[question]):
            self._keep_time()
            finding = self._found[question] = answer()
            seen = (seen_on(run.stack, run.variant),)
            findings.save(self._db, SavedFinding(result.where, question, finding, result.symptom, seen))
            self._progress.note(f"{TITLES[question]}: {finding.sentence}")

    def cross(self) -> None:
        def answer() -> Finding:
            if self._facts.good is None:
                raise NoVerdict("There is no run in which the case passed.")
            return cross(self._subject, self._facts.good)

        self._ask("layer", answer)

    def ask_cpu(self) -> None:
        self._ask("opinion", lambda: second_opinion(self._subject))

    def _wrong_launch(self) -> WrongLaunch | None:
        """If an earlier step has found it. Where there is none, that step has said why."""
        with suppress(OptrackError):
            return wrong_launch_of(self._subject) if self._subject.has_replayed else None
        return None

    def _require_same_failure(self, step: Step, symptom: str) -> None:
        """A search runs on today's stack, and its answer is stored with the failure of a run that may be older."""
        run = self._subject.run
        for stored in (each for each in runs.listed(self._db, with_bisect_steps=True) if each.id == step.run):
            require_stack_of(run, stored.stack)
        if (shift := self._facts.shift) and not shows(step, shift):
            now = step.note or step.reading(shift.measure)
            raise NoVerdict(f"Run again alone, it does not do as in {run.title} ({in_words(shift)}; now {now}).")
        if not shift and step.state != symptom:
            raise NoVerdict(f"Run again alone, it does not fail as in {run.title} ({symptom} → {step.state}).")

    def _search(self, axis: Axis, request: Request, symptom: str) -> Finding:
        """The axis has to start with the case as it is."""

        def on_step(step: Step) -> None:
            if len(search.steps) == 1:
                self._require_same_failure(step, symptom)
            self._keep_time()

        path, measure = self._db.path, self._facts.measure
        search = Search(path, request, Options(), RunProbe(path, Progress()), axis, self._progress, on_step, measure)
        bisection = search.conclude(keep=False)
        search.forget()
        if search.stopped_by:
            raise search.stopped_by
        if not search.answered:
            raise NoVerdict(bisection.sentence)
        return Finding(**{name: value for name, value in vars(bisection).items() if name != "steps"})

    def find_pass(self) -> None:
        def answer() -> Finding:
            # A launch takes a second, where its test takes a cold start of torch.
            if wrong := self._wrong_launch():
                with self._subject.replayer.request_for(wrong.pair.bad, wrong.pair.stage) as request:
                    return self._search(Passes(), request, wrong.attempt.kind or wrong.attempt.outcome)
            return self._search(Passes(), self._subject.alone(), self._facts.result.symptom)

        self._ask("pass", answer)

    def look_inside_igc(self, settings: Settings) -> None:
        if (found := self._facts.explanation) and (sides := sides_of(self._db, found)):
            with self._step(TITLES["dumps"]):
                self._keep_time()
                if finding := inside_igc(self._db, found.base, found.new, sides, settings):
                    self._ask("dumps", lambda: replace(finding, measure=self._facts.measure))

    def find_workaround(self) -> None:
        """Tries the good run's toggles, or else going without the pass that was found, or else IGC's keys."""
        run, good = self._facts.run, self._facts.good
        changed = [name.removeprefix("env.") for name in run.variant.changes_to(good.variant)] if good else []
        suspects = [f"{name}={good.variant.value_of(name)}" for name in changed] if good else []
        if self._subject.kind == "test" and (found := self._found.get("pass")) and found.culprit:
            suspects = suspects or [_NO_OPTIMIZING]
        if self._subject.kind == "kernel" and "dumps" in self._found:
            suspects = suspects or ["IGC_*"]
        if suspects:
            self._ask(
                "toggle", lambda: self._search(Toggles(suspects), self._subject.alone(), self._facts.result.symptom)
            )

    def _reduction(self, folder: Path) -> Reduction | None:
        run, result, wrong = self._facts.run, self._facts.result, self._wrong_launch()
        unbuilt = self._subject.kind == "kernel" or (result.kind == "compile_error" and run.stack["device"] != "cpu")
        # Of a kernel that builds, only a spill can be kept while the rest shrinks.
        spills = (self._facts.measure or "").startswith("spill")
        if (
            (unbuilt and result.bad)
            or spills
            or (wrong and math.prod(wrong.pair.bad.launch.grid) > 1 and result.kind in WRONG_VALUES)
        ):
            with self._step("Smaller reproducer"):
                self._keep_time()
                # The other half is for trying the bundle's reproducer.
                asked = Asked(min(DEFAULT_BUDGET, (self._deadline - time.monotonic()) / 2))
                made = reduce_case(self._subject, folder, asked, self._progress)
                if made.stopped == "interrupted":
                    raise KeyboardInterrupt
                return made
        return None

    def _findings(self) -> list[SavedFinding]:
        run, result, good = self._facts.run, self._facts.result, self._facts.good
        found = findings_on(self._db, run, [result], good)
        return [each for each in found if each.finding.measure == self._facts.measure]

    def write_report(self, folder: Path) -> Path | None:
        with self._step("Ticket"), tempfile.TemporaryDirectory(prefix="optrack-") as name:
            reduction = self._reduction(Path(name, REDUCED))
            # Again, for what has been found since.
            run, result, good = self._facts.run, self._facts.result, self._facts.good
            facts = self._facts if self._facts.shift else gather(self._db, run, result.case, good)
            self._subject.facts = replace(facts, findings=self._findings())
            write_bundle(self._subject, folder, self._progress, reduction, self._deadline)
            return folder / REPORT
        return None

    def diagnosis(self, ticket: Path | None = None) -> Diagnosis:
        return Diagnosis(self._facts.result.case, self._findings(), self.unanswered, ticket)


class _Chased(NamedTuple):
    review: Review
    case: Case
    run: Run
    #: None for a failure.
    measure: str | None = None


def _chased(db: Db, review: Review, cases: Sequence[str], measure: str | None, in_check: bool) -> list[_Chased]:
    """Without names: the first of each failing cluster, or else the worst that is slower, bigger and drifted."""
    firsts = [cluster.flips[0] for cluster in review.clusters if cluster.blocking]
    flips = [flip for flip in review.flips if flip.case in cases] if cases else firsts
    found = {
        flip.case: _Chased(review, flip.case, flip.found_in or review.new)
        for flip in flips
        if flip.after and flip.after.bad and not measure
    }
    passing = set(cases or (flip.case for flip in firsts if flip.shift)) - found.keys()
    anything = not (cases or in_check or (firsts and not measure))
    if passing or anything:
        ticketed = {(each.case, kind_of(each.measure)) for issue in known.listed(db) for each in issue.shifts}
        kinds = set[str]()
        for case, shifts in worsened(db, review.comparison, lambda case: anything or case in passing).items():
            for shift in (shift for shift in shifts if measure in (None, shift.measure)):
                kind = kind_of(shift.measure)
                if case not in found and not (anything and (kind in kinds or (case, kind) in ticketed)):
                    found[case] = _Chased(review, case, review.new, shift.measure)
                    kinds.add(kind)
    if others := set(cases) - found.keys():
        raise InputError(
            f"{min(others)} is not among the failures that flipped in {review.new.title}, nor among the cases that"
            f" {f'are worse by the measure {measure}' if measure else 'are slower or bigger, or have drifted'}."
        )
    return list(found.values())


def _free_folder(parent: Path, run_id: int, case: str) -> Path:
    name = f"{run_id}-{re.sub(r'[^A-Za-z0-9_]+', '-', case).strip('-')[-100:]}"
    numbered = (parent / (name if n == 1 else f"{name}.{n}") for n in range(1, 1_000_000))
    return next(folder for folder in numbered if not folder.exists())


def limits(tickets: str | PathLike[str] | None, budget: str | None) -> tuple[Path, float]:
    """The folder and the seconds. A check asks before it runs, so that a night is not lost to a typing mistake."""
    folder = Path(_TICKETS if tickets is None else tickets)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Tickets cannot go into {folder}, since {nearest} is not a folder that can be written.")
    return folder, parse_duration(_BUDGET if budget is None else str(budget))


def _examine(examination: Examination, review: Review, facts: FailureFacts, settings: Settings) -> None:
    traits, on_gpu = review.new.traits, review.new.stack["device"] != "cpu"
    if traits.imported or (traits.starts_programs and not facts.shift) or not facts.result.case.is_test:
        return
    examination.look_inside_igc(settings)
    if facts.shift:
        # Some pass changes every number, so that is worth asking only where Triton's output is what differs.
        if facts.explanation and facts.explanation.first_diff in _OF_TRITON:
            examination.find_pass()
        return examination.find_workaround()
    if traits.subject != "kernel" and (on_gpu or review.base.options.record):
        examination.cross()
        if review.new.stack["device"] != "cuda":
            examination.ask_cpu()
    if on_gpu or (traits.launches_kernels and not traits.opinfo):
        examination.find_pass()
    examination.find_workaround()


def diagnose(
    db: Db,
    reviews: Sequence[Review],
    cases: Sequence[str],
    settings: Settings,
    folder: Path,
    seconds: float,
    progress: Progress,
    in_check: bool = False,
    measure: str | None = None,
) -> Iterator[Diagnosis]:
    """Of these cases, or else of the first case of each cluster that fails the comparison."""
    check_name(measure)
    chased = [each for review in reviews for each in _chased(db, review, cases, measure, in_check)]
    end = time.monotonic() + seconds
    for number, (review, case, run, its_measure) in enumerate(chased):
        progress.note(f"Diagnosing {case} ({number + 1} of {len(chased)}).")
        if result_in(db, run, case) is None:
            yield Diagnosis(case, [], [f"It failed in {run.title}, which has been pruned."], None)
            continue
        # What one does not use is left for the others.
        deadline = time.monotonic() + (end - time.monotonic()) / (len(chased) - number)
        # A worker's clean exit counts as a pass, but is not stored as one.
        passed = its_measure or ((before := result_in(db, review.base, case)) and before.clean_pass)
        facts = gather(db, run, case, review.base if passed else None, its_measure)
        if facts.shift and facts.explanation:
            progress.note(
                f"Since {facts.explanation.base.title}: {in_words(facts.shift)}. {facts.explanation.sentence}"
            )
        examination = Examination(subject_of(db, facts, settings), progress, deadline, in_check)
        _examine(examination, review, facts, settings)
        yield examination.diagnosis(examination.write_report(_free_folder(folder, run.id, case)))


def _agreed(pairs: Iterable[tuple[_Name, _Value]]) -> dict[_Name, _Value]:
    """A stored run does not say which of several secrets it had, so a name with more than one is left out."""
    distinct = set(pairs)
    counts = Counter(name for name, _ in distinct)
    return {name: value for name, value in distinct if counts[name] == 1}


def with_secrets_of(requests: Sequence[Request], settings: Settings) -> Settings:
    """Settings under which the runs of these requests can be made again, though their secrets were not stored."""
    targets = [request.target for request in requests]
    env = _agreed(pair for each in targets for pair in each.given.env.items() if is_secret(pair[0], pair[1] or ""))
    config = _agreed(pair for each in targets for pair in each.given.config.items() if is_secret(*pair))
    args = _agreed((each.masked_args, each.args) for each in targets)
    return replace(settings, secrets=GivenSecrets(Variant(env, config), args))


def diagnose_check(
    writing: Callable[[], Db],
    reviews: Sequence[Review],
    settings: Settings,
    folder: Path,
    seconds: float,
    progress: Progress,
) -> list[Diagnosis]:
    """The check has its verdict, which still has to be given whatever happens here."""
    made: list[Diagnosis] = []
    try:
        made.extend(diagnose(writing(), reviews, (), settings, folder, seconds, progress, in_check=True))
    except KeyboardInterrupt:
        progress.warn("The diagnosis was interrupted. `optrack diagnose` makes it again.")
    except Exception as error:
        progress.warn(f"The diagnosis is incomplete. {_reason(error)}")
    return made
