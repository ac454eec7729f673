"""Decides how a case that fails or spills can be made small, and which good side the result is held to."""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.backends.vendors import COMPILERS, backend_building
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.origins import Earlier, earlier_stages
from optrack.diagnose.reduction.grid import GridSearch, LaunchSide
from optrack.diagnose.reduction.ir import BuildSide, IrSearch, error_of, spill_of
from optrack.diagnose.replayer import Replayer
from optrack.diagnose.subjects.base import Subject
from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.kernels import Kernel, Stats
from optrack.model.progress import Progress
from optrack.model.reduction import DEFAULT_BUDGET, Clock, Reduction, reduction_sentence, spill_sentence
from optrack.model.results import WRONG_VALUES
from optrack.model.runs import Run
from optrack.model.text import first_line
from optrack.runner.detect.devices import check_device
from optrack.runner.folders import require_empty
from optrack.runner.host import LocalHost
from optrack.runner.llvm import Triton
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment
from optrack.store import interned


@dataclass(frozen=True)
class Asked:
    """The flags of `optrack reduce`."""

    budget: float = DEFAULT_BUDGET
    tool: str | None = None
    arch: str | None = None
    python: str | None = None
    llir: str | None = None
    llvm_reduce: str | None = None
    good_tool: str | None = None
    good_device: str | None = None


def _most_spilled_first(kernel: Kernel) -> tuple[int, int]:
    stats = spill_of(kernel) or Stats()
    return -(stats.spill_bytes or 0), -(stats.spill_estimate or 0)


