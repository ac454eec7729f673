"""The parts of a native binary that decide what it computes."""

import re

from optrack.backends.sections import elf_sections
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
_SECTION_NOISE = {name: noise.encode() for backend in BACKENDS for name, noise in backend.section_noise.items()}


def normalize_elf(content: bytes) -> bytes:
    if not (sections := elf_sections(content)):
        return content
    return b"".join(
        name.encode() + (re.sub(_SECTION_NOISE[name], b"", body) if name in _SECTION_NOISE else body)
        for name, body in sections
        if not any(part in name for part in _SKIPPED_SECTIONS)
    )
