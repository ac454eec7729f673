"""The one caller of a vendor's compiler: it chooses the program, and builds a kernel as Triton would."""

import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from optrack.backends.interface import Compiler
from optrack.backends.tools import content_hash
from optrack.backends.vendors import COMPILERS, backend_building
from optrack.kernels.hashing import stage_hash
from optrack.model.errors import InputError
from optrack.model.kernels import NO_BINARY, Build, Kernel, Stats
from optrack.model.repro import command_line
from optrack.model.results import Artifact, Attempt, Outcome
from optrack.model.secrets import secrets_in
from optrack.model.stack import Stack
from optrack.model.text import listing
from optrack.runner import janitor
from optrack.runner.commands import run_marked
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target

#: Told of a compiler's process group as it starts and ends, since a wrapper may clear the janitor's mark.
Watch = Callable[[int, bool], None]

#: A shell script in front of the compiler reports these signals as 128 plus their number.
_FATAL = (signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
_DIAGNOSTIC = re.compile(r"(?im)^.*(?:\berror\b|\bfatal\b|Assertion).*$")
_MOST_DIAGNOSTICS = 8


class _Call(NamedTuple):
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


def calls_of(kernel: Kernel) -> list[list[str]]:
    """The arguments with which a kernel was built, and then those of its retry if there was one."""
    compiler = COMPILERS[kernel.stage]
    again = kernel.first_try and compiler.retry(kernel.build, kernel.first_try)
    return [compiler.arguments(file_name(kernel), build) for build in filter(None, [kernel.build, again])]


@dataclass(frozen=True)
class Toolchain:
    """A vendor's compiler under one run's variables."""

    #: What it reads.
    stage: str
    path: str
    #: Only a hash of the program, if no more could be found out.
    versions: Stack
    env: Mapping[str, str] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)

    @property
    def compiler(self) -> Compiler:
        return COMPILERS[self.stage]

    def within(self, scratch: Scratch) -> "Toolchain":
        """With empty caches in that folder, whose janitor ends the compiler. Only such a toolchain can build."""
        return replace(self, env={**self.env, **scratch.caches("compiler")})

    def _call(self, kernel: Kernel, build: Build, folder: Path, timeout: float, watch: Watch) -> _Call:
        compiler, file = self.compiler, file_name(kernel)
        arguments, env = compiler.arguments(file, build), {**self.env, "TMPDIR": str(folder)}
        code, log = run_marked([self.path, *arguments], env, folder, timeout, self.secrets, watch)
        binary = None
        # Taken away, so that the next call cannot pass on this one's binary.
        for output in filter(Path.is_file, (folder / name for name in compiler.outputs(file))):
            binary = binary or output.read_bytes()
            output.unlink()
        if code == 0 and binary and (stats := compiler.statistics(kernel.name, binary, build, log)):
            if missing := compiler.unresolved(binary):
                said = f"Unresolved symbol {listing(missing)}: no driver would load the binary."
                return _Call(arguments, "fail", said, log)
            return _Call(arguments, "pass", "", log, binary, stats)
        return _Call(arguments, *_failure(compiler.program, code, log), log)

    def _as_triton(self, kernel: Kernel, call: Callable[[Build], _Call]) -> list[_Call]:
        """The first result, and then that of the retry with more registers, where Triton would make one."""
        first = call(kernel.build)
        again = self.compiler.retry(kernel.build, first.stats or NO_BINARY)
        # Where the driver builds, a crash takes Triton with it.
        if again is None or first.outcome == "timeout" or (first.outcome == "crash" and not kernel.build.native):
            return [first]
        second = call(again)
        # If neither builds, Triton reports the first error. If only the first does, the driver goes on with that.
        survived = second.outcome == "fail" or (second.outcome == "crash" and kernel.build.native)
        return [first] if survived and not (first.outcome == "pass" and kernel.build.native) else [first, second]

    def build(self, kernel: Kernel, module: bytes, timeout: float, watch: Watch, retry: bool = True) -> Attempt:
        """Its kernel has today's statistics, and its last artifact is the binary. Raises OSError if it cannot start."""
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=self.env[janitor.MARK], ignore_cleanup_errors=True) as folder:
            Path(folder, file_name(kernel)).write_bytes(module)
            call = partial(self._call, kernel, folder=Path(folder), timeout=timeout, watch=watch)
            calls = self._as_triton(kernel, call) if retry else [call(kernel.build)]
        *earlier, last = calls
        artifacts = [Artifact(kernel.name, kernel.stage, kernel.input_hash, module)]
        if last.binary:
            artifacts.append(Artifact(kernel.name, "binary", stage_hash("binary", last.binary), last.binary))
        log = "\n".join(f"$ {command_line([self.compiler.program, *each.arguments])}\n{each.log}" for each in calls)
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


def _located(name: str, env: Mapping[str, str]) -> str | None:
    found = shutil.which(name, path=env.get("PATH"))
    return found and os.path.abspath(found)


def choose_toolchain(target: Target, stages: Collection[str], env: Mapping[str, str]) -> Toolchain:
    """`stages` are those of the kernels at hand."""
    on_device = [stage for stage in stages if backend_building(stage).device == target.device.partition(":")[0]]
    fitting = [COMPILERS[stage] for stage in on_device or sorted(stages)]
    named = target.tool or target.stack.tool
    programs = " or ".join(compiler.program for compiler in fitting)
    mixed = InputError(f"The kernels are of more than one vendor. Choose {programs} with --tool.")
    if not named and len(fitting) > 1:
        raise mixed
    path = _located(named or programs, env)
    if path is None:
        where = f"The tool {named} is not an executable file." if named else f"There is no {programs} on PATH."
        raise InputError(f"{where} Name your {programs} with --tool, or with `tool` in a stack of optrack.toml.")
    for compiler in (*fitting, *(other for other in COMPILERS.values() if other not in fitting)):
        if versions := compiler.identify(path, env):
            if compiler not in fitting:
                raise InputError(f"The tool {path} is {compiler.program}, and these kernels need {programs}.")
            return Toolchain(compiler.stage, path, versions, env, secrets_in(env))
    # A compiler that is too broken to say what it is has earned its failures.
    if len(fitting) > 1:
        raise mixed
    versions = {f"{fitting[0].program}_build": content_hash([Path(path)])}
    return Toolchain(fitting[0].stage, path, versions, env, secrets_in(env))
