"""Finds the LLVM pass after which a case goes wrong, by finishing the compile from the module after each."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from optrack.compare.failure_facts import FailureFacts
from optrack.diagnose.bisection.gauges import failures_of
from optrack.diagnose.bisection.line import Change, changes, conclusion
from optrack.diagnose.bisection.mlir_passes import leave_out_each
from optrack.diagnose.bisection.one_by_one import AS_IT_IS
from optrack.diagnose.bisection.search import EndsAlike, Search
from optrack.diagnose.bisection.step import PASS, UNTESTABLE, Step
from optrack.diagnose.subjects import SUBJECTS
from optrack.diagnose.subjects.base import Subject, Swap, Unoptimized
from optrack.kernels import ir
from optrack.kernels.hashing import normalize
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.selection import Selection
from optrack.model.text import listing, plural
from optrack.runner.llvm import Triton
from optrack.runner.scratch import Scratch
from optrack.store import runs
from optrack.store.database import Db, open_for_reading

#: The first few modules may be too raw for the vendor's compiler.
_MOST_RAW = 8


class _Pipeline:
    """All the passes of the case's first kernel, then those of the next. Point 0 is before any of them."""

    def __init__(
        self, search: Search, subject: Subject, kernels: Sequence[Unoptimized], triton: Triton, failing: Step
    ) -> None:
        self._search, self._subject, self._kernels = search, subject, kernels
        self._triton, self._failing = triton, failing
        self._made = [triton.modules(each.file, each.metadata) for each in kernels]
        #: For each point, the kernel and the module that it adds.
        self.points = [(0, 0), *((k, n) for k, (modules, _) in enumerate(self._made) for n in range(1, len(modules)))]

    def pass_at(self, point: int) -> str:
        kernel, module = self.points[point]
        return self._made[kernel][0][module].made_by

    def kernel_at(self, point: int) -> str:
        return self._kernels[self.points[point][0]].name

    def _swaps(self, point: int) -> list[Swap]:
        current, number = self.points[point]
        return [
            Swap(kernel, modules[-1 if k < current else number if k == current else 0].file, metadata)
            for k, (kernel, (modules, metadata)) in enumerate(zip(self._kernels, self._made, strict=True))
        ]

    def step(self, point: int, is_end: bool = False) -> Step:
        search, swaps = self._search, self._swaps(point)
        name = f"after {self.pass_at(point)} on {self.kernel_at(point)} ({point})" if point else "with no pass"
        # A kernel or a launch with another module has another id.
        selection = Selection() if search.target.traits.from_stored else None
        target = partial(self._subject.with_modules, swaps, self._triton)
        return search.measure(name, target, is_end, selection, lambda step: self._checked(step, swaps))

    def _checked(self, step: Step, swaps: Sequence[Swap]) -> Step:
        if not self._subject.took_effect(swaps):
            return replace(step, state=UNTESTABLE, note="the test compiled none of the same kernels")
        if step.state == self._failing.state == "compile_error":
            with open_for_reading(self._search.db_path) as db:
                ours, theirs = ({each.cause_id for each in failures_of(db, s.run)} for s in (step, self._failing))
            if not ours & theirs:
                return replace(step, state=UNTESTABLE, note="the module does not build, for another reason")
        return step

    def diff_at(self, point: int) -> str:
        kernel, number = self.points[point]
        modules = self._made[kernel][0]
        before, after = (normalize("llir", modules[n].file.read_bytes()).decode() for n in (number - 1, number))
        return "\n".join(ir.unified_diff("llir", before, after))


def _subject(db: Db, search: Search, failing: Step) -> Subject:
    result, *others = search.gauge.chased(db, failing)
    if others and search.target.traits.from_stored:
        raise InputError(f"{plural(1 + len(others), 'case')} of that name can be searched. Name one, as {result.case}.")
    run = next(each for each in runs.listed(db, with_bisect_steps=True) if each.id == failing.run)
    # As it is stored, the path may have been masked.
    run = run.with_options(path=search.target.path)
    return SUBJECTS[run.traits.subject](db, FailureFacts(run, result), run, lambda _: search.request)


