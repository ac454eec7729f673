"""A kept kernel stage as text to read and to diff."""

import difflib
import itertools
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal

from optrack.backends.interface import Disassembler
from optrack.backends.pipeline import PIPELINE
from optrack.backends.tools import run_tool
from optrack.kernels.hashing import normalize
from optrack.model.results import Artifact
from optrack.model.text import hex_digest

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]
#: Past this many lines, the diff gives up precision to stay quick.
_EXACT_DIFF_LINES = 3_000
#: Setting a rewired line aside can pair its neighbours anew, and they are checked again this often.
_ALIGNMENTS = 4
_MLIR_OR_LLVM = r"([%!#]|\^bb|^(?=\d+:))(?:\d+\b)|(%[A-Za-z][\w.]*?)(?:_\d+)+\b"
_NEW_SCOPE = re.compile(r"^\s*(define|tt\.func|def|\.visible|\.func)\b|\bscf\.(for|while)\b|\^bb\d+\(")
_ASSIGNED = re.compile(r"(:\d+)? = ")


def _run_on(content: bytes, command: Sequence[str]) -> subprocess.CompletedProcess[str] | None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return run_tool([*command, file.name])


def validate(artifact: Artifact) -> str | None:
    """`valid`, or the complaint of the stage's validator. None if it has none installed, or was not kept."""
    command = PIPELINE[artifact.stage].validator
    done = _run_on(artifact.content, command) if command and artifact.content else None
    if done is None:
        return None
    return "valid" if done.returncode == 0 else (done.stderr + done.stdout).strip()


def _listing(content: bytes, tool: Disassembler, place: str) -> str | None:
    program, *arguments = tool.command
    with tempfile.TemporaryDirectory() as folder:
        command = [os.path.join(place, program), *(folder if part == "{}" else part for part in arguments)]
        done = _run_on(content, command)
        if done is None or done.returncode != 0:
            return tool.fallback(content, lambda other: _run_on(other, command)) if done else None
        if not tool.files:
            return done.stdout
        found = [sorted(Path(folder).glob(pattern)) for pattern in tool.files]
        # A version that cannot read the file may still exit with 0.
        return "".join(file.read_text(errors="replace") for files in found for file in files) if all(found) else None


def readable(artifact: Artifact, tool_folders: Sequence[str] = ()) -> str | None:
    """Without noise, and disassembled by a tool on PATH or in those folders. None when the stage was not kept."""
    if artifact.content is None:
        return None
    stage = PIPELINE[artifact.stage]
    if stage.strip is None:
        return normalize(stage.name, artifact.content).decode()
    for place, tool in product(("", *tool_folders), stage.disassemblers):
        listing = _listing(artifact.content, tool, place)
        if listing is not None and listing.count("\n") >= tool.least_lines:
            return re.sub(tool.noise, "", listing)
    return f"({len(artifact.content):,} bytes, hash {hex_digest(artifact.hash)}; no installed disassembler reads it)\n"


@cache
def _numbered(stage: str) -> re.Pattern[str]:
    return re.compile(PIPELINE[stage].numbered or _MLIR_OR_LLVM)


def unnumbered(stage: str, line: str) -> str:
    """A compiler numbers its values in order, so one new line renumbers the rest."""
    return _numbered(stage).sub(lambda match: match[match.lastindex or 0], line)


def _rewired_lines(stage: str, pairs: Sequence[tuple[str, str]]) -> list[int]:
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


def opcodes(stage: str, before: Sequence[str], after: Sequence[str]) -> list[Opcode]:
    """As difflib's, with lines that differ only by renumbering counted as equal, unless nothing else differs."""
    old, new = ([unnumbered(stage, line) for line in lines] for lines in (before, after))
    for _ in range(_ALIGNMENTS):
        codes = _opcodes(old, new)
        same = [(i + n, j + n) for tag, i, end, j, _ in codes if tag == "equal" for n in range(end - i)]
        if not (rewired := _rewired_lines(stage, [(before[i], after[j]) for i, j in same])):
            return _opcodes(before, after) if old == new else codes
        for position in rewired:
            # No line holds a newline, so this one now matches none.
            new[same[position][1]] += "\n"
    return _opcodes(old, new)


def _opcodes(old: Sequence[str], new: Sequence[str]) -> list[Opcode]:
    rough = max(len(old), len(new)) > _EXACT_DIFF_LINES
    return list(difflib.SequenceMatcher(None, old, new, autojunk=rough).get_opcodes())


def unified_diff(stage: str, before: str, after: str, context: int = 3) -> Iterator[str]:
    old, new = before.splitlines(), after.splitlines()
    codes = opcodes(stage, old, new)
    for position, (tag, old_start, old_end, new_start, new_end) in enumerate(codes):
        if tag != "equal":
            yield from ("-" + line for line in old[old_start:old_end])
            yield from ("+" + line for line in new[new_start:new_end])
            continue
        leading, trailing = context * (position > 0), context * (position < len(codes) - 1)
        same = [" " + line for line in new[new_start:new_end]]
        if len(same) > leading + trailing:
            gap = [f"@@ line {new_end - trailing + 1} @@"] if trailing else []
            same = [*same[:leading], *gap, *same[len(same) - trailing :]]
        yield from same


def differing_pairs(
    before: Sequence[Artifact], after: Sequence[Artifact], stage: str
) -> list[tuple[Artifact | None, Artifact | None]]:
    """The kernels that differ at a stage. Namesakes are paired, and the rest in order."""
    common = Counter(a.hash for a in before) & Counter(a.hash for a in after)
    old, new = ([a for a in side if a.stage == stage and a.hash not in common] for side in (before, after))
    pairs: list[tuple[Artifact | None, Artifact | None]] = []
    for one in list(old):
        if other := next((each for each in new if each.kernel == one.kernel), None):
            pairs.append((old.pop(old.index(one)), new.pop(new.index(other))))
    return [*pairs, *itertools.zip_longest(old, new)]
