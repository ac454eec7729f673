"""Where a tensor is wrong, and which side of a comparison is further from the exact result."""

from __future__ import annotations

import math
from typing import Any

import torch

from .channel import Message
from .fingerprints import dtype_name


def widened(tensor: Any) -> Any:
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def _array(tensor: Any) -> Any:
    plain = tensor.detach().resolve_conj().resolve_neg()
    if plain.element_size() < (8 if plain.is_complex() else 4) and (plain.is_complex() or plain.is_floating_point()):
        # NumPy lacks most of the narrow dtypes.
        plain = plain.to(torch.complex64 if plain.is_complex() else torch.float32)
    return plain.numpy()


def record(name: str, actual: Any, expected: Any, wrong: Any) -> Message:
    """The tensors are on the CPU; `wrong` marks at least one element."""
    arrays = list(map(_array, (actual, expected, wrong)))
    # Only now, since a suite may have torch without NumPy, which `_array` reports as torch's own error.
    from . import element_map

    return element_map.record(name, dtype_name(actual.dtype), *arrays)


def against_float64(actual: Any, expected: Any, exact: Any, wrong: Any) -> Message:
    """How far each side is from the exact result, over the elements where the two disagree."""
    exact = widened(exact)
    floating = actual.is_floating_point() or actual.is_complex()
    finite = exact[exact.isfinite()].abs()
    # Cancellation makes single elements tiny, so a unit in the last place is taken at the output's scale.
    scale = float(finite.max()) if finite.numel() else 0.0
    unit = torch.finfo(actual.dtype).eps * max(scale, torch.finfo(actual.dtype).tiny) if floating else 1.0
    figures: Message = {"floating": floating}
    for side, tensor in (("compiled", widened(actual)), ("eager", widened(expected))):
        same = (tensor == exact) | (tensor.isnan() & exact.isnan())
        error = float((tensor - exact).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)[wrong].max())
        figures.update({f"{side}_error": error, f"{side}_ulps": error / unit})
    return figures
