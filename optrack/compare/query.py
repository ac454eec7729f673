"""The filter language: `op:cat* dtype:float64 -change:fixed`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from optrack.model.cases import glob_matches
from optrack.model.errors import InputError
from optrack.model.runs import Run

T = TypeVar("T")
Fields = Mapping[str, Callable[[T], str]]

#: Matched whole: `sample:1` is not sample 10, and `T` and `t` are two ops.
_WHOLE = ("op", "sample", "run")
#: Matched from the start of a word, so that a half-typed one already narrows: `outcome:fail` is not xfail.
_WORDS = ("dtype", "change", "outcome", "kind", "status")
#: The field of a word that names none.
TEXT = "text"


def _stack(*names: str) -> Callable[[Run], str]:
    return lambda run: " ".join(filter(None, (run.stack[name] for name in names)))


RUN_FIELDS: Fields[Run] = {
    "run": lambda run: str(run.id),
    "label": lambda run: run.label or "",
    "status": lambda run: run.status + " baseline" * run.is_baseline,
    "device": _stack("device", "device_name"),
    "commit": _stack("triton_commit", "triton", "torch_commit", "torch"),
    "driver": _stack("driver", "agama"),
    "igc": _stack("igc"),
    "variant": lambda run: run.variant.describe(),
}
_KEYS = {*_WHOLE, *_WORDS, *RUN_FIELDS}


def case_fields(case: Callable[[T], str]) -> dict[str, Callable[[T], str]]:
    """For anything that has a case id. The op of a pytest case is its file."""

    def part(number: int) -> Callable[[T], str]:
        return lambda item: f"{case(item)}::".split(":", 3)[number]

    return {TEXT: case, "op": part(0), "dtype": part(1), "sample": part(2)}


@dataclass(frozen=True)
class Term:
    key: str
    #: Any of them will do.
    patterns: tuple[str, ...]
    negated: bool

    def accepts(self, value: str) -> bool:
        if self.key in _WHOLE:
            found = any(glob_matches(pattern, value) for pattern in self.patterns)
        elif self.key in _WORDS:
            found = any(glob_matches(f"{p.lower()}*", word) for p in self.patterns for word in value.split())
        else:
            found = any(glob_matches(f"*{pattern.lower()}*", value.lower()) for pattern in self.patterns)
        return found != self.negated


def parse(text: str, *offered: Fields[Any]) -> list[Term]:
    """A word such as `add:float16`, whose head is no key, is a piece of text to look for."""
    usable = [key for fields in offered for key in fields if key != TEXT]
    terms = []
    for word in text.split():
        body = word.removeprefix("-")
        key, colon, values = body.partition(":")
        if not colon or key not in _KEYS:
            key, patterns = TEXT, [body]
        elif key in usable:
            patterns = values.split(",")
        else:
            raise InputError(f"No {key}: here; use {': '.join(usable)}:")
        if any(patterns):
            terms.append(Term(key, tuple(filter(None, patterns)), body != word))
    return terms


def select(terms: Iterable[Term], fields: Fields[T], items: list[T]) -> list[T]:
    """Terms on other fields are left for other things: a timeline's terms choose both cases and runs."""
    for term in terms:
        if read := fields.get(term.key):
            chosen = _accepted(term, read, items)
            if not chosen and term.key == "op":
                # No op has that name, so it may be half typed.
                chosen = _accepted(replace(term, patterns=tuple(f"{p}*" for p in term.patterns)), read, items)
            items = chosen
    return items


def _accepted(term: Term, read: Callable[[T], str], items: list[T]) -> list[T]:
    accepts = lru_cache(maxsize=1024)(term.accepts)
    return [item for item in items if accepts(read(item))]
