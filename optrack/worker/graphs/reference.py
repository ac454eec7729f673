"""Runs a graph in eager twice over, op by op: in its own dtypes, and in a wider one."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_arg
from torch.utils._pytree import tree_map, tree_map_only

from . import Unproven, philox
from .draws import Draws, is_custom, op_name
from .memory import copied, hint, is_out_of_memory, made_by, require_room, span
from .plan import RANDINT, RANDOM, SEEDS, Plan

_aten = torch.ops.aten
NARROW = (torch.bfloat16, torch.float16, torch.float32)
#: Eager's strides may not be the traced ones, and no input is ever written to.
_INSTEAD = {
    _aten.view.default: _aten.reshape.default,
    _aten._unsafe_view.default: _aten.reshape.default,
    _aten.copy_.default: _aten.copy.default,
}
#: They work on a number's bits.
_NEVER_WIDE = (_aten.view.dtype, _aten.nextafter.default)
#: An op takes room for both results, and for the work on the way there.
_BYTES_PER_ELEMENT = 32


class Pair(NamedTuple):
    eager: Any
    wide: Any


class Call(NamedTuple):
    """All that is kept of the compiled graph's call."""

    #: By node: a copy, and the device that it came from.
    given: dict[Any, tuple[Any, Any]]
    draws: Draws
    device: Any
    in_cpp: bool
    #: Whether Inductor's own random numbers are those of `philox`.
    plain_philox: bool
    deadline: float


def _may_be_wide(op: Any) -> bool:
    """A vendor's library may take float64 for a dtype that it knows, and say nothing."""
    if isinstance(op, torch._ops.HigherOrderOperator) or is_custom(op) or op in _NEVER_WIDE:
        return False
    return "for_cpu" in op_name(op) or not re.search("attention|cudnn|miopen|mkl|onednn", op_name(op))


def _as_traced(tensor: Any, traced: Any) -> Any:
    """For an op whose meaning depends on its input's strides."""
    shape, strides = list(map(hint, traced.shape)), list(map(hint, traced.stride()))
    offset = hint(traced.storage_offset())
    same = all(size == 1 or mine == theirs for size, mine, theirs in zip(shape, tensor.stride(), strides))
    if (same and offset == tensor.storage_offset()) or shape != list(tensor.shape):
        return tensor
    laid_out = tensor.new_empty(offset + span(shape, strides)).as_strided(shape, strides, offset)
    once = tuple(slice(None) if stride else slice(1) for stride in strides)
    laid_out[once] = tensor[once]
    return laid_out


