"""Watches torch's own comparisons, to learn how near each came to its tolerance and where it failed."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from . import elements
from .channel import Message
from .hooks import around


class Disagreement(NamedTuple):
    phase: str
    actual: Any
    expected: Any
    wrong: Any
    rtol: float
    atol: float


def _error_ratio(actual: Any, expected: Any, wrong: Any, rtol: float, atol: float) -> float:
    error = (elements.widened(actual) - elements.widened(expected)).abs()
    ratios = error / (atol + rtol * elements.widened(expected).abs())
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
            record = elements.record(phase, actual, expected, wrong)
            if exact is not None and exact.shape == actual.shape:
                record["float64"] = elements.against_float64(actual, expected, exact, wrong)
            return record
        return None
