"""Turns what people paste (test names, node ids, whole repro lines) into selectors."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from optrack.model.cases import parse_test_name
from optrack.model.errors import InputError
from optrack.model.selection import Selector, parse_samples

_SAMPLE_INDEX = re.compile(r"PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=['\"]?([0-9]+)")
_COMMAND_WORD = re.compile(r"\w+=.*|(.*/)?(python[\d.]*|pytest)|.*\.py|-.*")


def parse_pasted(text: str) -> Selector:
    if named := parse_test_name(text):
        case, _device = named
        index = _SAMPLE_INDEX.search(text)
        return Selector(case.op, (case.dtype,), parse_samples(index[1]) if index else ())
    if "::" in text or "test_comprehensive_" in text:
        raise InputError(f"{text!r} is not one of Inductor's OpInfo tests. Run other tests with --pytest PATH.")
    selector = Selector.parse(text.strip())
    return replace(selector, op=selector.op.replace(".", "_"))


def parse_pasted_words(words: Sequence[str]) -> list[Selector]:
    """As parse_pasted, but a repro line may have been split into words by the shell."""
    selectors, line = [], []
    for word in words:
        line.append(word)
        if parse_test_name(word) or not _COMMAND_WORD.fullmatch(word):
            if len(line) > 1 and not parse_test_name(word):
                break
            selectors.append(parse_pasted(" ".join(line)))
            line = []
    if line:
        raise InputError(f"{line[0]!r} is not a case. Give toggles with --env and test files with --pytest.")
    return selectors


def resolve_op(name: str, ops: Collection[str]) -> str | None:
    """The op that a name means, forgiving its outer underscores when only one op fits."""
    if name in ops:
        return name
    fitting = [op for op in ops if op.strip("_") == name.strip("_")]
    return fitting[0] if len(fitting) == 1 else None
