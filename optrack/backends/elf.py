"""The sections of an ELF file: .so, cubin, hsaco and zebin all are one."""

import io
import re
import struct
from functools import lru_cache

ELF_MAGIC = b"\x7fELF"


# A binary is read for its hash and then for its statistics, and each reading takes milliseconds.
@lru_cache(maxsize=64)
def elf_sections(content: bytes) -> tuple[tuple[str, bytes], ...]:
    """Empty if it is no whole ELF file. A section that takes no room in the file is given as its size."""
    from elftools.elf.elffile import ELFFile

    try:
        headers = [(each.name, each.header) for each in ELFFile(io.BytesIO(content)).iter_sections()]
    except Exception:
        # A compiler that has gone bad can write anything, and pyelftools then raises errors of many kinds.
        return ()
    sections = []
    for name, header in headers:
        start, size = header["sh_offset"], header["sh_size"]
        if header["sh_type"] == "SHT_NOBITS":
            sections.append((name, str(size).encode()))
        elif start + size <= len(content):
            sections.append((name, content[start : start + size]))
        else:
            return ()
    return tuple(sections)


def undefined_symbols(content: bytes) -> list[str]:
    """Those that the code or the data of a 64-bit file refers to."""
    sections = dict(elf_sections(content))

    def entries(section: str, layout: str) -> list[tuple[int, ...]]:
        body = sections.get(section, b"")
        return list(struct.iter_unpack(layout, body[: len(body) - len(body) % struct.calcsize(layout)]))

    relocations = filter(None, (re.match(r"\.rel(a?)\.(?:text|data).*", name) for name in sections))
    used = {symbol for found in relocations for (symbol,) in entries(found[0], "<12xI8x" if found[1] else "<12xI")}
    symbols, names = entries(".symtab", "<I2xH16x"), sections.get(".strtab", b"")
    starts = (start for number, (start, section) in enumerate(symbols) if start and not section and number in used)
    return sorted({names[start:].partition(b"\0")[0].decode(errors="replace") for start in starts})


def code_size(sections: dict[str, bytes]) -> int:
    """With the functions that a kernel calls, which have sections of their own."""
    return sum(len(body) for name, body in sections.items() if name.startswith(".text"))
