"""A bounded record of where a tensor is wrong, and how."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import torch

from .channel import Message
from .fingerprints import dtype_name

_EXAMPLES = 8
_MAP_ROWS, _MAP_COLUMNS = 24, 72
_LONGEST_PERIOD = 256


def widened(tensor: Any) -> Any:
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def _axis(wrong: Any, dim: int) -> dict[str, int]:
    along = wrong.movedim(dim, 0).reshape(wrong.shape[dim], -1).any(dim=1)
    indices = along.nonzero().flatten().tolist()
    step = reduce(math.gcd, (index - indices[0] for index in indices))
    axis = {"low": indices[0], "high": indices[-1], "distinct": len(indices), "step": step or 1}
    periods = range(2, min(len(along) // 2, _LONGEST_PERIOD) + 1)
    period = next((period for period in periods if torch.equal(along[period:], along[:-period])), None)
    return {**axis, "period": period} if period and len(indices) < len(along) else axis


def _value_patterns(got: Any, wanted: Any) -> list[str]:
    several, offsets = len(got) > 1, got - wanted
    holds = {
        "nan": got.isnan().all(),
        "inf": got.isinf().all(),
        "zero": (got == 0).all(),
        "negated": torch.allclose(got, -wanted, rtol=1e-2, atol=0),
        "constant": several and (got == got[0]).all(),
        # Rounding errors are often equal too, and say nothing.
        "offset": len(got) > 2
        and offsets[0].abs() > 0.02 * wanted.abs().max()
        and torch.allclose(offsets, offsets[0], rtol=1e-2, atol=0),
    }
    return [name for name, verdict in holds.items() if verdict]


def _map(wrong: Any) -> Message:
    grid = wrong.reshape(-1, wrong.shape[-1] if wrong.dim() else 1)
    cell = [math.ceil(size / most) for size, most in zip(grid.shape, (_MAP_ROWS, _MAP_COLUMNS))]
    pooled = torch.nn.functional.max_pool2d(grid[None].float(), cell, ceil_mode=True)[0]
    return {"cell": cell, "rows": ["".join("#" if hit else "." for hit in row) for row in pooled.tolist()]}


def _shown(element: Any) -> str:
    value = element.item()
    return f"{value:.{17 if element.dtype == torch.float64 else 8}g}" if isinstance(value, float) else str(value)


def record(name: str, actual: Any, expected: Any, wrong: Any) -> Message:
    """The tensors are on the CPU; `wrong` marks at least one element."""
    places = [tuple(index) for index in wrong.nonzero()[:_EXAMPLES].tolist()]
    return {
        "name": name,
        "dtype": dtype_name(actual.dtype),
        "shape": list(actual.shape),
        "count": int(wrong.sum()),
        "total": wrong.numel(),
        "examples": [[index, _shown(actual[index]), _shown(expected[index])] for index in places],
        "axes": [_axis(wrong, dim) for dim in range(wrong.dim())],
        "values": _value_patterns(widened(actual)[wrong], widened(expected)[wrong]),
        "map": _map(wrong),
    }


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
