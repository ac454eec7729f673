"""The sections of an ELF file: .so, cubin, hsaco and zebin all are one."""

import io
from functools import lru_cache

ELF_MAGIC = b"\x7fELF"


# A binary is hashed and then measured.
@lru_cache(maxsize=16)
def elf_sections(content: bytes) -> tuple[tuple[str, bytes], ...]:
    """Empty if it is no whole ELF file. A section that takes no room in the file is given as its size."""
    if not content.startswith(ELF_MAGIC):
        return ()
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    found = []
    try:
        for section in ELFFile(io.BytesIO(content)).iter_sections():
            start, size = section["sh_offset"], section["sh_size"]
            if section["sh_type"] == "SHT_NOBITS":
                found.append((section.name, str(size).encode()))
            elif start + size > len(content):
                return ()
            else:
                found.append((section.name, content[start : start + size]))
    except (ELFError, ValueError, OverflowError, AssertionError, AttributeError, RecursionError):
        # A compiler that has gone bad can write anything.
        return ()
    return tuple(found)


def code_size(sections: dict[str, bytes]) -> int:
    """With the functions that a kernel calls, which have sections of their own."""
    return sum(len(body) for name, body in sections.items() if name.startswith(".text"))
