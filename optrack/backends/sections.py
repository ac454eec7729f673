"""The sections of an ELF file: .so, cubin, hsaco and zebin all are one.

pyelftools would take 7 ms for each file, which is half of what optrack spends on replaying a launch.
"""

import struct
from collections.abc import Iterator

ELF_MAGIC = b"\x7fELF"
_BYTE_ORDERS = {1: "<", 2: ">"}
#: For 32 and for 64 bits. Of the file's header: where the table of sections is, the size of its entries, their number,
#: and which section holds their names. Of an entry: its name, type, offset, size and link.
_LAYOUTS = {1: ("32xI10x3H", "2I8x3I"), 2: ("40xQ10x3H", "2I16x2QI")}
_NO_BITS = 8
_IN_FIRST_ENTRY = 0xFFFF


def _sections(content: bytes) -> Iterator[tuple[str, bytes]]:
    header, entry = (_BYTE_ORDERS[content[5]] + layout for layout in _LAYOUTS[content[4]])
    table, step, count, names_index = struct.unpack_from(header, content)
    if not table or step < struct.calcsize(entry):
        return
    # Numbers that do not fit the header are in the first entry.
    *_, large_count, large_index = struct.unpack_from(entry, content, table)
    entries = [struct.unpack_from(entry, content, table + number * step) for number in range(count or large_count)]
    names = entries[large_index if names_index == _IN_FIRST_ENTRY else names_index][2]
    for name_at, kind, start, size, _ in entries:
        name = content[names + name_at : content.index(0, names + name_at)].decode(errors="replace")
        if kind != _NO_BITS and start + size > len(content):
            raise ValueError(f"the file ends inside {name}")
        yield name, str(size).encode() if kind == _NO_BITS else content[start : start + size]


def elf_sections(content: bytes) -> tuple[tuple[str, bytes], ...]:
    """Empty if it is no whole ELF file. A section that takes no room in the file is given as its size."""
    try:
        return tuple(_sections(content)) if content.startswith(ELF_MAGIC) else ()
    except (struct.error, LookupError, ValueError, OverflowError):
        # A compiler that has gone bad can write anything.
        return ()


def code_size(sections: dict[str, bytes]) -> int:
    """With the functions that a kernel calls, which have sections of their own."""
    return sum(len(body) for name, body in sections.items() if name.startswith(".text"))
