"""One stage of a case's kernels in two runs, line against line."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from optrack.kernels import ir
from optrack.model.results import Artifact

NOT_KEPT = "Only its hash was kept; `optrack run --keep all` keeps the text."


class Side(NamedTuple):
    #: None for a remark that is no line of the kernel.
    number: int | None
    text: str


class Row(NamedTuple):
    kind: Literal["title", "same", "differs"]
    left: Side | None
    right: Side | None


def _numbered(text: str) -> list[Side]:
    return [Side(number, line) for number, line in enumerate(text.expandtabs(4).splitlines(), start=1)]


def _alone(artifact: Artifact | None, text: str | None) -> list[Side]:
    return [] if artifact is None else [Side(None, NOT_KEPT)] if text is None else _numbered(text)


def _rows(stage: str, old: Artifact | None, new: Artifact | None, tool_folders: Sequence[str]) -> Iterator[Row]:
    yield Row("title", *(artifact and Side(None, f"{artifact.kernel}.{stage}") for artifact in (old, new)))
    new_text = ir.readable(new, tool_folders) if new else None
    old_text = new_text if old is new else ir.readable(old, tool_folders) if old else None
    if old is new or old_text is None or new_text is None:
        yield from (Row("same", *pair) for pair in zip_longest(_alone(old, old_text), _alone(new, new_text)))
        return
    left, right = _numbered(old_text), _numbered(new_text)
    for tag, *ends in ir.opcodes(stage, [side.text for side in left], [side.text for side in right]):
        for pair in zip_longest(left[ends[0] : ends[1]], right[ends[2] : ends[3]]):
            yield Row("same" if tag == "equal" else "differs", *pair)


def side_by_side(
    before: Sequence[Artifact], after: Sequence[Artifact], stage: str, tool_folders: Sequence[str] = ()
) -> list[Row]:
    """The kernels that differ, then those that both runs have."""
    old_hashes = {artifact.hash for artifact in before}
    common = [(artifact, artifact) for artifact in after if artifact.stage == stage and artifact.hash in old_hashes]
    pairs = (*ir.differing_pairs(before, after, stage), *common)
    return [row for old, new in pairs for row in _rows(stage, old, new, tool_folders)]
