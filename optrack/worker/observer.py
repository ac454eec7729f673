"""Watches torch's own comparisons, to learn how near each came to its tolerance and where it failed."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from .channel import Message
from .fingerprints import dtype_name
from .hooks import around


class Disagreement(NamedTuple):
    phase: str
    actual: Any
    expected: Any
    wrong: Any
    rtol: float
    atol: float


def _widened(tensor: Any) -> Any:
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def _array(tensor: Any) -> Any:
    plain = tensor.detach().resolve_conj().resolve_neg()
    if plain.element_size() < (8 if plain.is_complex() else 4) and (plain.is_complex() or plain.is_floating_point()):
        # NumPy lacks most of the narrow dtypes.
        plain = plain.to(torch.complex64 if plain.is_complex() else torch.float32)
    return plain.numpy()


def element_record(name: str, actual: Any, expected: Any, wrong: Any) -> Message:
    """The tensors are on the CPU; `wrong` marks at least one element."""
    arrays = list(map(_array, (actual, expected, wrong)))
    # Only now, since a suite may have torch without NumPy, which `_array` reports as torch's own error.
    from . import element_map

    return element_map.record(name, dtype_name(actual.dtype), *arrays)


def against_float64(actual: Any, expected: Any, exact: Any, wrong: Any) -> Message:
    """How far each side is from the exact result, over the elements where the two disagree."""
    exact = _widened(exact)
    floating = actual.is_floating_point() or actual.is_complex()
    finite = exact[exact.isfinite()].abs()
    # Cancellation makes single elements tiny, so a unit in the last place is taken at the output's scale.
    scale = float(finite.max()) if finite.numel() else 0.0
    unit = torch.finfo(actual.dtype).eps * max(scale, torch.finfo(actual.dtype).tiny) if floating else 1.0
    figures: Message = {"floating": floating}
    for side, tensor in (("compiled", _widened(actual)), ("eager", _widened(expected))):
        same = (tensor == exact) | (tensor.isnan() & exact.isnan())
        error = float((tensor - exact).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)[wrong].max())
        figures.update({f"{side}_error": error, f"{side}_ulps": error / unit})
    return figures


def _error_ratio(actual: Any, expected: Any, wrong: Any, rtol: float, atol: float) -> float:
    error = (_widened(actual) - _widened(expected)).abs()
    ratios = error / (atol + rtol * _widened(expected).abs())
    # A NaN here is two NaNs, two infinities or 0/0, which agree, unless torch says that they do not.
    if wrong.any() and not (ratios[wrong] > 0).all():
        return math.inf
    return float(ratios.nan_to_num(0.0, math.inf).max()) if ratios.numel() else 0.0


class Observer:
    def __init__(self) -> None:
        self.begin()
        around("torch.testing._comparison.TensorLikePair._compare_regular_values_close", self._compare)

    def begin(self) -> None:
        #: What is being compared: output, input or gradient.
        self.phase = "output"
        self.error_ratio: float | None = None
        self.disagreement: Disagreement | None = None

    def _compare(self, original: Callable[..., None], pair: Any, actual: Any, expected: Any, **options: Any) -> None:
        # Some dtypes and subclasses have no such arithmetic. The verdict is torch's either way.
        with suppress(RuntimeError, TypeError):
            rtol, atol = options["rtol"], options["atol"]
            got, wanted = actual.detach().cpu(), expected.detach().cpu()
            wrong = ~torch.isclose(got, wanted, rtol=rtol, atol=atol, equal_nan=options["equal_nan"])
            self.error_ratio = max(self.error_ratio or 0.0, _error_ratio(got, wanted, wrong, rtol, atol))
            if self.disagreement is None and wrong.any():
                self.disagreement = Disagreement(self.phase, actual, wanted, wrong, rtol, atol)
        original(pair, actual, expected, **options)

    def elements(self, exact: Any = None) -> Message | None:
        """The record of the first tensor that disagreed. `exact` is its float64 counterpart, where there is one."""
        if self.disagreement is None:
            return None
        phase, actual, expected, wrong, *_ = self.disagreement
        with suppress(RuntimeError, TypeError):
            actual = actual.detach().cpu()
            record = element_record(phase, actual, expected, wrong)
            if exact is not None and exact.shape == actual.shape:
                record["float64"] = against_float64(actual, expected, exact, wrong)
            return record
        return None
