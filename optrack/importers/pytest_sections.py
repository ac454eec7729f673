"""Ties pytest's failure sections, whose titles leave out the file, to the tests that they belong to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from optrack.importers.names import clean_path

TITLE = re.compile(
    r"_+ (?P<title>ERROR collecting \S.*\.py|\S+\.py"
    r"|(?:ERROR at \w+ of )?(?:\w+\.){0,20}[Tt]est\w*(?:\[.*\]| [(\[].*)?) _+"
)
_PARTS = re.compile(r"(?:ERROR at (\w+) of )?([\w.]+)(\[.*\])?")


def _title_of(test: str) -> str:
    name, bracket, parameters = test.partition("[")
    return ".".join(part for part in name.split("::") if not part.endswith(".py")) + bracket + parameters


def match_sections(sections: list[tuple[str, int]], tests: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Each section's test and text. Tests of one name in several files are told apart by their order."""
    by_title: dict[str, list[str]] = defaultdict(list)
    for test in tests if sections else ():
        by_title[_title_of(test)].append(test)
    used: dict[tuple[str | None, str], int] = defaultdict(int)
    # A test's own failure says more than the error in its teardown, which pytest lists first.
    for title, text in sorted(sections, key=lambda section: section[0].startswith("ERROR at ")):
        if title.startswith("ERROR collecting "):
            yield clean_path(title.removeprefix("ERROR collecting ")), text
        elif not title.endswith(".py") and (parts := _PARTS.match(title)):
            phase, name, parameters = parts.groups("")
            candidates = by_title.get(name + parameters) or [name.replace(".", "::") + parameters]
            yield candidates[min(used[phase, name + parameters], len(candidates) - 1)], text
            used[phase, name + parameters] += 1
