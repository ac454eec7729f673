"""Reads what a release of IGC dumps as it builds a kernel, and says where two such builds part."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from optrack.model.text import listing, plural

_AFTER_A_PASS = re.compile(r"_(\d{4})_[A-Za-z]+_after_(.+)\.ll\Z")
_INSTRUCTION, _FUNCTION = re.compile(rb"(?m)^  [%a-z]"), re.compile(rb"(?m)^define [^@\n]*@([\w.$]+)")
_MACHINE_INSTRUCTION = re.compile(r"(?m)^(?:\([^)\n]*\))?[ \t]+([a-z]\w*)(.*)")
_SPILLED = re.compile(r"(?m)^//\.spill size (\d+)")
#: Two modules have parted once their sizes differ by this share, and by this many instructions.
_LEAST_SHARE, _LEAST_INSTRUCTIONS = 0.1, 10
_MOST_PASSES, _MOST_OPCODES = 4, 6


class Dump(NamedTuple):
    """The module after one pass."""

    name: str
    instructions: int
    functions: frozenset[str]


class Trace(NamedTuple):
    """IGC may start again with other settings when a kernel spills. This is its last try."""

    dumps: Sequence[Dump]
    #: Of the machine code. Empty if it did not get that far.
    opcodes: Counter[str]
    spilled_bytes: int
    #: It dumps its input first of all.
    began: bool


def variables(folder: Path) -> dict[str, str]:
    return {"IGC_ShaderDumpEnableAll": "1", "IGC_DumpToCustomDir": str(folder)}


def read(folder: Path) -> Trace:
    numbered = sorted((m[1], m[2], file) for file in folder.rglob("*.ll") if (m := _AFTER_A_PASS.search(file.name)))
    names = [name for _, name, _ in numbered]
    start = max((n for n in range(len(names)) if names[n : n + 3] == names[:3]), default=0)
    dumps = []
    for _, name, file in numbered[start:]:
        # A loop pass dumps only its loop.
        if functions := _FUNCTION.findall(text := file.read_bytes()):
            dumps.append(Dump(name, len(_INSTRUCTION.findall(text)), frozenset(map(bytes.decode, functions))))
    last = max(folder.rglob("*.asm"), key=lambda file: (file.stat().st_mtime_ns, len(file.name)), default=None)
    code = last.read_text(errors="replace") if last else ""
    opcodes = Counter(
        "spill or fill" if "scratch space" in rest else opcode for opcode, rest in _MACHINE_INSTRUCTION.findall(code)
    )
    return Trace(dumps, opcodes, int(match[1]) if (match := _SPILLED.search(code)) else 0, any(folder.rglob("*.spv")))


class _Stretch(NamedTuple):
    """The passes up to one that both builds have."""

    #: Of those passes, the one that changed the size most.
    name: str
    before: tuple[Dump, Dump]
    after: tuple[Dump, Dump]

    @property
    def gap(self) -> int:
        return self.after[1].instructions - self.after[0].instructions

    @property
    def added(self) -> int:
        return self.gap - (self.before[1].instructions - self.before[0].instructions)

    @property
    def apart(self) -> bool:
        return abs(self.gap) >= max(_LEAST_INSTRUCTIONS, _LEAST_SHARE * self.after[0].instructions)


def _shared(old: Trace, new: Trace) -> list[tuple[int, int]]:
    """The places of the passes that both have. Releases write a pass's name with other punctuation."""
    a, b = ([re.sub(r"[\W_]", "", dump.name).lower() for dump in side.dumps] for side in (old, new))
    blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    return [(i + n, j + n) for i, j, size in blocks for n in range(size)]


def _stretches(old: Trace, new: Trace) -> Iterator[_Stretch]:
    i, j = 0, 0
    for to_i, to_j in [*_shared(old, new), (len(old.dumps) - 1, len(new.dumps) - 1)]:
        moves = [
            (abs(dumps[n].instructions - dumps[n - 1].instructions), dumps[n].name)
            for dumps, start, end in ((new.dumps, j, to_j), (old.dumps, i, to_i))
            for n in range(start + 1, end + 1)
        ]
        if moves:
            name = max(moves, key=lambda move: move[0])[1]
            yield _Stretch(name, (old.dumps[i], new.dumps[j]), (old.dumps[to_i], new.dumps[to_j]))
        i, j = to_i, to_j


def _in_passes(old: Trace, new: Trace) -> tuple[str | None, str]:
    stretches = list(_stretches(old, new))
    sizes = f"{old.dumps[-1].instructions:,} → {new.dumps[-1].instructions:,} instructions"
    if not (stretches and stretches[-1].apart):
        return None, f"The last LLVM modules are about as large ({sizes}), so no pass stands out."
    # They may have been apart for a while before, where the releases do the same in another order.
    first = max((n + 1 for n, each in enumerate(stretches) if not each.apart), default=0)
    parting, by_pass = stretches[first], Counter[str]()
    for each in stretches[first:]:
        by_pass[each.name] += each.added
    said = f"The dumps part at {parting.name}"
    said += f" ({parting.after[0].instructions:,} → {parting.after[1].instructions:,} instructions)."
    was, now = (sorted(a.functions - b.functions) for a, b in zip(parting.after, parting.before, strict=True))
    if was != now:
        said += f" It brings in {listing(now) or 'no function'}, where it brought in {listing(was) or 'none'}."
    chief = sorted(by_pass.items(), key=lambda each: -abs(each[1]))[:_MOST_PASSES]
    shares = ", ".join(f"{name} {added:+,}" for name, added in chief if added)
    return (
        parting.name,
        f"{said} After the last pass it is {sizes}. The passes that move the difference most: {shares}.",
    )


def _in_machine_code(old: Trace, new: Trace) -> str:
    moved = {opcode: new.opcodes[opcode] - old.opcodes[opcode] for opcode in new.opcodes | old.opcodes}
    chief = sorted((each for each in moved.items() if each[1]), key=lambda each: (-abs(each[1]), each[0]))
    shares = ", ".join(f"{opcode} {added:+,}" for opcode, added in chief[:_MOST_OPCODES]) or "the same opcodes"
    said = f"Machine code: {old.opcodes.total():,} → {new.opcodes.total():,} instructions ({shares})."
    spills = f" Spilled: {old.spilled_bytes:,} → {new.spilled_bytes:,} bytes."
    return said + spills * bool(old.spilled_bytes or new.spilled_bytes)


def where_they_part(old: Trace, new: Trace) -> tuple[str | None, str]:
    """Of two builds that both gave code: the pass, if it is one, and what there is to say."""
    name, said = _in_passes(old, new)
    return name, f"{said} {_in_machine_code(old, new)}"


def where_it_stops(failing: Trace) -> tuple[str | None, str]:
    """IGC dumps after a pass, so a crash lies after the last dump. After an error it may go on for some passes."""
    if not failing.dumps:
        return None, "It stops as it translates the SPIR-V to LLVM IR, before its first pass."
    *earlier, last = (dump.name for dump in failing.dumps)
    return last, f"The last of {plural(len(failing.dumps), 'pass', 'passes')} to finish is {last}" + (
        f", after {' and '.join(earlier[-2:])}." if earlier else "."
    )
