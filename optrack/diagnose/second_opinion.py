"""Replays a wrong launch's SPIR-V on an OpenCL CPU device, where the GPU's compiler plays no part."""

from contextlib import closing
from dataclasses import replace

from optrack.backends.vendors import COMPILERS
from optrack.config.settings import NamedStack
from optrack.diagnose.crossing import wrong_launch_of
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.replayer import Replayer
from optrack.diagnose.subjects.base import Subject
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding
from optrack.model.launches import OPENCL, XPU_SIM
from optrack.model.text import first_line
from optrack.runner.detect.stack import detect
from optrack.runner.request import Request
from optrack.runner.scratch import Scratch
from optrack.runner.target import environment, python_of

_ONLY_EVIDENCE = "This is evidence and not proof, since undefined behaviour can go either way."


def _require_spirv(pair: LaunchPair) -> None:
    if others := (pair.bad.launch.contents.keys() & COMPILERS.keys()) - {"spv"}:
        raise NoVerdict(f"The kernel is {others.pop().upper()}, and OpenCL runs only SPIR-V.")


def _on_a_cpu(request: Request, pair: LaunchPair) -> Request:
    target = replace(request.target, engine="replay", path=None, device=OPENCL, tool=None)
    if pair.stage != "ttir":
        # Nothing of the run's stack is needed, and it may not be on this machine.
        target = replace(target, python=None, stack=NamedStack())
    env = environment(target)
    with closing(Scratch()) as scratch:
        devices = detect(python_of(target, env), target, env, scratch).probe["gpus"]
    if (index := next((n for n, device in enumerate(devices) if not device["gpu"]), None)) is None:
        raise InputError("No OpenCL device here is a CPU. Install Intel's OpenCL runtime for CPUs.")
    return request.aimed_at(replace(target, device=f"{OPENCL}:{index}"))


def _opinion(subject: Subject, pair: LaunchPair) -> Finding:
    _require_spirv(pair)
    run, failure, cpu = subject.run, subject.result, Replayer(_on_a_cpu(subject.request, pair))
    attempt = cpu.attempt(pair.bad, "ttir" if pair.stage == "ttir" else None)
    kernel, there = pair.bad.launch.kernel, cpu.found.device.name if cpu.found else "the CPU"
    opening = f"On {there}, where IGC plays no part, the same SPIR-V of {kernel}"
    if attempt.outcome == "pass":
        return Finding("compiler", f"{opening} is right. That points at IGC or the driver. {_ONLY_EVIDENCE}")
    # The CPU's own compiler can crash on what it does not know, and a GPU's grid can take it too long.
    own_trouble = attempt.outcome in ("crash", "timeout") and attempt.outcome != failure.outcome
    if attempt.outcome == "skip" or own_trouble or attempt.kind in ("compile_error", "driver_error", "oom"):
        why = first_line(attempt.message, 300)
        return Finding(None, f"{kernel} cannot run on {there}, so there is no second opinion. {why}")
    if (run.stack["device"], run.stack["device_name"]) == (OPENCL, there):
        return Finding(None, f"{run.title} itself ran on {there}, so failing there again is no second opinion.")
    opening += f" goes wrong too ({attempt.kind or attempt.outcome})"
    if not pair.same_module and cpu.attempt(pair.good).outcome != "pass":
        return Finding(None, f"{opening}, but the good run's does not pass there either, so that device is no judge.")
    return Finding("triton", f"{opening}. That points at Triton or above. {_ONLY_EVIDENCE}")


def second_opinion(subject: Subject) -> Finding:
    """Raises InputError or NoVerdict where it cannot be asked for."""
    if subject.run.stack["device"] == XPU_SIM:
        raise NoVerdict("A simulated run's values come from the OpenCL runtime for CPUs already, and never from IGC.")
    pairs = subject.launch_pairs
    if subject.kind == "launch":
        return _opinion(subject, pairs[0])
    _require_spirv(pairs[0])
    try:
        pair = wrong_launch_of(subject).pair
    except InputError as error:
        # The run's GPU or driver is not here, but its recording may show where it went wrong.
        if not (apart := [pair for pair in pairs if pair.recorded_apart]):
            raise InputError(f"The wrong launch cannot be found on this machine. {error}") from error
        finding = _opinion(subject, apart[0])
        which = "The launch is the first whose memory differs between the two recordings."
        return replace(finding, sentence=f"{finding.sentence} {which}")
    return _opinion(subject, pair)
