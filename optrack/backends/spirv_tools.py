"""SPIR-V as a stage, and SPIRV-Tools, which may be older than the module that they are given."""

import re
import struct

from optrack.backends import spirv
from optrack.backends.interface import Disassembler, RunOn, Stage

_OP_CAPABILITY = 17
#: OpGroupDecorate takes any number of ids and defines none. Its first id, from here up, says what it stands in for.
_STAND_IN, _FIRST_MARK = 74, 4_000_000_000
_PREDICATED_IO = 6257
#: By opcode: the name, how many operands are ids, and whether the first two are a result's type and id.
_NAMED = {6258: ("OpPredicatedLoadINTEL", 5, True), 6259: ("OpPredicatedStoreINTEL", 3, False)}
_MOST_ROUNDS = 50

Instruction = tuple[int, tuple[int, ...]]


def _advice(capability: int | None) -> str:
    if capability == _PREDICATED_IO:
        return "predicated loads and stores (capability 6257) need SPIRV-Tools 2026.3 or later"
    return f"{f'capability {capability}' if capability else 'this module'} needs a newer SPIRV-Tools"


def _encoded(position: int, instruction: Instruction, refused: bool) -> bytes:
    opcode, operands = instruction
    if refused:
        ids = operands[: _NAMED[opcode][1]] if opcode in _NAMED else ()
        opcode, operands = _STAND_IN, (_FIRST_MARK + position, *ids)
    return struct.pack(f"<{len(operands) + 1}I", (len(operands) + 1) << 16 | opcode, *operands)


def _written(instruction: Instruction, ids: list[str]) -> str:
    opcode, operands = instruction
    if opcode == _OP_CAPABILITY and operands:
        return f"OpCapability {operands[0]} ; {_advice(operands[0])}"
    name, _, has_result = _NAMED.get(opcode, (f"OpUnknown({opcode})", 0, False))
    words = [*ids, *map(str, operands[len(ids) :])]
    return " ".join([words[1], "=", name, words[0], *words[2:]] if has_result and words[1:] else [name, *words])


def _listing_around(content: bytes, run: RunOn) -> str | None:
    """spirv-dis gives up at the first word that it does not know.

    Each instruction that it refuses is swapped for one that it knows, and written back into its listing. The rest thus
    reads as in any other module, and the two can be diffed.
    """
    instructions = (
        [] if spirv.flaw(content) else [(op, tuple(words[1:])) for op, _, words in spirv.instructions(content)]
    )
    refused: set[int] = set()
    for _ in range(_MOST_ROUNDS if instructions else 0):
        parts = (_encoded(position, each, position in refused) for position, each in enumerate(instructions))
        if (done := run(content[: spirv.HEADER_BYTES] + b"".join(parts))) is None:
            break
        if done.returncode == 0:
            return re.sub(
                r"(?m)^OpGroupDecorate %(4\d{9})(.*)",
                lambda line: _written(instructions[int(line[1]) - _FIRST_MARK], line[2].split()),
                done.stdout,
            )
        # It counts instructions from 1.
        error = re.match(r"error: (\d+): Invalid (opcode|[\w ]+ operand)", done.stderr)
        if not error or not 0 < int(error[1]) <= len(instructions):
            break
        position = int(error[1]) - 1
        refused.add(position)
        if error[2] == "opcode":
            refused.update(n for n, (opcode, _) in enumerate(instructions) if opcode == instructions[position][0])
    return None


def too_old(complaint: str) -> str | None:
    """Words for a complaint that is about the validator's age, and says nothing of the module."""
    match = re.search(r"Invalid capability operand: (\d+)", complaint)
    return match and f"not checked; {_advice(int(match[1]))}"


def gist_of(complaint: str) -> str:
    """Without the place, the ids and the quoted instruction, which differ between two modules with the same flaw."""
    return re.sub(r"^error: (line )?\d+: |'?\d+\[%[^]]*\]'?|%\w+|(?<=<id> )'?\d+'?", "", complaint.partition("\n")[0])


_DEBUG_LINES = r"(?m)^.*\b(OpString|OpSource|OpLine|OpNoLine|OpModuleProcessed|OpExtInst .* Debug\w+)\b.*\n"
SPIRV = Stage(
    "spv",
    "SPIR-V",
    strip=spirv.without_debug,
    # spirv-dis names a constant after its value, as in %uint_5, so only bare numbers are noise.
    numbered=r"(%)\d+\b",
    disassemblers=(Disassembler(("spirv-dis", "--no-header", "--no-indent"), _DEBUG_LINES, fallback=_listing_around),),
    validator=("spirv-val",),
)
