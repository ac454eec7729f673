"""A kernel as a subject. It needs only its module and the vendor's compiler."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from optrack.backends.tools import written_whole
from optrack.backends.vendors import COMPILERS
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.origins import earlier_stages
from optrack.diagnose.subjects.base import Subject, Swap, Unoptimized, write_script
from optrack.kernels.hashing import stage_hash
from optrack.kernels.triton_input import TRITON_STAGES
from optrack.model.errors import InputError, NoVerdict
from optrack.model.failures import cause_of
from optrack.model.kernels import NO_BINARY, Kernel
from optrack.model.repro import with_environment
from optrack.model.results import Attempt
from optrack.model.text import printable
from optrack.present.bug_report import Reproducer, other_stack
from optrack.runner.llvm import Triton, Untranslatable
from optrack.runner.recompile.stock import sources_of
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment
from optrack.runner.toolchain import calls_of, choose_toolchain, file_name
from optrack.store import interned

SCRIPT = "repro.sh"


def write_kernel(folder: Path, kernel: Kernel, module: bytes, env: Mapping[str, str | None]) -> str:
    """Writes the module, and a script that builds it as `kernel` was built. Returns the script's commands."""
    with written_whole(folder / file_name(kernel)) as draft:
        draft.write_bytes(module)
    program = COMPILERS[kernel.stage].program
    commands = [with_environment(dict(env), [program, *arguments]) for arguments in calls_of(kernel)]
    # A first line that is known to fail must not keep its retry from running.
    write_script(folder / SCRIPT, commands if kernel.first_try == NO_BINARY else ["set -e", *commands])
    return "\n".join(commands)


class KernelSubject(Subject):
    kind = "kernel"

    @cached_property
    def _built(self) -> tuple[Kernel, bytes | None]:
        if not (found := self.kernels()):
            message = interned.detail(self.db, self.result).message
            raise InputError(f"{self.result.case} never reached the compiler. {message}")
        return found[0]

    def _launch_pairs(self) -> list[LaunchPair]:
        raise NoVerdict("A recompile launches nothing.")

    def unoptimized(self, folder: Path, triton: Triton) -> list[Unoptimized]:
        kernel = self._built[0]
        earlier = earlier_stages(self.db, self.run, self.result, kernel, "ttgir", "ttir")
        for each in earlier:
            (file := Path(tempfile.mkdtemp(dir=folder), f"kernel.{each.stage}")).write_bytes(each.text)
            found = Unoptimized(kernel.name, file, each.metadata_for(kernel))
            if each.metadata or len(earlier) == 1:
                return [found]
            # Of several with its name, it is the one that gives its module.
            with suppress(Untranslatable):
                modules, metadata = triton.modules(file, found.metadata)
                module = triton.translate(modules[-1].file.read_bytes(), metadata)
                if stage_hash(kernel.stage, module) == kernel.input_hash:
                    return [found]
        raise InputError(
            f"--passes needs the .ttgir or .ttir of {kernel.name}. Put it beside {file_name(kernel)}, or have the run"
            " that makes the kernel keep it, with --keep all."
        )

    def with_modules(self, swaps: Sequence[Swap], triton: Triton) -> Target:
        kernel, (swap,) = self._built[0], swaps
        (folder := Path(tempfile.mkdtemp(dir=swap.module.parent), "module")).mkdir()
        (file := folder / file_name(kernel)).write_bytes(triton.translate(swap.module.read_bytes(), swap.metadata))
        file.with_suffix(".json").write_text(json.dumps(swap.metadata), encoding="utf-8")
        return replace(self.request.target, path=str(folder), arch=kernel.build.arch, stage=None)

    def _does_the_same(self, now: Attempt) -> bool:
        """The same failure for the same reason, or for a kernel that builds, the same code."""
        result, message = self.result, interned.detail(self.db, self.result).message
        same_code = now.kernels[0].binary_hash == self._built[0].binary_hash
        same_cause = cause_of(now.kind, printable(now.message)) == cause_of(result.kind, message)
        return now.outcome == result.outcome and same_code and same_cause

    def _write_for_triton(self, folder: Path, stage: str) -> Reproducer:
        """For a kernel that Triton itself did not get through: its files as they lay in Triton's cache."""
        with ExitStack() as resources:
            found = (each for each in sources_of(self.request.target, resources).found if each.case == self.result.case)
            if (source := next(found, None)) is None or stage not in (given := source.read_input()).texts:
                raise InputError(f"The .{stage} file of {self.result.case} is no longer at hand.")
            files = {stage: given.texts[stage], "json": json.dumps(given.metadata).encode()}
            files[source.kernel.stage] = source.read() or b""
        (folder / "kernel").mkdir()
        for suffix, content in files.items():
            (folder / "kernel" / file_name(source.kernel)).with_suffix(f".{suffix}").write_bytes(content)
        arch = self.run.options.arch or source.kernel.build.arch
        words = ["optrack", "run", "--recompile", "./kernel", "--from", stage, *(["--arch", arch] if arch else [])]
        sentence = f"Triton itself fails on the .{stage} file in kernel/, with the options in the .json file beside it."
        command = with_environment(dict(self.run.variant.env), words)
        return Reproducer(f"{sentence} That was NOT tried again.", None, None, [command])

    def write_reproducer(self, folder: Path) -> Reproducer:
        if (stage := self.run.options.stage) in TRITON_STAGES and not self.kernels():
            return self._write_for_triton(folder, str(stage))
        run, (kernel, module) = self.run, self._built
        if module is None:
            raise InputError(f"{run.title} kept only the hash of {self.result.case}. Recompile it with --keep all.")
        commands, request = [write_kernel(folder, kernel, module, run.variant.env)], self.request
        try:
            toolchain = choose_toolchain(request.target, [kernel.stage], environment(request.target))
            with closing(Scratch()) as scratch:
                now = toolchain.within(scratch).build(kernel, module, request.timeout, scratch.watch)
        except (InputError, OSError) as error:
            sentence = f"The command is the one that {run.title} used, but it was NOT tried again: {error}"
            return Reproducer(sentence, None, "compiler", commands)
        if reproduced := self._does_the_same(now):
            what = (
                "gave the same code" if now.outcome == "pass" else f"failed in the same way ({now.kind or now.outcome})"
            )
            sentence = f"The command was run again on {file_name(kernel)}, and {what}."
        else:
            sentence = (
                f"The command was run again, and does NOT reproduce what {run.title} found ({now.kind or now.outcome})."
            )
        return Reproducer(sentence + other_stack(run, toolchain.versions, "compiler"), reproduced, "compiler", commands)
