"""The parts of a native binary that decide what it computes."""

import struct
from collections.abc import Iterator

from optrack.backends.vendors import BACKENDS

_SKIPPED_SECTIONS = (
    "debug",
    ".note",
    ".symtab",
    ".strtab",
    ".shstrtab",
    ".comment",
    *(part for backend in BACKENDS for part in backend.skipped_sections),
)
_NO_BITS = 8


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
