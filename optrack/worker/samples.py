"""An op's samples, with the same bits as in PyTorch's own test."""

from __future__ import annotations

import unittest
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.testing._internal.common_utils import SEED, set_rng_seed


class TestInductorOpInfo(unittest.TestCase):
    """torch seeds each sample from the qualified name of the test function that it finds on the call stack."""

    def test_comprehensive(self, action: Callable[[], Any]) -> Any:
        return action()


def wants_gradients(op: Any, device: str, dtype: Any) -> bool:
    return bool(op.supports_autograd and dtype in op.supported_backward_dtypes(device) and dtype != torch.complex32)


def copy_of(value: Any) -> Any:
    """With the whole storage, strides and offset: an op such as as_strided reads outside its view."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.clone()
    whole = value.as_strided((value.untyped_storage().nbytes() // value.element_size(),), (1,), 0)
    return whole.clone().as_strided(value.shape, value.stride(), value.storage_offset())


class Samples:
    """Walks forward through one test's samples, so that a thousand of them are not made a thousand times."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.forget()

    def forget(self) -> None:
        """Samples share storage, so after one has been written to, the later ones have to be made anew."""
        self._test: tuple[str, Any] | None = None
        self._remaining: Iterator[Any] = iter(())
        self._position = 0

    def all_of(self, op: Any, dtype: Any) -> Iterator[Any]:
        device = "cpu" if self._device == "cpu" else f"{self._device}:0"
        requires_grad = wants_gradients(op, self._device, dtype)
        set_rng_seed(SEED)
        # Through the class, because the checkout's engine shadows this method on the op.
        make = type(op).sample_inputs
        test = TestInductorOpInfo("test_comprehensive")
        yielded: Iterable[Any] = test.test_comprehensive(lambda: make(op, device, dtype, requires_grad=requires_grad))
        return iter(yielded)

    def get(self, op: Any, dtype: Any, index: int) -> Any:
        """None past the last."""
        if self._test != (op.formatted_name, dtype) or index < self._position:
            self._remaining, self._position = self.all_of(op, dtype), 0
        self._test, sample = None, None
        for _ in range(index + 1 - self._position):
            sample = next(self._remaining, None)
        # Only now, since a generator that has raised cannot go on.
        self._test, self._position = (op.formatted_name, dtype), index + 1
        return sample
