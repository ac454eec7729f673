"""Notes the random numbers that a compiled graph draws from torch's generators, so that eager can draw the same."""

from __future__ import annotations

import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import Unproven

_OWN = ("aten", "prims", "inductor", "mkl", "mkldnn", "onednn", "quantized", "quantized_decomposed", "_quantized")
_SAMPLED = 64
#: Activation checkpointing puts these round a random op. Only the first takes its numbers from torch's generators.
RNG_WRAPPERS = ("run_and_save_rng_state", "run_with_rng_state", "graphsafe_run_with_rng_state")


def op_name(target: Any) -> str:
    """The same for an op's overloads, and for its form that works in place."""
    schema = getattr(target, "_schema", None)
    return str(schema.name).rstrip("_") if isinstance(target, torch._ops.OpOverload) and schema else ""


def is_custom(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target.namespace not in _OWN


def drawing_op(target: Any, args: Any) -> tuple[Any, Any]:
    return (args[0], args[1:]) if getattr(target, "__name__", "") == RNG_WRAPPERS[0] else (target, args)


def may_draw(target: Any, args: Any, kwargs: Any) -> bool:
    """Whether an op that Inductor leaves to a library may use a generator."""
    target, args = drawing_op(target, args)
    if not op_name(target) or target.namespace == "prims":
        return False
    if is_custom(target):
        return True
    if torch.Tag.nondeterministic_seeded not in target.tags or "backward" in op_name(target):
        return False
    given = {each.name: each.default_value for each in target._schema.arguments}
    given = {**given, **dict(zip(given, args)), **kwargs}
    return bool(given.get("dropout_p", True))


class _Draw(NamedTuple):
    states: list[Callable[[], None]]
    #: The start of its first tensor, which tells it from another call of the same op.
    sample: Any


def _put_back(states: list[Callable[[], None]]) -> None:
    for put_back in states:
        put_back()


def _sample(args: Any) -> Any:
    if not (args and isinstance(args[0], torch.Tensor) and args[0].is_floating_point() and args[0].numel()):
        return torch.zeros(_SAMPLED, device="cpu")
    places = torch.arange(_SAMPLED, device=args[0].device) * args[0].numel() // _SAMPLED
    return args[0][torch.unravel_index(places, args[0].shape or (1,))[: args[0].dim()]].cpu().float().expand(_SAMPLED)


class Draws(TorchDispatchMode):  # type: ignore[misc]
    """All that it keeps is on the host, since a CUDA graph's pool allows no stranger."""

    supports_higher_order_operators = True

    def __init__(self, device: Any) -> None:
        super().__init__()
        self._device, self._broken, self._has_custom_op = device, False, False
        self._seeds: list[Any] = []
        self._draws: dict[str, list[_Draw]] = defaultdict(list)

    def _states(self, of_custom_op: bool) -> list[Callable[[], None]]:
        """Each puts one generator back as it is now. Only a custom op can use Python's or NumPy's."""
        states: list[Callable[[], None]] = [partial(torch.set_rng_state, torch.get_rng_state())]
        if self._device.type != "cpu":
            module = getattr(torch, self._device.type)
            states.append(partial(module.set_rng_state, module.get_rng_state(self._device), self._device))
        if of_custom_op:
            states.append(partial(random.setstate, random.getstate()))
            if numpy := sys.modules.get("numpy.random"):
                states.append(partial(numpy.set_state, numpy.get_state()))
        return states

    def _note(self, note: Callable[[], None]) -> None:
        try:
            note()
        except Exception:
            self._broken = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is torch.ops.aten.randint.low_out and args[0] == -(2**63):
            seeds = op(*args, **kwargs)
            self._note(lambda: self._seeds.append((seeds.device.type, seeds.to("cpu", copy=True))))
            return seeds
        if may_draw(op, args, kwargs):
            inner, given = drawing_op(op, args)
            self._has_custom_op |= (custom := is_custom(inner))
            self._note(lambda: self._draws[op_name(inner)].append(_Draw(self._states(custom), _sample(given))))
        return op(*args, **kwargs)

    def seeds(self, count: int, device: Any) -> Any:
        """Inductor draws all of a graph's seeds for one device at once."""
        found = [seeds for kind, seeds in self._seeds if (kind, len(seeds)) == (device.type, count)]
        if len(found) != 1:
            raise Unproven("The seeds that it drew could not be seen.")
        return found[0]

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Leaves the program's generators as they were."""
        states = self._states(self._has_custom_op)
        try:
            yield
        finally:
            _put_back(states)

    def rewind(self, op: Any, args: Any, place: int) -> None:
        """Sets the generators as they were for the compiled graph's call. `place` counts the calls of this op."""
        op, args = drawing_op(op, args)
        draws = self._draws[op_name(op)]
        if is_custom(op) and not draws:
            # Inductor had a lowering for it.
            return
        if self._broken or place >= len(draws):
            raise Unproven(f"The random numbers that it drew for {op_name(op)} could not be seen.")
        draw = draws[place]
        if "attention" in op_name(op) or is_custom(op):
            # Inductor may have put two independent calls in another order.
            sample = _sample(args)
            draw = min([draw, *draws], key=lambda each: float((each.sample - sample).norm().nan_to_num(torch.inf)))
        _put_back(draw.states)
