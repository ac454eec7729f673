"""Shrinks the LLVM IR of a kernel that fails or spills. Each candidate goes through Triton and the real compiler."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.tools import written_whole
from optrack.backends.vendors import COMPILERS
from optrack.diagnose.origins import Earlier
from optrack.diagnose.reduction.llvm_reduce import choose_reducer, portable, run_reducer
from optrack.diagnose.subjects.kernel import SCRIPT, write_kernel
from optrack.kernels.hashing import stage_hash
from optrack.model.errors import InputError, NoVerdict
from optrack.model.failures import cause_of
from optrack.model.kernels import Kernel, Stats
from optrack.model.progress import Progress
from optrack.model.reduction import Clock, OutOfTime, Reduction, Stop
from optrack.model.results import Attempt
from optrack.model.stack import compiler_version
from optrack.model.text import plural
from optrack.runner.llvm import Triton, Untranslatable
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, variant_of
from optrack.runner.toolchain import choose_toolchain, file_name

_INSTRUCTION = re.compile(r"(?m)^  [%a-z]")
_SECONDS_BETWEEN_NOTES = 2


class BuildSide:
    """The good or the bad side of a reduction: a toolchain, and the architecture that it builds for."""

    def __init__(self, target: Target, stage: str, timeout: float, scratch: Scratch) -> None:
        env, self._scratch, self._arch, self.timeout = environment(target), scratch, target.arch, timeout
        self.tool, self.variant = choose_toolchain(target, [stage], env).within(scratch), variant_of(target, env)

    def title(self, kernel: Kernel) -> str:
        toggles = f" under {self.variant.describe()}" if self.variant.env else ""
        compiler = compiler_version(self.tool.versions) or self.tool.path
        return f"{compiler} for {self._arch or kernel.build.arch}{toggles}"

    def build(self, kernel: Kernel, module: bytes, clock: Clock | None = None) -> Attempt:
        if not (arch := self._arch or kernel.build.arch):
            raise InputError(
                f"The architecture of {kernel.name} is not recorded. Give it with --arch, as in --arch pvc."
            )
        kernel = kernel._replace(build=kernel.build._replace(arch=arch))
        seconds = clock.allow(self.timeout) if clock else self.timeout
        built = self.tool.build(kernel, module, seconds, self._scratch.watch)
        if built.outcome == "timeout" and seconds < self.timeout:
            raise OutOfTime
        return built


def error_of(stage: str, outcome: str, message: str) -> tuple[str, str]:
    """What stays the same of a failure as its module shrinks."""
    return outcome, cause_of("compile_error", re.sub(COMPILERS[stage].places_in_errors, "", message))


def spill_of(kernel: Kernel) -> Stats | None:
    """The statistics of the build that spills, if one does. Triton's retry with more registers may have hidden it."""
    return next((stats for stats in (kernel.first_try, kernel.stats) if stats and stats.spills), None)


def _what_it_shows(built: Attempt) -> str:
    if built.outcome != "pass" or not (stats := spill_of(built.kernels[0])):
        return built.message
    amount = f" {stats.spill_bytes:,} bytes" if stats.spill_bytes else ""
    return f"It spills{amount}" + (f" with {stats.registers} registers." if stats.registers else ".")


class _Candidate(NamedTuple):
    ir: str
    module: bytes
    built: Attempt

    @property
    def size(self) -> tuple[int, int]:
        return len(_INSTRUCTION.findall(self.ir)), len(self.ir)


