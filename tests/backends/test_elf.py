"""The sections of real ELF files, held to what binutils says of them."""

import io
import random
import re
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from real import tool

from optrack.backends.elf import elf_sections
from optrack.backends.ocloc import OCLOC

pytestmark = pytest.mark.tools


def by_readelf(content):
    Path("file.elf").write_bytes(content)
    listed = subprocess.run([tool("readelf"), "-SW", "file.elf"], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"(?m)^ +\[ *\d+\] (\S*) +(.+?) +[0-9a-f]{8,16} ([0-9a-f]{6}) ([0-9a-f]{6}) ", listed)
    return tuple(
        (name, str(int(size, 16)).encode() if kind == "NOBITS" else content[int(start, 16) :][: int(size, 16)])
        for name, kind, start, size in rows
    )


def test_the_binaries_of_both_vendors(built, intel_kernels, nvidia_kernels):
    binaries = [file.read_bytes() for file in nvidia_kernels.glob("*/*.cubin")]
    binaries += [built(OCLOC, igc, intel_kernels, "add", arch="pvc").binary for igc in ("igc-old", "igc-new")]
    assert len(binaries) > 4 and all(elf_sections(each) == by_readelf(each) != () for each in binaries)


@pytest.mark.parametrize("form", ["elf32-little", "elf32-big", "elf64-little", "elf64-big"])
def test_each_width_and_byte_order(form):
    Path("code").write_bytes(b"some code")
    subprocess.run([tool("objcopy"), "-I", "binary", "-O", form, "code", "code.o"], check=True)
    content = Path("code.o").read_bytes()
    assert elf_sections(content) == by_readelf(content) and dict(elf_sections(content))[".data"] == b"some code"


def test_more_sections_than_the_header_can_count():
    source = "".join(f".section .s{number}\n.byte 7\n" for number in range(66_000))
    subprocess.run([tool("as"), "-o", "many.o"], input=source, text=True, check=True)
    sections = dict(elf_sections(Path("many.o").read_bytes()))
    assert sections[".s0"] == sections[".s65999"] == b"\x07"


def test_a_cut_file_has_no_sections_and_a_damaged_one_raises_nothing(nvidia_kernels):
    content, chance = next(nvidia_kernels.glob("*/add.cubin")).read_bytes(), random.Random(0)
    header = ELFFile(io.BytesIO(content)).header
    table = range(header.e_shoff, header.e_shoff + header.e_shnum * header.e_shentsize)
    assert not any(elf_sections(content[:size]) for size in range(0, table.stop - header.e_shentsize, 7))
    readable = set()
    for _ in range(500):
        damaged = bytearray(content)
        for place in chance.sample([*range(64), *table], 3):
            damaged[place] = chance.randrange(256)
        readable.add(bool(elf_sections(bytes(damaged))))
    assert readable == {True, False}
