"""What was changed in a kernel's text, in a form in which two kernels can have the same change."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from optrack.backends.pipeline import PIPELINE
from optrack.kernels import ir
from optrack.kernels.hashing import normalize

Key = TypeVar("Key", bound=Hashable)
#: Each line that only one side has, after a `-` or a `+`. The key is the line without its numbers.
Edit = Mapping[str, str]
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d+")
_WORD = re.compile(r"[A-Za-z]{2}")


def lines_of(stage: str, content: bytes) -> list[str]:
    """Without noise and boilerplate."""
    text, boilerplate = normalize(stage, content).decode(errors="replace"), PIPELINE[stage].boilerplate
    return [line for line in (re.sub(boilerplate, "", text) if boilerplate else text).splitlines() if line.strip()]


def edit_between(stage: str, before: Sequence[str], after: Sequence[str]) -> Edit:
    """A line that both sides have somewhere, such as a brace or a load, says nothing of what the change is."""
    old, new = ([(ir.unnumbered(stage, line.strip()), line.strip()) for line in side] for side in (before, after))
    edit: dict[str, str] = {}
    for sign, own, other in (("-", old, dict(new)), ("+", new, dict(old))):
        for key, line in own:
            if key not in other and _WORD.search(line):
                edit.setdefault(sign + _NUMBER.sub("", key), f"{sign} {line}")
    return edit


class Shared(NamedTuple):
    #: The changed lines of the one that has the fewest.
    lines: list[str]
    #: How many have changes that not all have.
    with_more: int


def share_out(edits: Mapping[Key, Edit]) -> list[tuple[list[Key], Shared]]:
    """Each goes to one group: that of the changed line which most of them have, and so on with the rest."""
    left, groups = {key: edit for key, edit in edits.items() if edit}, []
    counts = Counter(line for edit in left.values() for line in edit)
    while left:
        line = max(counts, key=counts.__getitem__)
        members = {key: left.pop(key) for key in [key for key, edit in left.items() if line in edit]}
        for edit in members.values():
            counts.subtract(edit.keys())
        least = min(members.values(), key=len)
        common = [text for key, text in least.items() if all(key in edit for edit in members.values())]
        with_more = sum(len(edit) > len(common) for edit in members.values())
        groups.append((list(members), Shared(common if with_more < len(members) else [*least.values()], with_more)))
        counts = +counts
    moved = [key for key, edit in edits.items() if not edit]
    return groups + [(moved, Shared([], 0))] * bool(moved)
