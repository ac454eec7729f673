"""SPIR-V as a stage: what in a module decides what it computes, and the tools that read it."""

import struct

from optrack.backends.interface import Disassembler, Stage

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_SPIRV_HEADER_WORDS = 5
# OpSourceContinued, OpSource, OpString, OpLine, OpNoLine, OpModuleProcessed
_SPIRV_DEBUG_OPCODES = {2, 3, 7, 8, 317, 330}
_OP_EXT_INST_IMPORT, _OP_EXT_INST = 11, 12


def normalize_spirv(content: bytes) -> bytes:
    if not content.startswith(_SPIRV_MAGIC):
        return content
    kept, debug_sets = [content[:8]], set()
    offset = 4 * _SPIRV_HEADER_WORDS
    while offset + 4 <= len(content):
        opcode, words = struct.unpack_from("<HH", content, offset)
        instruction = content[offset : offset + 4 * max(words, 1)]
        offset += len(instruction)
        if opcode == _OP_EXT_INST_IMPORT and b"debug" in instruction.lower():
            debug_sets.add(instruction[4:8])
        elif opcode not in _SPIRV_DEBUG_OPCODES and not (opcode == _OP_EXT_INST and instruction[12:16] in debug_sets):
            kept.append(instruction)
    return b"".join(kept)


SPIRV = Stage(
    "spv",
    "SPIR-V",
    strip=normalize_spirv,
    # spirv-dis names a constant after its value, as in %uint_5, so only bare numbers are noise.
    numbered=r"(%)\d+\b",
    disassemblers=(
        Disassembler(
            ("spirv-dis", "--no-header", "--no-indent"),
            r"(?m)^.*\b(OpString|OpSource|OpLine|OpNoLine|OpModuleProcessed|OpExtInst .* Debug\w+)\b.*\n",
        ),
    ),
    validator=("spirv-val",),
)
