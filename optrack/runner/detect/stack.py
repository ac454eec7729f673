"""Puts the stack together, with whatever would stop a run on it."""

import platform
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optrack.backends.cpu import compiler_name
from optrack.backends.interface import Installation
from optrack.backends.vendors import BACKENDS, COMPILERS, backend_of, versions
from optrack.model.errors import InputError
from optrack.model.stack import Stack, full_stack
from optrack.model.traits import engine_named
from optrack.model.variant import Variant
from optrack.runner.detect.builds import identify, unread_toggles
from optrack.runner.detect.devices import Device, choose_device
from optrack.runner.detect.hardware import hardware
from optrack.runner.detect.suite import Suite, suite_hash
from optrack.runner.process import START_SECONDS, Worker
from optrack.runner.scratch import RESERVED, Scratch
from optrack.runner.simulation import igc_of
from optrack.runner.target import Target, variant_of


@dataclass(frozen=True)
class Detected:
    stack: Stack
    variant: Variant
    device: Device
    warnings: tuple[str, ...]
    #: What would stop a run.
    problems: tuple[str, ...]
    #: What worker/probe.py found.
    probe: Mapping[str, Any] = field(default_factory=dict)
    #: Of the machine that made this record.
    hardware: Mapping[str, str] = field(default_factory=hardware)
    suite: Suite = field(default_factory=Suite)


def _probe(python: str, target: Target, env: Mapping[str, str], scratch: Scratch) -> dict[str, Any]:
    engine = engine_named(target.engine)
    setup = {"engine": "probe", "device": target.device.partition(":")[0], "needs": engine.needs}
    setup |= engine.probe_setup(target)
    worker = Worker(python, {**env, **scratch.caches("probe")}, target.cwd, setup, scratch)
    try:
        answer = worker.answer(START_SECONDS)
    finally:
        worker.close()
    if answer.end == "refused":
        raise InputError(answer.fields["message"])
    if answer.end != "reply":
        raise InputError(f"The Python under test, {python}, does not work here. {answer.trouble}")
    return answer.fields


def _os_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def machine() -> Stack:
    return {"os": _os_name(), "kernel": platform.release(), "host": platform.node()}


def ignored_toggles(target: Target, variant: Variant) -> list[str]:
    overruled = [name for name in RESERVED if target.given.env.get(name) is not None or variant.env.get(name)]
    return [f"{name} is ignored: optrack sets it, so that no kernel is stale or unseen." for name in overruled]


def _compiler_programs(env: Mapping[str, str]) -> list[Path]:
    """Each may be a wrapper, with toggles of its own."""
    names = [compiler_name(env), *(compiler.program for compiler in COMPILERS.values())]
    names += [env.get(backend.compiler_variable or "", "") for backend in BACKENDS]
    return [Path(found) for name in names if (found := shutil.which(name, path=env.get("PATH")))]


def detect(python: str, target: Target, env: Mapping[str, str], scratch: Scratch) -> Detected:
    probe = _probe(python, target, env, scratch)
    device, variant = choose_device(target.device, probe, env), variant_of(target, env)
    engine = engine_named(target.engine)
    suite = engine.suite(target, probe) or Suite()
    stack = full_stack(
        {
            **identify("torch", probe["torch"]),
            **identify("triton", probe["triton"]),
            **versions(
                backend_of(device.kind, probe=probe), Installation(probe, env, device.index, target.traits.opinfo)
            ),
            **(igc_of(target, env).versions if device.backend.simulates else {}),
            **{"device": device.kind, "device_name": device.name, "driver": device.driver, "python": probe["python"]},
            **machine(),
            "suite": suite_hash(suite),
        }
    )
    readers = [*suite.files, *_compiler_programs(env)]
    warnings = (
        unread_toggles(variant, probe["torch"], probe["triton"], readers) if not target.traits.starts_programs else []
    )
    warnings += ignored_toggles(target, variant)
    problems = engine.problems(target, probe, stack, env)
    stack = full_stack({**stack, **target.overrides})
    return Detected(stack, variant, device, tuple(warnings), tuple(problems), probe, suite=suite)
