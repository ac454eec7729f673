"""Decides how a failing case can be made small, and which good side the result is held to."""

import json
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optrack.backends.vendors import COMPILERS, backend_building
from optrack.compare.evidence import Evidence
from optrack.compare.history import stored_case
from optrack.config.settings import Settings
from optrack.diagnose.crossing import pairs_of
from optrack.diagnose.launch_pairs import LaunchPair, replayed_source
from optrack.diagnose.reduction.clock import Clock
from optrack.diagnose.reduction.kernel import Builder, KernelSearch, error_of
from optrack.diagnose.reduction.launch import LaunchSearch, Side
from optrack.diagnose.reduction.sources import kernels_of, llvm_sources
from optrack.diagnose.replayer import Replayer
from optrack.model.cases import Case
from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.kernels import KERNEL_PREFIX, Kernel
from optrack.model.launches import LAUNCH_PREFIX, METADATA
from optrack.model.progress import Progress
from optrack.model.reduction import DEFAULT_BUDGET, Reduction
from optrack.model.results import WRONG_VALUES
from optrack.model.runs import Run
from optrack.model.text import first_line
from optrack.present.reduction import reduction_sentence
from optrack.runner.detect.devices import check_device
from optrack.runner.folders import require_empty
from optrack.runner.host import LocalHost
from optrack.runner.request import Request, request_of
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target
from optrack.store import interned, results
from optrack.store.database import Db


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


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