class _Reducing:
    def __init__(self, subject: Subject, folder: Path, asked: Asked, progress: Progress) -> None:
        changes = {name: value for name in ("tool", "arch", "python") if (value := getattr(asked, name))}
        self._subject, self._asked = subject.aimed(**changes) if changes else subject, asked
        self._folder, self._progress, self._clock = folder, progress, Clock(asked.budget)
        self.resources = ExitStack()

    def _build_side(self, run: Run, target: Target, stage: str, scratch: Scratch) -> BuildSide:
        backend = backend_building(stage)
        if run.traits.subject != "kernel" and backend.compiler_variable and not (target.tool or target.stack.tool):
            # The one that Triton called is seldom on PATH.
            with suppress(OptrackError), closing(LocalHost(target, 1)) as host:
                target = replace(target, tool=backend.compiler_in_use(host.found.probe, host.found.device.index))
        return BuildSide(target, stage, run.options.timeout, scratch)

    def _good_build_side(self, bad: Target, kernel: Kernel, module: bytes, scratch: Scratch) -> BuildSide | None:
        run, good, named = self._subject.run, self._subject.facts.good, self._asked.good_tool
        try:
            if named:
                side = self._build_side(run, replace(bad, tool=named), kernel.stage, scratch)
            elif good:
                target = self._subject.request_of(good).target
                side = self._build_side(good, replace(target, arch=target.arch or bad.arch), kernel.stage, scratch)
            else:
                return None
            if (built := side.build(kernel, module)).outcome != "pass":
                raise InputError(
                    f"{side.title(kernel)} does not build {kernel.name} either: {first_line(built.message)}"
                )
        except InputError as error:
            if named or not good:
                raise
            self._progress.warn(f"The compiler of {good.title} is left out; --good-tool names another. {error}")
            return None
        return side

    def _irs(self, kernel: Kernel, module: bytes) -> list[Earlier]:
        subject, named = self._subject, self._asked.llir
        try:
            given = [Earlier("llir", Path(named).read_bytes(), {})] if named else []
        except OSError as error:
            raise InputError(f"Cannot read --llir {named}: {error.strerror}.") from error
        if not (found := given or earlier_stages(subject.db, subject.run, subject.result, kernel, "llir")):
            raise InputError(
                f"llvm-reduce needs the LLVM IR that {kernel.name}.{kernel.stage} was made from, and there is none."
                f" Triton leaves it in its cache as {kernel.name}.llir: put that beside the module, or name it with"
                " --llir. A run keeps it with --keep all."
            )
        # The architecture that it was made for need not be the one that it is built for.
        as_made = kernel._replace(build=COMPILERS[kernel.stage].build_of({}, module))
        return [each._replace(metadata=each.metadata_for(as_made)) for each in found]

    def kernel(self) -> Reduction:
        db, run, result = self._subject.db, self._subject.run, self._subject.result
        if self._asked.good_device:
            raise InputError(f"--good-device is for wrong values, and {result.case} has none. Use --good-tool.")
        if not (found := self._subject.kernels()):
            raise NoVerdict(f"No SPIR-V or PTX of {result.case} reached a compiler, so there is no kernel to reduce.")
        if not (kept := [(kernel, module) for kernel, module in found if module]):
            raise InputError(
                f"{run.title} kept only the hashes of the kernels of {result.case}. Run it with --keep all."
            )
        if not result.bad:
            kept = sorted((each for each in kept if spill_of(each[0])), key=lambda each: _most_spilled_first(each[0]))
        target = self._subject.request.target
        scratch = self.resources.enter_context(closing(Scratch()))
        bad = self._build_side(run, target, kept[0][0].stage, scratch)
        for kernel, module in kept:
            failure = bad.build(kernel, module)
            if failure.outcome != "pass" or (not result.bad and spill_of(failure.kernels[0])):
                break
        else:
            spill, what = ("", "error") if result.bad else (" and no spill", "spill")
            raise NoVerdict(
                f"Every kernel of {result.case} builds with {bad.title(kernel)}{spill}, so there is no {what} to keep."
            )
        recorded = error_of(kernel.stage, result.outcome, interned.detail(db, result).message)
        if run.traits.subject == "kernel" and recorded != error_of(kernel.stage, failure.outcome, failure.message):
            self._progress.warn(f"It now fails in another way than in {run.title}: {first_line(failure.message)}")
        irs, good = self._irs(kernel, module), self._good_build_side(target, kernel, module, scratch)
        triton = self.resources.enter_context(closing(Triton(target, scratch)))
        spills = failure.outcome == "pass"
        only_here = bool(spills and good and not spill_of(good.build(kernel, module).kernels[0]))
        search = IrSearch(kernel, failure, bad, good, triton, self._folder, self._clock, self._progress, only_here)
        made = search.run(irs, self._asked.llvm_reduce, environment(target))
        return replace(made, sentence=spill_sentence(made, only_here)) if spills else made

    def _good_targets(self, target: Target, pair: LaunchPair, bad: LaunchSide) -> Generator[Target, None, None]:
        """`target` replays the good run's kernel on the bad run's stack."""
        asked, good = self._asked, self._subject.facts.good
        if asked.good_device or asked.good_tool:
            yield replace(target, device=check_device(asked.good_device or target.device), tool=asked.good_tool)
            return
        if good and not good.traits.imported:
            with Replayer(self._subject.request_of(good)).request_for(pair.good) as theirs:
                yield theirs.target
        if not pair.same_module:
            yield target
        # The recording holds the old compiler's code, even when that compiler has been replaced.
        if "binary" in pair.good.launch.contents and bad.found.device.backend.is_gpu:
            yield replace(target, stage="binary", tool=None)

    def _good_launch_side(self, pair: LaunchPair, bad: LaunchSide) -> LaunchSide | None:
        request = self.resources.enter_context(self._subject.replayer.request_for(pair.good))
        # It stays open, since a side reads its launch from the folder that came with its target.
        targets = self.resources.enter_context(closing(self._good_targets(request.target, pair, bad)))
        for target in targets:
            try:
                side = self.resources.enter_context(closing(LaunchSide(request.aimed_at(target), not pair.same_module)))
                if (attempt := side.replay(side.whole)).outcome == "pass":
                    return side
                side.close()
                raise InputError(f"The launch does not pass on {side.title} either: {first_line(attempt.message)}")
            except InputError as error:
                if self._asked.good_device or self._asked.good_tool:
                    raise
                self._progress.note(f"One good side is left out. {error}")
        return None

    def launch(self) -> Reduction:
        subject = self._subject
        try:
            _ = subject.launch_pairs
        except NoVerdict as error:
            raise NoVerdict(
                f"Wrong values are reduced by a launch that --record saved in a good run. {error}"
            ) from error
        if (wrong := subject.wrong_launch()) is None or wrong.attempt.kind != "mismatch":
            raise NoVerdict(f"No recorded launch of {subject.result.case} gives wrong values when it is replayed here.")
        request = self.resources.enter_context(subject.replayer.request_for(wrong.pair.bad, wrong.pair.stage))
        bad = self.resources.enter_context(closing(LaunchSide(request, found=subject.replayer.found)))
        good = self._good_launch_side(wrong.pair, bad)
        return GridSearch(bad, good, subject.replayer, self._folder, self._clock, self._progress).run()


def reduce_case(subject: Subject, folder: Path, asked: Asked, progress: Progress) -> Reduction:
    """`NoVerdict` means that the case is not of a kind that can be reduced, or no longer fails."""
    require_empty(folder)
    if not (result := subject.result).bad and not any(module and spill_of(each) for each, module in subject.kernels()):
        raise InputError(
            f"{result.case} did not fail or spill in {subject.facts.run.title}, so there is nothing to reduce."
        )
    reducing = _Reducing(subject, folder, asked, progress)
    with reducing.resources:
        made = reducing.launch() if result.kind in WRONG_VALUES else reducing.kernel()
    files = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    return replace(made, files=files, sentence=made.sentence or reduction_sentence(made))
