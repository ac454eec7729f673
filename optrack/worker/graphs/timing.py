"""Times each kernel of a compiled graph with torch's profiler, which sees a library's kernels too."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from ..channel import Message

_WARM_UP, _SAMPLES = 3, 15
_CALL = "optrack's call"


@contextmanager
def _naming_cpp_kernels(names: dict[str, Any]) -> Iterator[None]:
    """Inductor tells the profiler only of its Triton kernels."""

    def named(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            with record_function(name):
                return kernel(*args)

        return call

    with patch.dict(names, {name: named(name, each) for name, each in names.items() if name.startswith("cpp_fused")}):
        yield


def _kernels_under(event: Any) -> list[Any]:
    return [*event.kernels, *(kernel for child in event.cpu_children for kernel in _kernels_under(child))]


def _parts(call: Any, names: dict[str, Any], on_cpu: bool) -> Iterator[tuple[str, float, list[Any]]]:
    """A library's kernels go by the op and its shapes, since the library may choose others after an upgrade."""
    yield from ((kernel.name, kernel.duration, []) for kernel in call.kernels if kernel.name != _CALL)
    for event in call.cpu_children:
        shapes = " ".join("x".join(map(str, shape)) for shape in event.input_shapes or () if shape)
        name, kernels = event.name if event.name in names else f"{event.name} {shapes}".strip(), _kernels_under(event)
        if on_cpu or kernels:
            yield name, event.cpu_time_total if on_cpu else sum(kernel.duration for kernel in kernels), kernels


def _build(kernel: Any) -> Message:
    """What the autotuner chose, and what Triton says of that binary."""
    launcher = kernel.launchers[0]
    choice = {**launcher.config.kwargs, "warps": launcher.config.num_warps, "stages": launcher.config.num_stages}
    said = {"registers": getattr(launcher, "n_regs", None) or None, "spills": getattr(launcher, "n_spills", None)}
    return {"choice": " ".join(f"{name}={value}" for name, value in choice.items()), **said}


def timed(function: Any, inputs: Callable[[], list[Any]], device: Any) -> tuple[float, list[Message]]:
    """The microseconds that one call's kernels take, and a row for each. `function` is Inductor's generated one."""
    names, on_cpu = function.__globals__, device.type == "cpu"
    for _ in range(_WARM_UP):
        function(inputs())
    activities = {ProfilerActivity.CPU, getattr(ProfilerActivity, device.type.upper())}
    with _naming_cpp_kernels(names), profile(activities=activities, record_shapes=True) as profiler:
        for _ in range(_SAMPLES):
            args = inputs()
            with record_function(_CALL):
                function(args)
        if not on_cpu:
            getattr(torch, device.type).synchronize(device)
    calls = [each for each in profiler.events() if each.name == _CALL and each.device_type.name == "CPU"]
    samples: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(calls))
    counts, chosen = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for number, call in enumerate(calls):
        for name, microseconds, kernels in _parts(call, names, on_cpu):
            samples[name][number] += microseconds
            counts[name] += number == 0
            for kernel in kernels:
                chosen[name][kernel.name] += kernel.duration
    rows = []
    for name, times in samples.items():
        library = {"choice": chosen[name].most_common(1)[0][0][:200]} if chosen[name] else {}
        build = _build(names[name]) if getattr(names.get(name), "launchers", None) else library
        rows.append({"name": name, "calls": counts[name], "samples": [round(each, 2) for each in times], **build})
    # Another process on the device delays some kernel in most calls, and each kernel in few.
    return sum(map(statistics.median, samples.values())), rows
