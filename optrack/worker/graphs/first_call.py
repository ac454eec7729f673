"""Makes a compiled graph's first call as the program asked, and then holds its results against eager."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..channel import Message
from ..launch_scope import not_recorded
from . import Unproven
from .draws import Draws
from .judging import Judge
from .memory import copied, has_ample_room, is_out_of_memory, no_room
from .plan import Plan, Result
from .reference import Call

#: The supervisor stops a case's clock for 900 s at most.
_MOST_SECONDS = 600


@contextmanager
def _aside() -> Iterator[None]:
    """Out of sight of whatever the program has switched on."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), warnings.catch_warnings(), not_recorded():
        warnings.simplefilter("ignore")
        with torch._C._DisableAutocast(), torch.no_grad():
            yield


def _device_of(plan: Plan) -> Any:
    values = (node.meta.get("val") for node in plan.nodes)
    devices = [value.device for value in values if isinstance(value, torch.Tensor)]
    return next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))


def _kept(value: Any, in_place: bool = False) -> tuple[Any, Any]:
    """On the host, unless the program's own call can surely spare the device's memory."""
    if isinstance(value, torch.Tensor):
        return copied(value, device=None if in_place else "cpu", always=True), value.device
    if isinstance(value, torch.Generator):
        return value.clone_state(), None
    if value is None or isinstance(value, (bool, int, float, torch.SymInt, torch.SymFloat)):
        return value, None
    raise Unproven(f"It takes a {type(value).__name__}, which cannot be copied.")


class FirstCall:
    def __init__(self, plan: Plan, args: list[Any], source: str) -> None:
        """`source` is Inductor's generated code."""
        self._plan, self._source, self.device = plan, source, _device_of(plan)
        self._module = None if self.device.type == "cpu" else getattr(torch, self.device.type)
        if getattr(self._module, "is_current_stream_capturing", bool)():
            raise Unproven("It was called only while a device graph was being captured.")
        with _aside():
            in_place = has_ample_room(self.device, plan.nodes, args)
            self._given = {node: _kept(value, in_place) for node, value in zip(plan.inputs, args)}
        self._written = {result: args[result.place] for result in plan.results if result.is_input}
        self._draws = Draws(self.device)

    def make(self, call: Callable[[], Any]) -> Any:
        with self._draws if self._plan.is_random else nullcontext():
            outputs = call()
        if self._module:
            # A kernel that hangs or faults does so on the program's clock.
            self._module.synchronize(self.device)
        return outputs

    def verdict(self, outputs: Any, phase: str) -> Message:
        found = {each: self._written[each] if each.is_input else outputs[each.place] for each in self._plan.results}
        got = {result: value for result, value in found.items() if isinstance(value, torch.Tensor)}
        try:
            with _aside(), self._draws.kept() if self._plan.draws else nullcontext():
                return self._judged(got, phase)
        finally:
            self._given.clear()
            if self._module:
                self._module.empty_cache()

    def _judged(self, got: dict[Result, Any], phase: str) -> Message:
        # From torch 2.13 on, some CUDA kernels deal out their random numbers by the block.
        plain = "rand4x(" not in self._source and "randn4x(" not in self._source
        for result in () if plain else self._plan.made_of_random_numbers_alone():
            self._plan.take_as_given(result)
            self._given[result.node] = _kept(got.pop(result))
        in_cpp = "cpp_fused" in self._source and self.device.type == "cpu"
        call = Call(self._given, self._draws, self.device, in_cpp, plain, time.monotonic() + _MOST_SECONDS)
        for on_host in (False, True) if self._module else (True,):
            try:
                return Judge(self._plan, call, got, on_host).verdict(phase)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
        raise no_room()
