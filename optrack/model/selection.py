"""What a run was asked to cover. Kept with the run, it tells a vanished case from one never selected."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from optrack.model.cases import DEFAULT_DTYPES, DTYPES, OpCase, glob_matches, is_glob, parse_case
from optrack.model.errors import InputError, did_you_mean

_DTYPE_ALIASES = {
    **dict.fromkeys(("half", "f16", "fp16"), "float16"),
    **dict.fromkeys(("float", "f32", "fp32"), "float32"),
    **dict.fromkeys(("double", "f64", "fp64"), "float64"),
    **{"bf16": "bfloat16", "i32": "int32", "i64": "int64", "long": "int64", "b8": "bool"},
}
#: What an import is taken to have selected.
Covers = Literal["listed", "files", "all"]
SampleRanges = tuple[tuple[int, int], ...]


def parse_dtypes(text: str) -> tuple[str, ...]:
    names = [name.strip().removeprefix("torch.") for name in text.split(",")]
    dtypes = []
    for name in names:
        matches = [dtype for dtype in DTYPES if glob_matches(_DTYPE_ALIASES.get(name, name), dtype)]
        if not matches:
            hint = did_you_mean(name, DTYPES) or f" Choose from {', '.join(DTYPES)}."
            raise InputError(f"Unknown dtype {name!r}.{hint}")
        dtypes += [dtype for dtype in matches if dtype in DEFAULT_DTYPES or not is_glob(name)] or matches
    return tuple(dict.fromkeys(dtypes))


def parse_samples(text: str) -> SampleRanges:
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"{text!r} is not a sample index or range; write 7, 0-3 or 0-3,7.")
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return tuple(sorted(set(ranges)))


@dataclass(frozen=True)
class Selector:
    """OpInfo cases by op glob. No dtypes means the default six, and no samples means all."""

    op: str
    dtypes: tuple[str, ...] = ()
    samples: SampleRanges = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        op, dtypes, samples, *extra = [*text.split(":"), "*", "*"]
        if len(extra) > 2 or not op:
            raise InputError(f"{text!r} is not a case. Write op, op:dtype or op:dtype:sample.")
        return cls(op, () if dtypes == "*" else parse_dtypes(dtypes), () if samples == "*" else parse_samples(samples))

    def __str__(self) -> str:
        samples = ",".join(str(low) if low == high else f"{low}-{high}" for low, high in self.samples)
        return f"{self.op}:{','.join(sorted(self.dtypes)) or '*'}:{samples or '*'}"

    def wants_sample(self, sample: int) -> bool:
        return not self.samples or any(low <= sample <= high for low, high in self.samples)

    def covers(self, case: OpCase) -> bool:
        if case.dtype not in (self.dtypes or DEFAULT_DTYPES) or not glob_matches(self.op, case.op):
            return False
        return not self.samples if case.sample is None else self.wants_sample(case.sample)


@dataclass(frozen=True)
class Selection:
    selectors: tuple[Selector, ...] = ()
    #: Globs over the ids of tests that are not OpInfo cases.
    patterns: tuple[str, ...] = ()
    name: str | None = None

    @cached_property
    def _selectors_by_op(self) -> dict[str, list[Selector]]:
        by_op: dict[str, list[Selector]] = {"*": []}
        for selector in self.selectors:
            by_op.setdefault("*" if is_glob(selector.op) else selector.op, []).append(selector)
        return by_op

    @cached_property
    def _patterns_by_form(self) -> tuple[set[str], tuple[str, ...], list[str]]:
        """Names, prefixes and other globs: an import has a pattern for each of its test files."""
        globs = [pattern for pattern in self.patterns if is_glob(pattern)]
        prefixes = tuple(pattern[:-1] for pattern in globs if pattern[-1] == "*" and not is_glob(pattern[:-1]))
        return set(self.patterns), prefixes, [pattern for pattern in globs if is_glob(pattern.removesuffix("*"))]

    def covers(self, case: str) -> bool:
        parsed = parse_case(case)
        if parsed is None:
            names, prefixes, globs = self._patterns_by_form
            return case in names or case.startswith(prefixes) or any(glob_matches(glob, case) for glob in globs)
        by_op = self._selectors_by_op
        return any(selector.covers(parsed) for selector in (*by_op.get(parsed.op, ()), *by_op["*"]))

    @cached_property
    def key(self) -> str:
        """Equal for two runs of the same set. A named set keeps its baseline when its cases are edited."""
        return self.name or json.dumps(sorted({*map(str, self.selectors), *self.patterns}))

    def describe(self) -> str:
        if self.name:
            return f"set {self.name}"
        parts = [*(str(selector).removesuffix(":*").removesuffix(":*") for selector in self.selectors), *self.patterns]
        return " ".join(parts[:3]) + (f" +{len(parts) - 3} more" if len(parts) > 3 else "")

    def to_json(self) -> dict[str, Any]:
        return {"selectors": list(map(str, self.selectors)), "patterns": list(self.patterns), "name": self.name}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Selection":
        return cls(tuple(map(Selector.parse, data["selectors"])), tuple(data["patterns"]), data["name"])