@dataclass
class IrSearch:
    kernel: Kernel
    #: How the module that the run built fails today. If it builds, its spill is what is kept.
    failure: Attempt
    bad: BuildSide
    good: BuildSide | None
    triton: Triton
    folder: Path
    clock: Clock
    progress: Progress
    #: The good side has no spill where the bad side has one, and must stay so.
    spills_only_here: bool = False
    _verdicts: dict[int, bool] = field(default_factory=dict)
    _builds: dict[int, Attempt | None] = field(default_factory=dict)
    _best: _Candidate = field(init=False)
    _metadata: Mapping[str, Any] = field(init=False)
    _last_note: float = 0.0
    _noted: int = 0

    def _is_alike(self, built: Attempt) -> bool:
        if self.failure.outcome == "pass":
            return built.outcome == "pass" and spill_of(built.kernels[0]) is not None
        now, wanted = (error_of(self.kernel.stage, each.outcome, each.message) for each in (built, self.failure))
        return now == wanted

    def _is_good(self, side: BuildSide, module: bytes, clock: Clock | None) -> bool:
        built = side.build(self.kernel, module, clock)
        return built.outcome == "pass" and not (self.spills_only_here and spill_of(built.kernels[0]))

    def _fails_alike(self, module: bytes, clock: Clock | None) -> Attempt | None:
        # Many changes of the IR do not reach the module.
        if (key := hash(module)) not in self._builds:
            built = None if COMPILERS[self.kernel.stage].flaw(module) else self.bad.build(self.kernel, module, clock)
            if not (built and self._is_alike(built)) or (self.good and not self._is_good(self.good, module, clock)):
                built = None
            self._builds[key] = built
        return self._builds[key]

    def _write(self, best: _Candidate) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_kernel(self.folder, best.built.kernels[0], best.module, self.bad.variant.env)
        texts = {f"{Path(file_name(self.kernel)).stem}.llir": best.ir, "error.txt": f"{_what_it_shows(best.built)}\n"}
        for name, text in texts.items():
            with written_whole(self.folder / name) as draft:
                draft.write_text(text, encoding="utf-8")

    def _start(self, irs: Sequence[Earlier]) -> _Candidate:
        """Autotuning leaves several modules of one name. The one that gives this very kernel is best."""
        why, alike = "", []
        for each in irs:
            ir = portable(each.text.decode(errors="replace"))
            try:
                module = self.triton.translate(ir.encode(), each.metadata)
            except Untranslatable as error:
                why = str(error)
                continue
            if built := self._fails_alike(module, None):
                alike.append((each.metadata, _Candidate(ir, module, built)))
                if stage_hash(self.kernel.stage, module) == self.kernel.input_hash:
                    break
        if not alike:
            why = why or f"The {self.kernel.stage} that Triton makes of it does not go wrong in the same way."
            raise NoVerdict(
                f"The LLVM IR of {self.kernel.name} cannot be reduced. {why}"
                " Name the Python that made the kernel with --python."
            )
        self._metadata, first = alike[-1]
        return first

    def _is_wanted(self, ir: str) -> bool:
        seconds = self.clock.allow(float("inf"))
        if (key := hash(ir)) not in self._verdicts:
            try:
                module = self.triton.translate(ir.encode(), self._metadata, seconds)
                built = self._fails_alike(module, self.clock)
            except Untranslatable:
                # One that the budget cut short gives no verdict.
                self.clock.allow(0)
                built = None
            self._verdicts[key] = built is not None
            if built and (candidate := _Candidate(ir, module, built)).size < self._best.size:
                self._best = candidate
                self._write(candidate)
        if time.monotonic() - self._last_note > _SECONDS_BETWEEN_NOTES and self._best.size[0] != self._noted:
            self._last_note, self._noted = time.monotonic(), self._best.size[0]
            self.progress.note(
                f"{plural(self._noted, 'instruction')} after {plural(len(self._verdicts), 'try', 'tries')}"
            )
        return self._verdicts[key]

    def run(self, irs: Sequence[Earlier], llvm_reduce: str | None, env: Mapping[str, str]) -> Reduction:
        """`irs` are those that the kernel may have been made from, and `env` is for llvm-reduce."""
        stopped: Stop | None = None
        self._best = first = self._start(irs)
        self._noted, reducer = first.size[0], choose_reducer(first.ir, llvm_reduce, env)
        self._write(first)
        try:
            self.progress.note(
                f"Reducing {self.kernel.name} from {plural(self._noted, 'instruction')},"
                f" with the llvm-reduce of LLVM {reducer.version}."
            )
            if trouble := run_reducer(reducer, first.ir, env, self._is_wanted):
                stopped = "llvm-reduce failed"
                self.progress.warn(
                    f"llvm-reduce stopped early; one nearer to Triton's own LLVM may get further. {trouble}"
                )
        except OutOfTime:
            stopped = "budget"
        except KeyboardInterrupt:
            stopped = "interrupted"
        # It may have been stopped between two files.
        self._write(best := self._best)
        return Reduction(
            self.folder,
            self.kernel.name,
            "instruction",
            first.size[0],
            best.size[0],
            _what_it_shows(best.built),
            SCRIPT,
            self.good.title(self.kernel) if self.good else None,
            len(self._verdicts),
            stopped,
            llvm=reducer.version,
        )
