"""The supervisor's part in the simulated XPU: IGC builds each kernel, and what cannot be simulated is a skip."""

import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from optrack.backends.intel_sim import DEFAULT_ARCH
from optrack.model.errors import InputError
from optrack.model.kernels import Build, Kernel
from optrack.model.launches import NOT_SIMULATED
from optrack.model.results import BAD, Attempt
from optrack.model.text import first_line
from optrack.runner.process import Answer
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target
from optrack.runner.toolchain import Toolchain, choose_toolchain

#: As worker/sim/notes.py reads it.
_NOTES = "OPTRACK_SIMULATION_NOTES"
_STAGE, _TRIAL_SECONDS = "spv", 60
#: Eager runs the CPU's kernels. The first words here can come only from the simulation, and count wherever they stand.
#: The others count only as the error itself. In a wider dtype, what the CPU lacks is mostly an error on a GPU too.
_EAGER_LACKS = re.compile(
    r"the simulated XPU lacks [\w ]+|An unexpected device type was provided xpu|DispatchStub: missing kernel for xpu"
    r"|\ANotImplementedError: Could not run '\S+' with arguments from the '\w+' backend"
    r"|\A(?:NotImplemented|Runtime)Error: \S+ not implemented for '(?:Half|BFloat16|ComplexHalf|Float8\w+)'"
)
_UNKNOWN_DEVICE = re.compile(r"Cannot get HW Info|Could not determine device target")


def igc_of(target: Target, env: Mapping[str, str]) -> Toolchain:
    return choose_toolchain(target, [_STAGE], env)


class Simulation:
    def __init__(self, target: Target, env: Mapping[str, str], scratch: Scratch) -> None:
        self._igc, self._scratch = igc_of(target, env).within(scratch), scratch
        self._arch = target.arch or DEFAULT_ARCH
        # ocloc looks at the device first, so no real module is needed.
        tried = self._build(Kernel("trial", _STAGE, 0, Build(arch=self._arch)), b"\0", "", _TRIAL_SECONDS)
        if _UNKNOWN_DEVICE.search(tried.log):
            raise InputError(f"{self._igc.path} does not know {self._arch}. Choose another --arch, or a newer IGC.")
        # The cases of one op share most of their kernels, and an entry holds a whole binary.
        self._built = lru_cache(maxsize=256)(self._build)

    def new_notes(self) -> dict[str, str]:
        """The variable that gives a worker, and the processes that it starts, a folder to leave notes in."""
        return {_NOTES: tempfile.mkdtemp(prefix="notes-", dir=self._scratch.root)}

    def read_notes(self, worker_env: Mapping[str, str], answer: Answer) -> None:
        """Adds to a case's answer the kernels of all its processes, and makes a skip of what was not simulated."""
        lacks, went_wrong = [], answer.end != "reply" or answer.fields["outcome"] in (*BAD, "xfail")
        for file in sorted(Path(worker_env[_NOTES]).glob("*.*")):
            if file.suffix == ".kernel":
                answer.artifacts += json.loads(file.read_bytes())
                answer.fields["kernels_recorded"] = True
            elif file.suffix == ".lack":
                lacks.append(file.read_text(encoding="utf-8"))
            elif file.suffix == ".building" and went_wrong:
                ending = "was too slow" if answer.end == "timeout" else "crashed"
                lacks.append(f"the OpenCL runtime {ending} as it built {file.read_text(encoding='utf-8')}")
            file.unlink()
        if went_wrong and (said := _EAGER_LACKS.search(answer.fields.get("message", ""))):
            lacks.append(f"eager runs on the CPU here, which lacks something ({first_line(said[0], 300)})")
        if lacks:
            answer.end = "reply"
            answer.fields.update(outcome="skip", message=f"{NOT_SIMULATED}{lacks[0]}.", poisoned=None)

    def _build(self, kernel: Kernel, module: bytes, cache: str, timeout: float) -> Attempt:
        """Another `cache` builds it again, so that a failure can be confirmed."""
        try:
            return self._igc.build(kernel, module, timeout, self._scratch.watch)
        except OSError as error:
            raise InputError(f"Cannot start {self._igc.path}: {error}") from error

    def with_igc(self, attempt: Attempt, cache: str, timeout: float) -> Attempt:
        """With each kernel's binary and statistics. One that is not built fails the case, as it would on a GPU."""
        modules = {each.hash: each.content for each in attempt.artifacts or () if each.stage == _STAGE}
        own = [kernel for kernel in attempt.kernels if kernel.stage == _STAGE]
        aimed = dict.fromkeys(kernel._replace(build=kernel.build._replace(arch=self._arch)) for kernel in own)
        if not (builds := [self._built(kernel, modules[kernel.input_hash], cache, timeout) for kernel in aimed]):
            return attempt
        binaries = (each for built in builds for each in built.artifacts or () if each.stage == "binary")
        attempt = replace(
            attempt,
            artifacts=tuple(dict.fromkeys([*(attempt.artifacts or ()), *binaries])),
            kernels=(*(built.kernels[0] for built in builds), *(each for each in attempt.kernels if each not in own)),
        )
        if (failed := next((built for built in builds if built.outcome != "pass"), None)) is None:
            return attempt
        return replace(
            attempt,
            outcome="fail",
            kind="compile_error",
            message=f"{failed.message}\nIGC did not build {failed.kernels[0].name} for {self._arch}.",
            log="\n\n".join(filter(None, [attempt.log, failed.log])),
            # What the SPIR-V computed is not what went wrong.
            mismatch=None,
            elements=None,
            error_ratio=None,
            output_hash=None,
        )
