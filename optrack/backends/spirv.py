"""SPIR-V as a stage: what in a module decides what it computes, and the tools that read it."""

import re
import sys

from optrack.backends import spirv_listing
from optrack.backends.interface import Disassembler, Stage

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_SPIRV_HEADER_WORDS = 5
# OpSourceContinued, OpSource, OpString, OpLine, OpNoLine, OpModuleProcessed
_SPIRV_DEBUG_OPCODES = {2, 3, 7, 8, 317, 330}
_OP_EXT_INST_IMPORT, _OP_EXT_INST = 11, 12
_MAY_BE_DEBUG = {*_SPIRV_DEBUG_OPCODES, _OP_EXT_INST_IMPORT, _OP_EXT_INST}


def normalize_spirv(content: bytes) -> bytes:
    if not content.startswith(_SPIRV_MAGIC):
        return content
    kept, debug_sets = [content[:8]], set()
    words = memoryview(content)[: len(content) & ~3].cast("I")
    # Whole stretches are copied at once, since a recompile hashes thousands of modules before it starts.
    at = stretch = _SPIRV_HEADER_WORDS
    end = len(words)
    while at < end:
        opcode, following = words[at] & 0xFFFF, at + (words[at] >> 16 or 1)
        if opcode in _MAY_BE_DEBUG:
            instruction = content[4 * at : 4 * following]
            if is_import := opcode == _OP_EXT_INST_IMPORT and b"debug" in instruction.lower():
                debug_sets.add(instruction[4:8])
            if (
                is_import
                or opcode in _SPIRV_DEBUG_OPCODES
                or (opcode == _OP_EXT_INST and instruction[12:16] in debug_sets)
            ):
                kept.append(content[4 * stretch : 4 * at])
                stretch = following
        at = following
    kept.append(content[4 * stretch : 4 * at])
    return b"".join(kept)


def too_old(complaint: str) -> str | None:
    """Words for a complaint that is about the validator's age, and says nothing of the module."""
    match = re.search(r"Invalid capability operand: (\d+)", complaint)
    return match and f"not checked; {spirv_listing.advice(int(match[1]))}"


def gist_of(complaint: str) -> str:
    """Without the place, the ids and the quoted instruction, which differ between two modules with the same flaw."""
    return re.sub(r"^error: (line )?\d+: |'?\d+\[%[^]]*\]'?|%\w+|(?<=<id> )'?\d+'?", "", complaint.partition("\n")[0])


_DISASSEMBLE = ("spirv-dis", "--no-header", "--no-indent")
_DEBUG_LINES = r"(?m)^.*\b(OpString|OpSource|OpLine|OpNoLine|OpModuleProcessed|OpExtInst .* Debug\w+)\b.*\n"
SPIRV = Stage(
    "spv",
    "SPIR-V",
    strip=normalize_spirv,
    # spirv-dis names a constant after its value, as in %uint_5, so only bare numbers are noise.
    numbered=r"(%)\d+\b",
    disassemblers=(
        Disassembler(_DISASSEMBLE, _DEBUG_LINES),
        Disassembler((sys.executable, "-I", spirv_listing.__file__, *_DISASSEMBLE), _DEBUG_LINES),
    ),
    validator=("spirv-val",),
)
