"""Lists a SPIR-V module that is newer than the installed spirv-dis, which gives up at the first word it does not know.

Run as `spirv_listing.py spirv-dis [OPTION]... FILE`. Each instruction that the tool refuses is swapped for one that it
knows, and written back into its listing. The rest thus reads as in any other module, and the two can be diffed.
"""

import re
import struct
import subprocess
import sys
from pathlib import Path

_HEADER_WORDS = 5
_OP_CAPABILITY = 17
#: OpGroupDecorate takes any number of ids and defines none. Its first id, from here up, says what it stands in for.
_STAND_IN, _FIRST_MARK = 74, 4_000_000_000
_PREDICATED_IO = 6257
#: By opcode: the name, how many operands are ids, and whether the first two are a result's type and id.
_NAMED = {6258: ("OpPredicatedLoadINTEL", 5, True), 6259: ("OpPredicatedStoreINTEL", 3, False)}
_MOST_ROUNDS = 50

Instruction = tuple[int, tuple[int, ...]]


def advice(capability: int | None) -> str:
    if capability == _PREDICATED_IO:
        return "predicated loads and stores (capability 6257) need SPIRV-Tools 2026.3 or later"
    return f"{f'capability {capability}' if capability else 'this module'} needs a newer SPIRV-Tools"


def _instructions(content: bytes) -> list[Instruction] | None:
    """None if the module is not whole."""
    words = struct.unpack_from(f"<{len(content) // 4}I", content)
    found, at = [], _HEADER_WORDS
    while at < len(words) and (length := words[at] >> 16):
        found.append((words[at] & 0xFFFF, words[at + 1 : at + length]))
        at += length
    return found if 4 * at == len(content) else None


def _encoded(position: int, instruction: Instruction, refused: bool) -> bytes:
    opcode, operands = instruction
    if refused:
        ids = operands[: _NAMED[opcode][1]] if opcode in _NAMED else ()
        opcode, operands = _STAND_IN, (_FIRST_MARK + position, *ids)
    return struct.pack(f"<{len(operands) + 1}I", (len(operands) + 1) << 16 | opcode, *operands)


def _written(instruction: Instruction, ids: list[str]) -> str:
    opcode, operands = instruction
    if opcode == _OP_CAPABILITY and operands:
        return f"OpCapability {operands[0]} ; {advice(operands[0])}"
    name, _, has_result = _NAMED.get(opcode, (f"OpUnknown({opcode})", 0, False))
    words = [*ids, *map(str, operands[len(ids) :])]
    return " ".join([words[1], "=", name, words[0], *words[2:]] if has_result and words[1:] else [name, *words])


def listing(command: list[str], content: bytes) -> str | None:
    instructions = _instructions(content) or []
    refused: set[int] = set()
    for _ in range(_MOST_ROUNDS if instructions else 0):
        parts = (_encoded(position, each, position in refused) for position, each in enumerate(instructions))
        done = subprocess.run(
            [*command, "-"], input=content[: 4 * _HEADER_WORDS] + b"".join(parts), capture_output=True
        )
        if done.returncode == 0:
            return re.sub(
                r"(?m)^OpGroupDecorate %(4\d{9})(.*)",
                lambda line: _written(instructions[int(line[1]) - _FIRST_MARK], line[2].split()),
                done.stdout.decode(errors="replace"),
            )
        # It counts instructions from 1.
        error = re.match(rb"error: (\d+): Invalid (opcode|[\w ]+ operand)", done.stderr)
        if not error or not 0 < int(error[1]) <= len(instructions):
            break
        position = int(error[1]) - 1
        refused.add(position)
        if error[2] == b"opcode":
            refused.update(n for n, (opcode, _) in enumerate(instructions) if opcode == instructions[position][0])
    return None


if __name__ == "__main__":
    text = listing(sys.argv[1:-1], Path(sys.argv[-1]).read_bytes())
    sys.stdout.buffer.write((text or "").encode())
    sys.exit(text is None)
