"""The reproducer of a failure on the simulated XPU, for a reader who may have a GPU and no optrack."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from optrack.diagnose.subjects.base import Subject
from optrack.diagnose.subjects.kernel import write_kernel
from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM
from optrack.model.text import first_line, printable
from optrack.present.bug_report import Reproducer, other_stack
from optrack.runner.scratch import Scratch
from optrack.runner.simulation import igc_of
from optrack.runner.target import environment
from optrack.runner.toolchain import file_name
from optrack.store import interned

_SIMULATED = "The device was simulated: Triton's SPIR-V ran on the CPU, and IGC's machine code never ran."
_WITH_NO_GPU = f"With no GPU, run it as `optrack run --script repro.py --device {XPU_SIM}`."


def _unbuilt_kernel(subject: Subject, folder: Path) -> Reproducer | None:
    """IGC is no part of the test's own process here, so it is the compiler's command that shows its failure."""
    run, message = subject.run, interned.detail(subject.db, subject.result).message
    unbuilt = (each for each in subject.kernels() if each[0].binary_hash is None and each[0].name in message)
    kernel, module = next(unbuilt, (None, None))
    if subject.result.kind != "compile_error" or not (kernel and module):
        return None
    commands = [write_kernel(folder, kernel, module, run.variant.env)]
    try:
        request = subject.request
        igc = igc_of(request.target, environment(request.target))
        with closing(Scratch()) as scratch:
            now = igc.within(scratch).build(kernel, module, request.timeout, scratch.watch)
    except (InputError, OSError) as error:
        return Reproducer(f"The command builds the kernel, but it was NOT tried: {error}", None, "compiler", commands)
    same = now.outcome != "pass" and first_line(printable(now.message)) == first_line(message)
    fate = "failed in the same way" if same else f"does NOT reproduce the failure ({now.kind or now.outcome})"
    sentence = f"The command was run again on {file_name(kernel)}, and {fate}."
    return Reproducer(sentence + other_stack(run, igc.versions, "compiler"), same, "compiler", commands)


def write_simulated(subject: Subject, folder: Path) -> Reproducer:
    made = _unbuilt_kernel(subject, folder) or subject.write_reproducer(folder)
    sentences = [made.sentence, *[_WITH_NO_GPU] * (folder / "repro.py").exists(), _SIMULATED]
    return replace(made, sentence=" ".join(sentences))
