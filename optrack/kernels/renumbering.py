"""A compiler numbers its values in order, so one new line renumbers the rest. This tells that from a real change."""

import re
from collections.abc import Sequence
from functools import cache

from optrack.backends.pipeline import PIPELINE

_MLIR_OR_LLVM = r"([%!#]|\^bb|^(?=\d+:))(?:\d+\b)|(%[A-Za-z][\w.]*?)(?:_\d+)+\b"
_NEW_SCOPE = re.compile(r"^\s*(define|tt\.func|def|\.visible|\.func)\b|\bscf\.(for|while)\b|\^bb\d+\(")
_ASSIGNED = re.compile(r"(:\d+)? = ")


@cache
def _numbered(stage: str) -> re.Pattern[str]:
    return re.compile(PIPELINE[stage].numbered or _MLIR_OR_LLVM)


def unnumbered(stage: str, line: str) -> str:
    return _numbered(stage).sub(lambda match: match[match.lastindex or 0], line)


def rewired_lines(stage: str, pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Of lines that are equal but for their numbers, the positions of those that use another value than before."""
    if stage == "binary":
        return []
    pattern = _numbered(stage)
    became: dict[str, str] = {}
    rewired = []
    for position, (old, new) in enumerate(pairs):
        if _NEW_SCOPE.search(old):
            became.clear()
        for was, now in zip(pattern.finditer(old), pattern.finditer(new), strict=False):
            if _ASSIGNED.match(old, was.end()):
                became[was[0]] = now[0]
            elif became.setdefault(was[0], now[0]) != now[0]:
                rewired.append(position)
    return list(dict.fromkeys(rewired))
