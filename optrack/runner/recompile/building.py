"""Builds one kernel as Triton would, and gives the verdict on it."""

import re
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import stage_hash
from optrack.model.kernels import NO_BINARY, Build, Kernel, Stats
from optrack.model.repro import command_line
from optrack.model.results import Artifact, Attempt, Outcome

#: Runs the compiler with these arguments in this folder: its status, None after a timeout, and its output.
Call = Callable[[Sequence[str], Path], tuple[int | None, str]]

#: A shell script in front of the compiler reports these signals as 128 plus their number.
_FATAL = (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
_DIAGNOSTIC = re.compile(r"(?im)^.*(?:\berror\b|\bfatal\b|Assertion).*$")
_MOST_DIAGNOSTICS = 8


class Built(NamedTuple):
    """What came of one call of the compiler."""

    arguments: Sequence[str]
    outcome: Outcome
    message: str
    log: str
    binary: bytes | None = None
    stats: Stats | None = None


def file_name(kernel: Kernel) -> str:
    """Safe as an argument, whatever the kernel is called."""
    return re.sub(r"\W", "_", kernel.name, flags=re.ASCII)[:120] + f".{kernel.stage}"


def _failure(program: str, code: int | None, log: str) -> tuple[Outcome, str]:
    said = "\n".join(list(dict.fromkeys(map(str.strip, _DIAGNOSTIC.findall(log))))[:_MOST_DIAGNOSTICS]) or log[-500:]
    if code is None:
        return "timeout", f"{program} did not end within the timeout."
    if code < 0 or code - 128 in _FATAL:
        number = -code if code < 0 else code - 128
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        return "crash", f"{program} was killed by {name}. {said}".strip()
    if code == 0:
        return "fail", f"{program} exited with status 0, but wrote no code. {said}".strip()
    return "fail", f"{said}\n{program} exited with status {code}.".strip()


def build_once(kernel: Kernel, build: Build, folder: Path, call: Call) -> Built:
    """`folder` holds the module under its `file_name`."""
    compiler, file = COMPILERS[kernel.stage], file_name(kernel)
    arguments = compiler.arguments(file, build)
    code, log = call(arguments, folder)
    binary = None
    # Taken away, so that the next call cannot pass on this one's binary.
    for output in filter(Path.is_file, (folder / name for name in compiler.outputs(file))):
        binary = binary or output.read_bytes()
        output.unlink()
    if code == 0 and binary and (stats := compiler.statistics(kernel.name, binary, build, log)):
        return Built(arguments, "pass", "", log, binary, stats)
    return Built(arguments, *_failure(compiler.program, code, log), log)


def build_as_triton(kernel: Kernel, folder: Path, call: Call) -> list[Built]:
    """The first result, and then that of the retry with more registers, where Triton would make one."""
    first = build_once(kernel, kernel.build, folder, call)
    again = COMPILERS[kernel.stage].retry(kernel.build, first.stats or NO_BINARY, first.log)
    if again is None or first.outcome in ("crash", "timeout"):
        return [first]
    second = build_once(kernel, again, folder, call)
    # If neither builds, Triton reports the first error.
    return [first] if first.outcome == second.outcome == "fail" else [first, second]


def attempt_to_build(kernel: Kernel, module: bytes, folder: Path, call: Call) -> Attempt:
    started = time.monotonic()
    (folder / file_name(kernel)).write_bytes(module)
    *earlier, last = tries = build_as_triton(kernel, folder, call)
    artifacts = [Artifact(kernel.name, kernel.stage, kernel.input_hash, module)]
    if last.binary:
        artifacts.append(Artifact(kernel.name, "binary", stage_hash("binary", last.binary), last.binary))
    program = COMPILERS[kernel.stage].program
    log = "\n".join(f"$ {command_line([program, *each.arguments])}\n{each.log}" for each in tries)
    described = kernel._replace(
        binary_hash=artifacts[-1].hash if last.binary else None,
        stats=last.stats,
        first_try=(earlier[0].stats or NO_BINARY) if earlier else None,
    )
    return Attempt(
        kernel.case,
        last.outcome,
        kind="compile_error" if last.outcome == "fail" else None,
        message=last.message + ("\nThis was the retry with more registers." if earlier and last.message else ""),
        log="" if last.outcome == "pass" else log,
        seconds=time.monotonic() - started,
        suite=kernel.case.suite,
        artifacts=tuple(artifacts),
        kernels=(described,),
    )
