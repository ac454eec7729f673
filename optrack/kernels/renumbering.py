"""A compiler numbers its values in order, so one new line renumbers the rest. This tells that from a real change."""

import re
from collections.abc import Sequence

# In each, the last group that matched is the part of the name that stays.
_NUMBERED = {
    "source": re.compile(r"\b(tmp|buf)\d+"),
    "ptx": re.compile(r"(%[a-z]+|\$L__BB\d+_)\d+"),
    # spirv-dis names a constant after its value, as in %uint_5, so only bare numbers are noise.
    "spv": re.compile(r"(%)\d+\b"),
    "binary": re.compile(r"(\b0x(?=[0-9a-f]+\(%rip)|\s(?=[0-9a-f]+ <)|\+0x)[0-9a-f]+"),
}
_MLIR_OR_LLVM = re.compile(r"([%!#]|\^bb|^(?=\d+:))(?:\d+\b)|(%[A-Za-z][\w.]*?)(?:_\d+)+\b")
_NEW_SCOPE = re.compile(r"^\s*(define|tt\.func|def|\.visible|\.func)\b|\bscf\.(for|while)\b|\^bb\d+\(")
_ASSIGNED = re.compile(r"(:\d+)? = ")


def unnumbered(stage: str, line: str) -> str:
    return _NUMBERED.get(stage, _MLIR_OR_LLVM).sub(lambda match: match[match.lastindex or 0], line)


def rewired_lines(stage: str, pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Of lines that are equal but for their numbers, the positions of those that use another value than before."""
    if stage == "binary":
        return []
    pattern = _NUMBERED.get(stage, _MLIR_OR_LLVM)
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
