"""Finds a stored case by name, and reads its results and findings, in one run or across all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from optrack.compare.whole_tests import fold
from optrack.model.cases import Case, parse_case, parse_test_name
from optrack.model.errors import InputError, did_you_mean
from optrack.model.findings import Question, SavedFinding, was_seen
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.pasted import parse_pasted, resolve_op
from optrack.model.results import Artifact, Inputs, Mismatch, Result, Role
from optrack.model.runs import Run
from optrack.model.secrets import mask_id, shell_secrets
from optrack.store import findings, interned, results, runs
from optrack.store.database import Db


def did_you_mean_case(db: Db, text: str) -> str:
    """The nearest stored cases, tests, ops and files. Failing those, the tests whose own name is near."""
    cases = results.case_names(db)
    if hint := did_you_mean(text, {name for case in cases for name in case.enclosing_names}):
        return hint
    by_own_name = {case.function.rpartition("::")[2].rpartition("/")[2]: case.function for case in cases}
    return did_you_mean(text, by_own_name, by_own_name.__getitem__)


def stored_cases(db: Db, text: str) -> list[Case]:
    """The stored cases that a name or a pasted line means: one sample, or a whole test and its samples."""
    text = mask_id(text, shell_secrets())
    # As in a recompile's selection, a kernel needs no prefix. An op of that name comes first.
    kernels = results.case_names(db, KERNEL_PREFIX + text + ("" if "@" in text else "@"))
    if kernels and not results.case_names(db, f"{text}:") and results.case_names(db, text)[:1] != [text]:
        return kernels
    is_path = "::" in text or "/" in text or text.endswith(".py")
    if not (parse_case(text) or parse_test_name(text)) and (is_path or results.case_names(db, text)[:1] == [text]):
        names = results.case_names(db, text)
        if not names:
            raise InputError(f"No run has a case {text!r}.{did_you_mean_case(db, text)}")
        # A test's name also begins the names of other tests.
        return [Case(text)] if text in names else [name for name in names if text in name.enclosing_names] or names
    selector = parse_pasted(text)
    ops = results.op_names(db)
    op = resolve_op(selector.op, ops)
    cases = [
        case
        for case in (results.case_names(db, f"{op}:") if op else [])
        if (parsed := case.opinfo)
        and (not selector.dtypes or parsed.dtype in selector.dtypes)
        and (not selector.samples if parsed.sample is None else selector.wants_sample(parsed.sample))
    ]
    if not cases:
        hint = did_you_mean(text, results.case_names(db, f"{op}:")) if op else did_you_mean_case(db, text)
        raise InputError(f"No run has a case {text!r}.{hint}")
    return cases


def stored_case(db: Db, text: str, within: Run | None = None) -> Case:
    """One case; the samples of one test stand for the whole test.

    A kernel's bare name stands for its one kernel or launch in that run, or the one that fails there.
    """
    if within:
        prefixes = f"{KERNEL_PREFIX}{text}@", f"{LAUNCH_PREFIX}{text}@"
        named = [each for prefix in prefixes for each in results.starting_with(db, within.id, prefix)]
        if len(meant := [each for each in named if each.bad] or named) == 1:
            return meant[0].case
    cases = stored_cases(db, text)
    if cases[1:] and cases[0].startswith((KERNEL_PREFIX, LAUNCH_PREFIX)):
        # Each step of a search through the passes leaves another of that name.
        cases = [case for case in cases if case_history(db, case)] or cases
    tests = {case.test for case in cases}
    if len(tests) > 1:
        raise InputError(f"{text!r} means {len(cases)} cases; name one, such as {cases[0]}.")
    return cases[0] if len(cases) == 1 else tests.pop()


def result_in(db: Db, run: Run, name: str) -> Result | None:
    """For a whole test that the run has as samples, their joint verdict."""
    case = Case(name)
    if found := results.one(db, run.id, case):
        return found
    samples = results.starting_with(db, run.id, f"{case}:") if case.opinfo else []
    return fold(case, samples) if samples else None


def case_history(db: Db, case: str, with_bisect_steps: bool = False) -> list[tuple[Run, Result]]:
    """Oldest first. A trial is no part of it."""
    listed = runs.listed(db, with_bisect_steps)
    return history_among(db, Case(case), [run for run in listed if run.purpose != "trial"])


def history_among(db: Db, case: Case, listed: Sequence[Run]) -> list[tuple[Run, Result]]:
    if case.is_whole_test:
        return [(run, result) for run in listed if (result := result_in(db, run, case))]
    by_run = results.history(db, case)
    return [(run, by_run[run.id]) for run in listed if run.id in by_run]


@dataclass(frozen=True)
class ResultDetails:
    """All that was recorded of one result."""

    message: str
    mismatch: Mismatch | None
    #: Where the output is wrong, and how.
    elements: Mapping[str, Any] | None
    log: str
    inputs: Inputs | None
    attempts: Sequence[tuple[Role, Result]]
    #: Each stage of each kernel, without its content.
    kernels: Sequence[Artifact]


def details_of(db: Db, run: Run, result: Result) -> ResultDetails:
    detail, inputs = interned.detail(db, result), interned.inputs(db, [result.inputs_id]).get(result.inputs_id)
    _, kernels = interned.kernel_sets(db, [result.kernels_id]).get(result.kernels_id, (0, []))
    attempts, log = results.attempts(db, run.id, result.case), interned.log(db, result)
    return ResultDetails(detail.message, detail.mismatch, detail.elements, log, inputs, attempts, kernels)


def last_check(db: Db, case: str) -> Run:
    """The last check that ran the case, or else its last run. Of one command's runs, one in which it failed."""
    history = [(run, result) for run, result in case_history(db, case) if run.purpose != "follow-up"]
    history = [pair for pair in history if pair[0].purpose == "check"] or history
    if not history:
        raise InputError(f"Only follow-ups, trials and bisections have run {case}. Name the run.")
    last = history[-1][0]
    together = [pair for pair in history if last.options.command and pair[0].options.command == last.options.command]
    return next((run for run, result in together if result.bad), last)


def _is_about(saved: SavedFinding, run: Run, result: Result, base: Run | None) -> bool:
    """A failure of the same kind on another stack, or under other toggles, may have another cause."""
    same_base = base is None or saved.finding.base in (None, base.uid)
    return saved.symptom == result.symptom and was_seen(saved, run.stack, run.variant) and same_base


def findings_on(db: Db, run: Run, failures: Sequence[Result], base: Run | None = None) -> list[SavedFinding]:
    return findings_among(findings.listed(db), run, failures, base)


def findings_among(
    stored: Sequence[SavedFinding], run: Run, failures: Sequence[Result], base: Run | None = None
) -> list[SavedFinding]:
    """For each case, the newest answer to each question, unless only an older one has a culprit."""
    stored = sorted(stored, key=lambda saved: saved.finding.culprit is not None)
    # A whole test's are under the sample that it stopped at.
    names = {name for saved in stored for name in (saved.case, saved.case.test)}
    by_case = {result.where: result for result in failures if result.case in names}
    answers: dict[tuple[str, Question, str | None], SavedFinding] = {}
    for saved in stored:
        if saved.case in by_case and _is_about(saved, run, by_case[saved.case], base):
            answers[saved.case, saved.question, saved.finding.measure] = saved
    return sorted(answers.values(), key=lambda saved: get_args(Question).index(saved.question))