class _Reducing:
    def __init__(
        self, db: Db, evidence: Evidence, settings: Settings, folder: Path, asked: Asked, progress: Progress
    ) -> None:
        self._db, self._evidence, self._settings, self._asked = db, evidence, settings, asked
        self._folder, self._progress, self._clock = folder, progress, Clock(asked.budget)
        self.resources = ExitStack()

    def _as_asked(self, request: Request) -> Request:
        asked = self._asked
        return request.aimed_at(
            replace(request.target, **_given(tool=asked.tool, arch=asked.arch, python=asked.python))
        )

    def _kernels(self) -> Sequence[tuple[Kernel, bytes | None]]:
        run, result = self._evidence.run, self._evidence.result
        if (found := kernels_of(self._db, result)) or run.traits.subject != "launch":
            return found
        # The driver built it, so only its launch says how.
        source = replayed_source(self._db, str(run.options.path), result.case)
        launch, contents = source.launch, source.read()
        return [
            (Kernel(launch.kernel, stage, launch.contents[stage], build), contents[stage])
            for stage in contents.keys() & COMPILERS.keys()
            for build in [COMPILERS[stage].build_of(json.loads(contents[METADATA]), contents[stage])]
        ]

    def _builder(self, run: Run, target: Target, stage: str, scratch: Scratch) -> Builder:
        backend = backend_building(stage)
        if run.traits.subject != "kernel" and backend.compiler_variable and not (target.tool or target.stack.tool):
            # The one that Triton called is seldom on PATH.
            with suppress(OptrackError), closing(LocalHost(target, 1)) as host:
                target = replace(target, tool=backend.compiler_in_use(host.found.probe, host.found.device.index))
        return Builder(target, stage, run.options.timeout, scratch)

    def _good_builder(self, bad: Target, kernel: Kernel, module: bytes, scratch: Scratch) -> Builder | None:
        run, good, named = self._evidence.run, self._evidence.good, self._asked.good_tool
        try:
            if named:
                builder = self._builder(run, replace(bad, tool=named), kernel.stage, scratch)
            elif good:
                target = request_of(good, self._settings).target
                builder = self._builder(good, replace(target, arch=target.arch or bad.arch), kernel.stage, scratch)
            else:
                return None
            if (built := builder.build(kernel, module)).outcome != "pass":
                raise InputError(
                    f"{builder.title(kernel)} does not build {kernel.name} either: {first_line(built.message)}"
                )
        except InputError as error:
            if named or not good:
                raise
            self._progress.warn(f"The compiler of {good.title} is left out; --good-tool names another. {error}")
            return None
        return builder

    def _read_llir(self) -> bytes | None:
        try:
            return Path(self._asked.llir).read_bytes() if self._asked.llir else None
        except OSError as error:
            raise InputError(f"Cannot read --llir {self._asked.llir}: {error.strerror}.") from error

    def kernel(self) -> Reduction:
        db, run, result = self._db, self._evidence.run, self._evidence.result
        if self._asked.good_device:
            raise InputError(f"--good-device is for wrong values, and {result.case} has none. Use --good-tool.")
        if not (found := self._kernels()):
            raise NoVerdict(f"No SPIR-V or PTX of {result.case} reached a compiler, so there is no kernel to reduce.")
        if not (kept := [(kernel, module) for kernel, module in found if module]):
            raise InputError(
                f"{run.title} kept only the hashes of the kernels of {result.case}. Run it with --keep all."
            )
        target = self._as_asked(request_of(run, self._settings)).target
        scratch = self.resources.enter_context(closing(Scratch()))
        bad = self._builder(run, target, kept[0][0].stage, scratch)
        for kernel, module in kept:
            if (failure := bad.build(kernel, module)).outcome != "pass":
                break
        else:
            raise NoVerdict(
                f"Every kernel of {result.case} builds with {bad.title(kernel)}, so there is no error to keep."
            )
        recorded = error_of(kernel.stage, result.outcome, interned.detail(db, result).message)
        if run.traits.subject == "kernel" and recorded != error_of(kernel.stage, failure.outcome, failure.message):
            self._progress.warn(f"It now fails in another way than in {run.title}: {first_line(failure.message)}")
        if not (irs := llvm_sources(db, run, result, kernel, module, self._read_llir())):
            raise InputError(
                f"llvm-reduce needs the LLVM IR that {kernel.name}.{kernel.stage} was made from, and there is none."
                f" Triton leaves it in its cache as {kernel.name}.llir: put that beside the module, or name it with"
                " --llir. A run keeps it with --keep all."
            )
        good = self._good_builder(target, kernel, module, scratch)
        search = KernelSearch(kernel, failure, bad, good, self._folder, self._clock, self._progress)
        return search.run(irs, target, self._asked.llvm_reduce)

    def _good_targets(self, target: Target, pair: LaunchPair, bad: Side) -> Generator[Target, None, None]:
        """`target` replays the good run's kernel on the bad run's stack."""
        asked, good = self._asked, self._evidence.good
        if asked.good_device or asked.good_tool:
            yield replace(target, device=check_device(asked.good_device or target.device), tool=asked.good_tool)
            return
        if good and not good.traits.imported:
            with Replayer(request_of(good, self._settings)).request_for(pair.good) as theirs:
                yield theirs.target
        if not pair.same_module:
            yield target
        # The recording holds the old compiler's code, even when that compiler has been replaced.
        if "binary" in pair.good.launch.contents and bad.found.device.backend.is_gpu:
            yield replace(target, stage="binary", tool=None)

    def _good_side(self, replayer: Replayer, pair: LaunchPair, bad: Side) -> Side | None:
        request = self.resources.enter_context(replayer.request_for(pair.good))
        # It stays open, since a side reads its launch from the folder that came with its target.
        targets = self.resources.enter_context(closing(self._good_targets(request.target, pair, bad)))
        for target in targets:
            try:
                side = self.resources.enter_context(closing(Side(request.aimed_at(target), not pair.same_module)))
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
        try:
            pairs = pairs_of(self._db, self._evidence)
        except NoVerdict as error:
            raise NoVerdict(
                f"Wrong values are reduced by a launch that --record saved in a good run. {error}"
            ) from error
        replayer = Replayer(self._as_asked(request_of(self._evidence.run, self._settings)))
        if (wrong := replayer.first_wrong(pairs)) is None or wrong[1].kind != "mismatch":
            case = self._evidence.result.case
            raise NoVerdict(f"No recorded launch of {case} gives wrong values when it is replayed here.")
        pair = wrong[0]
        request = self.resources.enter_context(replayer.request_for(pair.bad, pair.stage))
        bad = self.resources.enter_context(closing(Side(request)))
        return LaunchSearch(bad, self._good_side(replayer, pair, bad), self._folder, self._clock, self._progress).run()


def case_named(db: Db, run: Run, name: str) -> Case:
    """A kernel's bare name stands for its one failing case in this run, whatever other runs hold."""
    prefixes = (f"{KERNEL_PREFIX}{name}@", f"{LAUNCH_PREFIX}{name}@")
    fitting = [each.case for each in results.of_run(db, run.id) if each.bad and each.case.startswith(prefixes)]
    return fitting[0] if len(fitting) == 1 else stored_case(db, name)


def reduce_case(
    db: Db, evidence: Evidence, settings: Settings, folder: Path, asked: Asked, progress: Progress
) -> Reduction:
    """`NoVerdict` means that the case is not of a kind that can be reduced, or no longer fails."""
    require_empty(folder)
    if not (result := evidence.result).bad:
        raise InputError(f"{result.case} did not fail in {evidence.run.title}, so there is nothing to reduce.")
    reducing = _Reducing(db, evidence, settings, folder, asked, progress)
    with reducing.resources:
        made = reducing.launch() if result.kind in WRONG_VALUES else reducing.kernel()
    files = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    return replace(made, files=files, sentence=reduction_sentence(made))
