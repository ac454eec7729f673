"""NVIDIA's native binary: an ELF file whose `.nv.info` sections hold each function's attributes."""

import re
import struct
from collections.abc import Iterator

from optrack.backends.elf import code_size, elf_sections
from optrack.model.kernels import Build, Stats

_WARP_SIZE = 32
#: Only attributes of this format have a body, whose size their header gives.
_SIZED = 4
_FRAME_SIZE, _REGISTER_COUNT, _ANNOTATIONS = 0x11, 0x2F, 0x55
_SPILL_ANNOTATION = b"\x01\0\0\0"


def _attributes(section: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + 4 <= len(section):
        form, attribute, size = struct.unpack_from("<BBH", section, offset)
        offset += 4
        if form == _SIZED:
            yield attribute, section[offset : offset + size]
            offset += size


def statistics(name: str, binary: bytes, build: Build, log: str | None) -> Stats | None:
    sections = dict(elf_sections(binary))
    if not (code_bytes := code_size(sections)):
        return None
    found = [each for title, body in sections.items() if title.startswith(".nv.info") for each in _attributes(body)]

    def most(wanted: int) -> int | None:
        # The function's symbol comes before the value.
        return max((int.from_bytes(body[4:8], "little") for kind, body in found if kind == wanted), default=None)

    frame = most(_FRAME_SIZE)
    spills: bool | None
    if stores := re.findall(r"(\d+) bytes spill stores", log or ""):
        spills = any(map(int, stores))
    elif any(kind == _ANNOTATIONS and body.startswith(_SPILL_ANNOTATION) for kind, body in found):
        spills = True
    else:
        # The frame holds local arrays as well as spills.
        spills = False if frame == 0 else None
    return Stats(
        code_bytes=code_bytes,
        registers=most(_REGISTER_COUNT),
        # The frame's size and not the log's traffic, so that a run with no log has the same unit.
        spill_bytes=None if spills is None else frame if spills else 0,
        simd=_WARP_SIZE,
        shared_bytes=build.shared_bytes,
        spills=spills,
    )
