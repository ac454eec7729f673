"""What an import is taken to have selected, which decides what can have vanished from it."""

from collections.abc import Iterable

from optrack.importers.parsed import ParsedFile
from optrack.model.cases import DEFAULT_DTYPES, DTYPES, OpCase, is_glob, parse_case
from optrack.model.selection import Covers, Selection, Selector
from optrack.model.spellings import place_of

#: A test with a result cannot vanish, so listing it only describes the run, and a longer list would not.
_MOST_LISTED = 200


def _split(tests: Iterable[str]) -> tuple[list[OpCase], list[str]]:
    ops, others = [], []
    for test in tests:
        if parsed := parse_case(test):
            ops.append(parsed)
        else:
            others.append(test)
    return ops, others


def _covering(place: str, test: str) -> str:
    if place.endswith(".py"):
        # The file's own id, which a collection error has, is covered too.
        return f"{place}*"
    return test if test == place else f"{place}::*" if test.startswith("::", len(place)) else f"{place}/*"


def selection_of(reports: list[ParsedFile], places: list[set[str]], covers: Covers) -> Selection:
    if covers == "all":
        return Selection((Selector("*", DTYPES),), ("*",))
    dtypes: set[str] = set()
    patterns: set[str] = set()
    partial: set[str] = set()
    for report, own in zip(reports, places, strict=True):
        is_whole = covers == "files" and report.lists_all
        if is_whole and all(place.endswith(".py") for place in own):
            # A Python file is covered whatever its tests are called, so none of them has to be read.
            patterns.update(_covering(place, place) for place in own if not is_glob(place))
        elif is_whole:
            ops, others = _split(test for test in report.results if "::" not in test)
            dtypes.update(op.dtype for op in ops)
            neighbours = {place_of(test): test for test in others}
            neighbours |= {test.partition("::")[0]: test for test in report.results if "::" in test}
            patterns.update(_covering(place, test) for place, test in neighbours.items() if not is_glob(place))
        elif len(partial) <= _MOST_LISTED:
            partial.update(report.results)
    selectors = [Selector("*", tuple(sorted(dtypes.union(DEFAULT_DTYPES))))] if dtypes else []
    wide = Selection(tuple(selectors), tuple(patterns))
    # As a pattern, `test_op[*]` would select its neighbours.
    listed = [test for test in sorted(partial) if not wide.covers(test) and not is_glob(test)]
    ops, others = _split(listed[:_MOST_LISTED])
    selectors += [Selector(op.op, (op.dtype,)) for op in ops]
    return Selection(tuple(selectors), (*sorted(patterns), *others))