def _shaken(tensor: Any, by: float, trial: int, number: int) -> Any:
    """Two trials in a row move each element opposite ways. Whole numbers, as in a mask, were never rounded."""
    if tensor.dtype not in (*NARROW, torch.float64) or tensor.layout != torch.strided:
        return tensor
    shaken = copied(tensor, always=True)
    flat = shaken.as_strided([span(shaken.shape, shaken.stride())], [1])
    # A generator of its own, on the host, leaves the program's alone.
    generator = torch.Generator().manual_seed(number * 1000 + trial // 2)
    step = max(by, torch.finfo(flat.dtype).eps) * (-1) ** trial
    for part in flat.split(1 << 22):
        noise = torch.empty(len(part), dtype=torch.float32, device="cpu").uniform_(-1, 1, generator=generator)
        part += part * (noise.to(part.device) * step) * (part != part.round()) if part.isfinite().all() else 0
    return shaken


class Reference:
    def __init__(self, plan: Plan, call: Call, on_host: bool, shake: tuple[float, int] | None = None) -> None:
        """With `shake`, a size and a trial's number, eager's inputs are moved by about a rounding error."""
        self._plan, self._call, self._on_host, self._shake = plan, call, on_host, shake
        has_float64 = on_host or call.device.type != "xpu" or torch.xpu.get_device_properties(call.device).has_fp64
        self._wide = torch.float64 if has_float64 else torch.float32
        self._values: dict[Any, Pair] = {}
        self._links = plan.links

    def _needs(self, node: Any) -> list[Any]:
        if node in self._call.given:
            return []
        return [self._links[node]] if node in self._links else list(node.all_input_nodes)

    def _order(self, wanted: Sequence[Any]) -> list[Any]:
        """Without recursion, since a graph may be thousands of nodes deep."""
        order, stack = dict[Any, None](), list(reversed(wanted))
        while stack:
            if missing := [each for each in self._needs(stack[-1]) if each not in order]:
                stack += reversed(missing)
            else:
                order[stack.pop()] = None
        return list(order)

    def values_of(self, wanted: Sequence[Any]) -> Iterator[tuple[Any, Pair]]:
        """Each as soon as it is known. A value is dropped after its last use."""
        order, asked = self._order(wanted), set(wanted)
        last_use = {used: node for node in order for used in (node, *self._needs(node))}
        for number, node in enumerate(order):
            if time.monotonic() > self._call.deadline:
                raise Unproven("Running it in eager takes too long.")
            self._values[node] = self._value(node, number)
            if node in asked:
                yield node, self._values[node]
            for used in (node, *self._needs(node)):
                if last_use[used] is node:
                    del self._values[used]

    def _widened(self, value: Any) -> Any:
        def widen(tensor: Any) -> Any:
            return copied(tensor, self._wide) if tensor.dtype in NARROW and tensor.layout == torch.strided else tensor

        return tree_map_only(torch.Tensor, widen, value)

    def _place(self, device: Any) -> Any:
        return torch.device("cpu") if self._on_host else device

    def _value(self, node: Any, number: int) -> Pair:
        if node in self._call.given or node.op == "get_attr":
            value, device = self._call.given.get(node) or (node.meta["constant"], None)
            if not isinstance(value, torch.Tensor) or value.is_mkldnn:
                return Pair(value, value)
            value = copied(value, device=self._place(device))
            return Pair(_shaken(value, *self._shake, number) if self._shake else value, self._widened(value))
        if node in self._links:
            return self._values[self._links[node]]
        on_host = (each for each in made_by(node) if self._place(each.device).type == "cpu")
        require_room(sum(hint(each.numel()) for each in on_host) * _BYTES_PER_ELEMENT)
        try:
            return self._computed(node)
        except Exception as error:
            if isinstance(error, Unproven) or is_out_of_memory(error):
                raise
            # The error's own words may quote a tensor.
            raise Unproven(f"Eager cannot run its {node.target} ({type(error).__name__}).") from error

    def _arguments(self, node: Any, lane: int) -> Any:
        names = " ".join(map(op_name, (node.target, *node.args[:2])))
        strided = "as_strided" in names or "attention" in names

        def value(used: Any) -> Any:
            found, traced = self._values[used][lane], used.meta.get("val")
            if isinstance(found, torch.Generator):
                return found.clone_state()
            is_tensor = isinstance(found, torch.Tensor) and isinstance(traced, torch.Tensor)
            return _as_traced(found, traced) if strided and is_tensor else found

        return map_arg((node.args, dict(node.kwargs)), value)

    def _computed(self, node: Any) -> Pair:
        name, (args, kwargs) = op_name(node.target), self._arguments(node, 0)
        if name in (SEEDS, RANDOM, RANDINT):
            drawn = self._drawn(name, args)
            return Pair(drawn, self._widened(drawn))
        if name.startswith("aten::empty"):
            # What the program never fills is then not compared.
            empty = self._run(node, args, kwargs)
            empty.fill_(torch.nan if empty.is_floating_point() else 0)
            return Pair(empty, self._widened(empty))
        eager, wide = self._run(node, args, kwargs), self._arguments(node, 1)
        if node not in self._plan.draws and _may_be_wide(node.target):
            try:
                asked = tree_map_only(torch.dtype, lambda dtype: self._wide if dtype in NARROW else dtype, wide)
                return Pair(eager, self._widened(self._run_in_place(node, *asked)))
            except (RuntimeError, TypeError, AssertionError) as error:
                if is_out_of_memory(error):
                    raise

        # An op that has no wider form, as attention on a GPU, runs as it is on the wider run's values.
        def narrowed(value: Any, like: Any) -> Any:
            return copied(value, like.dtype) if isinstance(like, torch.Tensor) else value

        return Pair(eager, self._widened(self._run(node, *tree_map(narrowed, wide, (args, kwargs)))))

    def _drawn(self, name: str, args: Any) -> Any:
        if name == SEEDS:
            return self._call.draws.seeds(*args).to(self._place(args[1]))
        if not self._call.plain_philox:
            raise Unproven("It does not save its random numbers, and they depend on its kernels' block sizes.")
        make: Any = philox.random if name == RANDOM else philox.randint
        return make(*args, in_cpp=self._call.in_cpp)

    def _run_in_place(self, node: Any, args: Any, kwargs: Any) -> Any:
        """On whichever device the reference is."""
        args, kwargs = tree_map_only(torch.device, self._place, (args, kwargs)) if self._on_host else (args, kwargs)
        return _INSTEAD.get(node.target, node.target)(*args, **kwargs)

    def _run(self, node: Any, args: Any, kwargs: Any) -> Any:
        if node in self._plan.draws:
            self._call.draws.rewind(node.target, args, self._plan.draws[node])
        if not self._on_host or self._call.device.type == "cpu":
            return self._run_in_place(node, args, kwargs)
        if node not in self._plan.draws and not isinstance(node.target, torch._ops.HigherOrderOperator):
            try:
                return self._run_in_place(node, args, kwargs)
            except NotImplementedError:
                pass
        # Only the device has this op, or these random numbers. One op may fit where the whole graph does not.
        traced = map_arg((node.args, dict(node.kwargs)), lambda used: used.meta.get("val"))

        def moved(value: Any, like: Any) -> Any:
            return copied(value, device=like.device) if isinstance(value, torch.Tensor) else value

        args, kwargs = tree_map(moved, (args, kwargs), traced)
        return tree_map_only(torch.Tensor, lambda each: copied(each, device="cpu"), node.target(*args, **kwargs))
