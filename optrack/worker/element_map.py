"""A bounded record of where an array is wrong, and how. It needs no torch, so that a replay can make one too."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

_EXAMPLES = 8
_MAP_ROWS, _MAP_COLUMNS = 24, 72
_LONGEST_PERIOD = 256


def widened(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _axis(wrong: Any, dim: int) -> dict[str, int]:
    along = np.moveaxis(wrong, dim, 0).reshape(wrong.shape[dim], -1).any(axis=1)
    indices = np.flatnonzero(along).tolist()
    step = reduce(math.gcd, (index - indices[0] for index in indices))
    axis = {"low": indices[0], "high": indices[-1], "distinct": len(indices), "step": step or 1}
    periods = range(2, min(len(along) // 2, _LONGEST_PERIOD) + 1)
    period = next((period for period in periods if np.array_equal(along[period:], along[:-period])), None)
    return {**axis, "period": period} if period and len(indices) < len(along) else axis


def _value_patterns(got: Any, wanted: Any) -> list[str]:
    several, offsets = len(got) > 1, got - wanted
    holds = {
        "nan": np.isnan(got).all(),
        "inf": np.isinf(got).all(),
        "zero": (got == 0).all(),
        "negated": np.allclose(got, -wanted, rtol=1e-2, atol=0),
        "constant": several and (got == got[0]).all(),
        # Rounding errors are often equal too, and say nothing.
        "offset": len(got) > 2
        and abs(offsets[0]) > 0.02 * abs(wanted).max()
        and np.allclose(offsets, offsets[0], rtol=1e-2, atol=0),
    }
    return [name for name, verdict in holds.items() if verdict]


def _map(wrong: Any) -> dict[str, Any]:
    pooled = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    cell = [math.ceil(size / most) for size, most in zip(pooled.shape, (_MAP_ROWS, _MAP_COLUMNS))]
    for dim, step in enumerate(cell):
        pooled = np.logical_or.reduceat(pooled, np.arange(0, pooled.shape[dim], step), axis=dim)
    return {"cell": cell, "rows": ["".join("#" if hit else "." for hit in row) for row in pooled.tolist()]}


def _shown(element: Any) -> str:
    value = element.item()
    return f"{value:.{17 if element.dtype == np.float64 else 8}g}" if isinstance(value, float) else str(value)


def record(name: str, dtype: str, actual: Any, expected: Any, wrong: Any) -> dict[str, Any]:
    """`wrong` marks at least one element. A `dtype` that NumPy lacks comes in a wider one."""
    places = [tuple(index) for index in np.argwhere(wrong)[:_EXAMPLES].tolist()]
    with np.errstate(all="ignore"):
        values = _value_patterns(widened(actual[wrong]), widened(expected[wrong]))
    return {
        "name": name,
        "dtype": dtype,
        "shape": list(actual.shape),
        "count": int(wrong.sum()),
        "total": wrong.size,
        "examples": [[index, _shown(actual[index]), _shown(expected[index])] for index in places],
        "axes": [_axis(wrong, dim) for dim in range(wrong.ndim)],
        "values": values,
        "map": _map(wrong),
    }