def _blame(search: Search, pipeline: _Pipeline, change: Change) -> Finding:
    (*earlier, point), ends = change
    exposes = f"{ends.verb} the case ({ends.change})" if search.gauge.measure else "exposes the failure"
    if earlier:
        names = listing([pipeline.pass_at(n) for n in change.among], 12)
        return Finding(None, f"One of {names} {exposes}. The modules between them cannot be tested.")
    sentence = f"{pipeline.pass_at(point)} {exposes} in {pipeline.kernel_at(point)}" + (
        "."
        if search.gauge.measure
        else f": the case passes with the module before that pass, and fails ({ends.new.state}) with the module after"
        " it. The pass need not contain the bug, since its output may be valid IR that a later compiler gets wrong."
    )
    return Finding(pipeline.pass_at(point), sentence, diff=pipeline.diff_at(point))


def _search(search: Search, pipeline: _Pipeline, failing: Step) -> Finding:
    if not (last := len(pipeline.points) - 1):
        return Finding(None, "No LLVM pass changes its kernels, so no pass is to blame.")
    if (new := pipeline.step(last, is_end=True)).state != failing.state or search.differ(failing, new):
        fate = ": ".join(filter(None, [search.gauge.describe(new), new.note]))
        raise EndsAlike(
            f"Compiled again by the Triton here, with every pass, the case does not"
            f" {'do' if search.gauge.measure else 'fail'} as it did ({fate})."
            " Use the Triton and the toggles that made the kernel."
        )
    raw = (n for n in range(min(last, _MOST_RAW)) if pipeline.step(n, is_end=True).state in (PASS, new.state))
    if (low := next(raw, None)) is None:
        raise EndsAlike("None of the first modules passes or fails as the case does, so there is no good end.")
    if not search.differ(old := pipeline.step(low), new):
        when = f"{old.name}, the first module that can be tested" if low else "with no LLVM pass run"
        does = f"{'does the same' if search.gauge.measure else 'fails'} ({search.gauge.describe(old)})"
        return Finding(None, f"It already {does} {when}, so no {'later ' * bool(low)}pass is to blame.")
    whole = search.differing(old, new)
    found = changes(whole, low, last, pipeline.step)
    return conclusion(whole, [(change.ends, _blame(search, pipeline, change)) for change in found])


def _among_llvm(search: Search, subject: Subject, failing: Step, triton: Triton, folder: Path) -> Finding:
    if not (kernels := subject.unoptimized(folder, triton)):
        raise EndsAlike("No Triton kernel reached LLVM in the process of the case, so no pass can be tried.")
    return _search(search, _Pipeline(search, subject, kernels, triton, failing), failing)


@dataclass(frozen=True)
class Passes:
    """The LLVM and MLIR passes of a stock Triton, over the kernels of a test, a launch or a recompile."""

    question: ClassVar[Question] = "pass"

    def find(self, search: Search) -> Finding:
        target = search.target
        if target.traits.starts_programs or search.request.scheduler:
            raise InputError("--passes needs a case whose kernels Triton compiles on this machine.")
        with (
            closing(Scratch()) as scratch,
            closing(Triton(target, scratch)) as triton,
            ExitStack() as resources,
        ):
            (folder := scratch.root / "kernels").mkdir()
            # A search that is resumed needs its kernels again.
            search.state["steps"].pop(AS_IT_IS, None)
            failing = search.measure(AS_IT_IS, SUBJECTS[target.traits.subject].watched(target, folder), is_end=True)
            if not search.gauge.shows(failing):
                why = f"cannot be tested ({failing.note})" if failing.state == UNTESTABLE else "does not fail"
                raise EndsAlike(f"The case {why}, so no pass is to blame.")
            subject = _subject(resources.enter_context(open_for_reading(search.db_path)), search, failing)
            search.probe.one_stack, stopped = True, None
            try:
                llvm = _among_llvm(search, subject, failing, triton, folder)
            except (EndsAlike, InputError) as error:
                # The case may go wrong in an MLIR pass, and then never reaches LLVM.
                llvm, stopped = Finding(None, str(error)), error
            # Some LLVM pass changes every number, so for a number that answer is not enough.
            if llvm.culprit is not None and not search.gauge.measure:
                return llvm
            search.probe.one_stack = False
            mlir = leave_out_each(search, failing, triton, scratch.root / "mlir")
            if mlir.culprit is not None:
                also = [*filter(None, [llvm.culprit]), *llvm.also]
                return replace(mlir, sentence=f"{mlir.sentence} Among LLVM's: {llvm.sentence}", also=also)
            if stopped:
                raise (InputError if isinstance(stopped, InputError) else EndsAlike)(
                    f"{stopped} {mlir.sentence}"
                ) from stopped
            return replace(llvm, sentence=f"{llvm.sentence} {mlir.sentence}")
