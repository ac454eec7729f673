"""For a recompile with --from: takes each kernel through the Triton under test before the vendor's compiler."""

import re
import time
from collections.abc import Callable
from dataclasses import replace

from optrack.backends.interface import field
from optrack.backends.vendors import backend_building
from optrack.kernels.hashing import STAGES, stage_hash
from optrack.kernels.triton_input import TRITON_STAGES, TritonInput
from optrack.model.errors import InputError
from optrack.model.kernels import NOT_READ, Kernel
from optrack.model.results import Artifact, Attempt, Kind
from optrack.model.stack import Stack
from optrack.model.variant import Variant
from optrack.runner.detect.builds import identify, unread_toggles
from optrack.runner.llvm import Triton
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target
from optrack.runner.toolchain import Toolchain


class Rebuilder:
    def __init__(self, target: Target, tool: Toolchain, scratch: Scratch) -> None:
        self.stage, self._tool, self._scratch, self._arch = str(target.stage), tool, scratch, target.arch
        backend = backend_building(tool.stage)
        # Triton writes the version of PTX that its assembler reads, and has one variable for each of its assemblers.
        variable = backend.compiler_variable
        names = [variable, variable.replace("_PATH", "_BLACKWELL_PATH")] if variable else []
        self._target = target.under(Variant(dict.fromkeys(names, tool.path)))
        self._by_slot: dict[int, Triton] = {}

    def _triton(self, slot: int) -> Triton:
        if slot not in self._by_slot:
            self._by_slot[slot] = Triton(self._target, self._scratch)
        return self._by_slot[slot]

    def detect(self, variant: Variant) -> tuple[Stack, list[str]]:
        """The stack's fields for this Triton, and a warning for each toggle that it does not read."""
        found = self._triton(0).describe()
        if self._tool.stage not in found["makes"]:
            raise InputError(
                f"The Triton in {found['folder']} cannot make .{self._tool.stage} files. Name a Python that has the"
                " vendor's Triton with --python, or a stack with --on."
            )
        own = Variant({name: value for name, value in variant.env.items() if name.startswith("TRITON_")})
        # A kernel's metadata has the release alone, and a recompile without --from goes by that.
        return {**identify("triton", found), "triton": found["release"]}, unread_toggles(own, None, found)

    def _metadata(self, kernel: Kernel, given: TritonInput) -> dict[str, object]:
        """--arch can aim NVIDIA's Triton elsewhere. Intel's goes by the features of the GPU that it was run on."""
        if not field(given.metadata, dict, "target"):
            return {"stage": kernel.stage, "arch": kernel.build.arch}
        if number := re.match(r"sm_(\d+)", self._arch or ""):
            target = {**given.metadata["target"], "arch": int(number[1])}
            return {**given.metadata, "target": target, "arch": f"sm{number[1]}"}
        return dict(given.metadata)

    def attempt(
        self, slot: int, kernel: Kernel, given: TritonInput, timeout: float, build: Callable[[Kernel, bytes], Attempt]
    ) -> Attempt:
        """`build` calls the vendor's compiler."""
        started, compiler, text = time.monotonic(), self._tool.compiler, given.texts[self.stage]
        made = self._triton(slot).rebuild(self.stage, text, self._metadata(kernel, given), timeout)
        earlier = TRITON_STAGES[: TRITON_STAGES.index(self.stage) + 1]
        texts = {stage: text for stage, text in given.texts.items() if stage in earlier} | dict(made.files)
        stages = [stage for stage in STAGES if stage in texts and stage not in ("source", kernel.stage)]
        artifacts = [Artifact(kernel.name, stage, stage_hash(stage, texts[stage]), texts[stage]) for stage in stages]
        if made.outcome == "pass":
            module = texts.pop(kernel.stage)
            # Those that --options added, to this run or to the one whose kernels these are.
            added = kernel.build.flags.removeprefix(compiler.build_of(given.metadata, b"").flags).split()
            own = compiler.build_of(made.metadata, module)
            flags = " ".join([*own.flags.split(), *added])
            built = own._replace(flags=flags, arch=kernel.build.arch)
            kernel = Kernel(kernel.name, kernel.stage, stage_hash(kernel.stage, module), built)
            attempt = build(kernel, module)
            artifacts += [*(attempt.artifacts or ()), *TritonInput(made.metadata, texts).artifacts(kernel, artifacts)]
        else:
            what = f"{NOT_READ}this .{self.stage} file" if made.outcome == "skip" else "Triton cannot compile it"
            kind: Kind | None = "compile_error" if made.outcome == "fail" else None
            attempt = Attempt(kernel.case, made.outcome, kind, f"{what}: {made.message}", made.log)
        return replace(attempt, artifacts=tuple(artifacts), seconds=time.monotonic() - started)

    def close(self) -> None:
        for triton in list(self._by_slot.values()):
            triton.close()
