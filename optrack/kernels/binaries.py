"""The parts of a native binary or a SPIR-V module that decide what it computes."""

import struct
from collections.abc import Iterator

# A zebin also embeds the SPIR-V and the build options that it was made from.
_SKIPPED_SECTIONS = ("debug", ".note", ".symtab", ".strtab", ".shstrtab", ".comment", ".spv", ".misc", ".visaasm")
_NO_BITS = 8

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_SPIRV_HEADER_WORDS = 5
# OpSourceContinued, OpSource, OpString, OpLine, OpNoLine, OpModuleProcessed
_SPIRV_DEBUG_OPCODES = {2, 3, 7, 8, 317, 330}
_OP_EXT_INST_IMPORT, _OP_EXT_INST = 11, 12


def elf_sections(content: bytes) -> Iterator[tuple[str, bytes]]:
    """The sections of a 64-bit little-endian ELF file: .so, cubin, hsaco and zebin all are."""
    (table,) = struct.unpack_from("<Q", content, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", content, 0x3A)
    headers = [struct.unpack_from("<IIQQQQ", content, table + index * entry_size) for index in range(count)]
    names_offset = headers[names_index][4]
    for name_offset, section_type, _flags, _address, offset, size in headers:
        start = names_offset + name_offset
        name = content[start : content.index(b"\0", start)].decode(errors="replace")
        yield name, str(size).encode() if section_type == _NO_BITS else content[offset : offset + size]


def normalize_elf(content: bytes) -> bytes:
    if not content.startswith(b"\x7fELF\x02\x01"):
        return content
    try:
        sections = list(elf_sections(content))
    except (struct.error, ValueError, IndexError, OverflowError):
        # A compiler that has gone bad can write anything.
        return content
    kept = [name.encode() + body for name, body in sections if not any(part in name for part in _SKIPPED_SECTIONS)]
    return b"".join(kept)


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
