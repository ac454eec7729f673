"""Puts the worker's record of a mismatch into words and into a map."""

from collections.abc import Mapping
from typing import Any

from optrack.model.text import plural

Elements = Mapping[str, Any]
#: Errors up to this many units in the last place, at the output's scale, count as rounding.
ROUNDING_ULPS = 32
_VALUE_PATTERNS = {
    "nan": "all NaN",
    "inf": "all infinite",
    "zero": "all zero",
    "negated": "all have the wrong sign",
    "constant": "all hold the same value",
    "offset": "all off by the same amount",
}


def _ordinal(number: int) -> str:
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _axis_pattern(axis: Mapping[str, int], size: int, name: str, unit: str, count: int) -> str | None:
    """The axis tells the lowest and highest wrong index, how many distinct ones there are, and their common step."""
    low, high, distinct, step = axis["low"], axis["high"], axis["distinct"], axis["step"]
    if distinct == size:
        return None
    if distinct == 1:
        return f"all {count:,} have {name} {low}"
    regular = (high - low) // step + 1 == distinct
    if regular and step == 1:
        return f"all have {name} {low} to {high}"
    if step > 1 and distinct > 2:
        return f"every {_ordinal(step)} {unit}, from {low}" if regular else f"only {unit}s {low % step} modulo {step}"
    if axis.get("period"):
        return f"the wrong {unit}s repeat every {axis['period']}"
    return None


def describe(elements: Elements) -> list[str]:
    """Such as ["6 of 1,674 elements of the float64 output (2, 3, 279) are wrong", "all 6 have last index 5"]."""
    count, shape = elements["count"], elements["shape"]
    where = f"the {elements['dtype']} {elements['name']} {tuple(shape)}"
    lines = [f"{count:,} of {plural(elements['total'], 'element')} of {where} {'is' if count == 1 else 'are'} wrong"]
    if count == 1 and shape:
        lines.append(f"at {tuple(elements['examples'][0][0])}")
    elif count < elements["total"]:
        for number, (axis, size) in reversed(list(enumerate(zip(elements["axes"], shape, strict=True)))):
            from_end = len(shape) - number
            name = "last index" if from_end == 1 else f"dimension {number} at index"
            unit = {1: "column" if number else "element", 2: "row"}.get(from_end, f"slice of dimension {number}")
            lines += filter(None, [_axis_pattern(axis, size, name, unit, count)])
    return lines + [_VALUE_PATTERNS[name] for name in elements["values"][:1]]


def blame(elements: Elements) -> str | None:
    """Which side a float64 reference on the CPU contradicts. None where the op allows no such reference."""
    exact = elements.get("float64")
    if not exact:
        return None
    compiled, eager = exact["compiled_ulps"], exact["eager_ulps"]
    if compiled > 2 * eager:
        side, ulps = "the compiled result is the one that is off", compiled
    elif eager > 2 * compiled:
        side, ulps = "eager is the one that is off", eager
    else:
        side, ulps = "both sides are about equally far off", max(compiled, eager)
    nature = "rounding" if exact["floating"] and ulps <= ROUNDING_ULPS else "a wrong answer, not rounding"
    errors = f"compiled is off by {exact['compiled_error']:.3g}, eager by {exact['eager_error']:.3g}"
    return f"Against float64 on the CPU, {side}: {nature} ({errors})."


def draw(elements: Elements) -> list[str]:
    """The output with its leading dimensions as rows; # marks a cell that holds a wrong element."""
    grid = elements["map"]
    rows, columns = grid["cell"]
    labels = [str(n * rows) for n in range(len(grid["rows"]))]
    width = max(map(len, labels))
    lines = [f"{label:>{width}} {row}" for label, row in zip(labels, grid["rows"], strict=True)]
    scale = "one element" if rows == columns == 1 else f"{plural(rows, 'row')} by {plural(columns, 'column')}"
    return [*lines, f"{'':>{width}} # wrong; a cell is {scale}"]


def examples(elements: Elements, most: int = 6) -> list[str]:
    """None where the values are the user's own, and were not kept."""
    shown = (example for example in elements["examples"][:most] if example[1] is not None)
    return [f"{tuple(index)}: {got} instead of {wanted}" for index, got, wanted in shown]
