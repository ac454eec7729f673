"""Makes a compiled graph's first call as the program asked, and then holds its results against eager."""

from __future__ import annotations

import time
import warnings
import weakref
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
from .memory import copied, is_as_copied, is_out_of_memory, no_room, place_for_copies
from .plan import Plan, Result
from .reference import Call
from .timing import timed

#: The supervisor stops a case's clock for 900 s at most.
_MOST_SECONDS = 600


@contextmanager
def _aside() -> Iterator[None]:
    """Out of sight of whatever the program has switched on."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), warnings.catch_warnings(), not_recorded():
        warnings.simplefilter("ignore")
        with torch._C._DisableAutocast(), torch.no_grad():
            yield


@contextmanager
def _never_one_at_a_time() -> Iterator[None]:
    """An op that vmap does not know would take hours, and no deadline is looked at inside it."""
    before = torch._C._functorch._is_vmap_fallback_enabled()
    torch._C._functorch._set_vmap_fallback_enabled(False)
    try:
        yield
    finally:
        torch._C._functorch._set_vmap_fallback_enabled(before)


def _device_of(plan: Plan) -> Any:
    values = (node.meta.get("val") for node in plan.nodes)
    devices = [value.device for value in values if isinstance(value, torch.Tensor)]
    return next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))


def _kept(value: Any, place: str | None = "cpu") -> tuple[Any, Any]:
    if isinstance(value, torch.Tensor):
        return copied(value, device=place, always=True), value.device
    if isinstance(value, torch.Generator):
        return value.clone_state(), None
    if value is None or isinstance(value, (bool, int, float, torch.SymInt, torch.SymFloat)):
        return value, None
    raise Unproven(f"It takes a {type(value).__name__}, which cannot be copied.")


def _storage_of(value: Any) -> int | None:
    has_one = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage().data_ptr() if has_one else None


class FirstCall:
    def __init__(self, plan: Plan, args: list[Any], source: str) -> None:
        """`source` is Inductor's generated code."""
        self._plan, self._source, self.device = plan, source, _device_of(plan)
        self._module = None if self.device.type == "cpu" else getattr(torch, self.device.type)
        if getattr(self._module, "is_current_stream_capturing", bool)():
            raise Unproven("It was called only while a device graph was being captured.")
        with _aside():
            place = place_for_copies(self.device, plan.nodes, args)
            self._given = {node: _kept(value, place) for node, value in zip(plan.inputs, args)}
            storages = list(map(_storage_of, args))
        self._written = {result: args[result.place] for result in plan.results if result.is_input}
        may_change = {None, *(storages[result.place] for result in self._written)}
        #: By place. Weakly, since the call may count on freeing them.
        self._only_read = {at: weakref.ref(args[at]) for at, each in enumerate(storages) if each not in may_change}
        self._draws = Draws(self.device)

    def make(self, call: Callable[[], Any]) -> Any:
        with self._draws if self._plan.is_random else nullcontext():
            outputs = call()
        if self._module:
            # A kernel that hangs or faults does so on the program's clock.
            self._module.synchronize(self.device)
        return outputs

    def verdict(self, outputs: Any, phase: str, to_time: Any = None) -> Message:
        """`to_time` is Inductor's generated function, if its kernels are to be timed."""
        found = {each: self._written[each] if each.is_input else outputs[each.place] for each in self._plan.results}
        got = {result: value for result, value in found.items() if isinstance(value, torch.Tensor)}
        try:
            with _aside(), _never_one_at_a_time(), self._draws.kept() if self._plan.draws else nullcontext():
                # A backward graph may work in the tensors that were saved for it.
                verdict = (phase == "output" and self._overwritten()) or self._judged(got, phase)
            return self._with_times(verdict, to_time) if to_time and verdict["outcome"] == "pass" else verdict
        finally:
            self._given.clear()
            if self._module:
                self._module.empty_cache()

    def _overwritten(self) -> Message | None:
        for place, reference in self._only_read.items():
            tensor, (copy, _) = reference(), self._given[self._plan.inputs[place]]
            if tensor is not None and not is_as_copied(tensor, copy):
                message = f"The compiled graph changed its input {place}, which eager only reads."
                return {"outcome": "fail", "kind": "mismatch", "message": message}
        return None

    def _with_times(self, verdict: Message, function: Any) -> Message:
        def fresh(value: Any, device: Any) -> Any:
            return _kept(value)[0] if device is None else copied(value, device=device, always=True)

        def inputs() -> list[Any]:
            return [fresh(*self._given[node]) for node in self._plan.inputs]

        if torch.autograd._profiler_enabled():
            raise Unproven("It cannot be timed while the program's own profiler is on.")
        with _aside(), self._draws.kept():
            microseconds, rows = timed(function, inputs, self.device)
        measures = {**verdict["measures"], **({"time_us": microseconds} if microseconds else {})}
        return {**verdict, "measures": measures, "profile": rows}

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
