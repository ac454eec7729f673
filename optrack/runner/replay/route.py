"""Decides where launches are replayed, from which stage, and with which compiler."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from optrack.backends.vendors import COMPILERS, backend_building
from optrack.model.errors import InputError
from optrack.model.launches import OPENCL
from optrack.model.stack import LAYER_OF, full_stack
from optrack.model.text import listing
from optrack.runner.detect.stack import Detected
from optrack.runner.replay.sources import LaunchToReplay
from optrack.runner.target import Target
from optrack.runner.toolchain import Toolchain, choose_toolchain

#: All that OpenCL reads.
OPENCL_STAGE = "spv"


class Route(NamedTuple):
    stage: str
    #: None where the driver builds the kernel itself, or nothing is built.
    tool: Toolchain | None
    #: Variables that the workers need besides the run's.
    env: Mapping[str, str]
    #: With only the layers that take part.
    found: Detected


def as_replay(target: Target, on_gpu: bool) -> Target:
    """One that replays launches on the stack of a test."""
    if target.is_simulated:
        return replace(target, engine="replay", args=())
    # A stack's `tool` is not the compiler that its tests use.
    target = replace(target, engine="replay", args=(), stack=replace(target.stack, tool=None))
    # A suite that launches SPIR-V with no GPU does so through OpenCL.
    return target if on_gpu else replace(target, device=OPENCL)


def device_for(target: Target, sources: Collection[LaunchToReplay]) -> str:
    """`auto` is the kind of GPU that the launches were made for."""
    if target.device == "cpu":
        raise InputError(f"A launch is replayed on a GPU, or with --device {OPENCL}, which can be a CPU.")
    if target.device != "auto":
        return target.device
    kinds = {backend_building(key).device for source in sources for key in source.launch.contents if key in COMPILERS}
    if len(kinds) != 1:
        raise InputError("The launches do not show which kind of GPU they are for. Choose one with --device.")
    return kinds.pop()


def _stage(target: Target, found: Detected, sources: Collection[LaunchToReplay]) -> str:
    device = found.device
    own = OPENCL_STAGE if device.kind == OPENCL else device.backend.compiler and device.backend.compiler.stage
    if not own:
        raise InputError(f"optrack cannot replay launches on {device.name}.")
    stage, choices = target.stage or own, [own, "ttir", *(["binary"] if device.backend.is_gpu else [])]
    if stage not in choices:
        raise InputError(f"--device {device.kind} replays from {' or '.join(choices)}, and not from {stage}.")
    if foreign := [s.origin for s in sources if (s.launch.contents.keys() & COMPILERS.keys()) - {own}]:
        raise InputError(f"--device {device.kind} cannot run another vendor's kernel, as in {listing(foreign, 2)}.")
    if lacking := [source.origin for source in sources if stage not in source.launch.contents]:
        raise InputError(f"There is no {stage} for {listing(lacking, 2)}. Try another --from.")
    if stage == "ttir" and not found.probe["triton"]:
        raise InputError(f"--from ttir needs Triton, and {found.probe['executable']} has none.")
    return stage


def route_for(target: Target, found: Detected, env: Mapping[str, str], sources: Collection[LaunchToReplay]) -> Route:
    stage, backend = _stage(target, found, sources), found.device.backend
    # A simulation calls its compiler itself, and launches what that was given.
    named = (None if backend.simulates else target.tool) or (
        target.stack.tool if stage in COMPILERS and backend.is_gpu else None
    )
    if named and not (stage in COMPILERS and backend.is_gpu):
        raise InputError(f"--tool builds a GPU's native code, so it cannot go with --from {stage} on this device.")
    program = named or backend.compiler_in_use(found.probe, found.device.index)
    tool = None
    if program and backend.compiler and stage != "binary":
        tool = choose_toolchain(replace(target, tool=program), [backend.compiler.stage], env)
    # Inductor would tell Triton which one to use, and takes no part here.
    told = {backend.compiler_variable: tool.path} if tool and backend.compiler_variable else {}
    idle = {"torch", "compiler", "suite", *(["triton"] if stage != "ttir" else [])}
    if found.device.kind == OPENCL and not found.probe["gpus"][found.device.index]["gpu"]:
        idle |= {"driver", "oneapi", "igc"}
    stack = {name: value for name, value in found.stack.items() if LAYER_OF.get(name) not in idle or name == "driver"}
    stack = full_stack({**stack, **(tool.versions if tool else {}), **target.overrides})
    return Route(stage, tool, told, replace(found, stack=stack))
