"""The sections of an ELF file: .so, cubin, hsaco and zebin all are one."""

import io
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


def code_size(sections: dict[str, bytes]) -> int:
    """With the functions that a kernel calls, which have sections of their own."""
    return sum(len(body) for name, body in sections.items() if name.startswith(".text"))
