"""Intel's offline compiler, called as Triton calls it. The work is done by whichever IGC it loads."""

import mmap
import re
import shutil
import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optrack.backends import intel_reports, spirv, zebin
from optrack.backends.interface import Compiler, Disassembler, build_with, field
from optrack.backends.tools import content_hash, remembered, run_tool
from optrack.model.kernels import NO_BINARY, Build, Stats
from optrack.model.stack import Stack, version_key

#: A header, the capabilities Addresses and Kernel, and OpenCL's memory model: enough to make ocloc load IGC.
_EMPTY_MODULE = struct.pack("<12I", spirv.MAGIC, 0x10000, 0, 1, 0, 0x20011, 4, 0x20011, 6, 0x3000E, 2, 2)
#: An ocloc may be built for only some devices, and loads nothing for the others.
_PROBED_DEVICES = ("pvc", "bmg", "dg2", "tgllp")
_LOADED = re.compile(r"(?m)calling init: (.*/(libigc|libocloc)\.so[^/\n]*)$")

_REGISTER_FLAG = re.compile(r"-cl-intel-\d+-GRF-per-thread|-cl-intel-enable-auto-large-GRF-mode")
#: Tritons up to this version put up with this many spilled bytes.
_LAST_TOLERANT, _TOLERATED_BYTES = (3, 8), 1000
#: Later ones put up with this many dwords a lane, except on an LTS driver.
_TOLERATED_DWORDS = 16
#: With more registers, a work-group can have no more warps than this.
_MOST_WARPS = 32
#: Where Triton calls ocloc itself, the versions before this one put up with none.
_FIRST_TOLERANT_OF_NATIVE_CODE = (3, 6)
#: From this version on, a build that fails is tried again too, since more registers need less scratch memory.
_FIRST_TO_RETRY_FAILURES = (3, 7, 1)
#: ocloc takes any device by its IP version, but people know these by name.
_DEVICE_NAMES = {"12.60.7": "pvc"}
#: Where Triton calls ocloc itself, it gives Meteor Lake-H a name that ocloc takes for another IP version.
_NATIVE_DEVICE_NAMES = {**_DEVICE_NAMES, "12.71.4": "mtl"}


def _loaded_libraries(program: str, env: Mapping[str, str]) -> dict[str, Path]:
    """Watches a real call, since a wrapper may set its own library path, and each ocloc asks for another name."""
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "empty.spv")
        module.write_bytes(_EMPTY_MODULE)
        watched = {**env, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/loader"}
        for device in _PROBED_DEVICES:
            command = [program, "compile", "-file", str(module), "-spirv_input", "-device", device, "-out_dir", folder]
            if run_tool(command, watched) is None:
                return {}
            for listing in Path(folder).glob("loader.*"):
                loaded = {name: path for path, name in _LOADED.findall(listing.read_text(errors="replace"))}
                if "libigc" in loaded:
                    return {name: Path(path).resolve() for name, path in sorted(loaded.items())}
    return {}


def version_of_igc(library: Path) -> str:
    """Debian names its 1.0 releases libigc.so.1.0.1, and a copy may have any name, but both state their source."""
    named = library.name.partition(".so.")[2].removesuffix("+0")
    if named.count(".") >= 2 and named != "1.0.1":
        return named

    def from_source_folder() -> str:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            match = re.search(rb"intel-graphics-compiler\d?-(\d+(?:\.\d+)+)(?:[+~][\w.+~]*)?/", content)
            return match[1].decode() if match else named or "local"

    return remembered("igc source version", [library], from_source_folder)


def _identify(program: str, env: Mapping[str, str]) -> Stack:
    if not (libraries := _loaded_libraries(program, env)):
        return {}
    igc, file = libraries["libigc"], Path(shutil.which(program, path=env.get("PATH")) or program)
    # With its IGC, since the ocloc on PATH need not load the one that the driver does.
    build = content_hash([file, *libraries.values()])
    return {"igc": version_of_igc(igc), "igc_build": content_hash([igc]), "ocloc_build": build}


def names_in_igc(program: str, env: Mapping[str, str]) -> list[str]:
    """All that may be one of its keys. IGC lists them nowhere, and a release ignores most of them."""
    library = _loaded_libraries(program, env)["libigc"]

    def names() -> str:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return b" ".join(sorted(set(re.findall(rb"\0([A-Z][A-Za-z0-9_]{3,60})(?=\0)", content)))).decode()

    return remembered("igc names", [library], names).split()


def build_on_path(env: Mapping[str, str]) -> str | None:
    """Of the ocloc that Intel's Triton runs to make native code, however broken it is."""
    program = shutil.which(OCLOC.program, path=env.get("PATH"))
    return program and (_identify(program, env).get("ocloc_build") or content_hash([Path(program)]))


def _arch(metadata: Mapping[str, Any], native: bool) -> str | None:
    named = field(metadata, str, "target", "arch", "arch") or field(metadata, str, "arch")
    if named and named != "unknown":
        return named
    # SYCL's number for an Intel GPU is its IP version, one byte up. Numbers of other devices have a high byte.
    number = field(metadata, int, "target", "arch", "architecture") or 0
    if not 1 << 30 <= number < 1 << 40:
        return None
    version = f"{number >> 30}.{number >> 22 & 0xFF}.{number >> 8 & 0x3F}"
    return (_NATIVE_DEVICE_NAMES if native else _DEVICE_NAMES).get(version, version)


def _build_of(metadata: Mapping[str, Any], module: bytes) -> Build:
    flags = field(metadata, str, "build_flags") or ""
    # Left alone, the option is "default", or in older Tritons the list of all its values.
    if metadata.get("grf_mode") == "default" or field(metadata, list, "grf_mode"):
        flags = _REGISTER_FLAG.sub("", flags)
    native = metadata.get("generate_native_code") is True
    build = build_with(metadata, " ".join(flags.split()), _arch(metadata, native))
    return build._replace(native=native, warps=field(metadata, int, "num_warps"), lts=field(metadata, bool, "is_lts"))


def _arguments(file: str, build: Build) -> list[str]:
    # An old ocloc has no -o, and writes another format unless it is told.
    output = ["-output", _stem(file), "-output_no_suffix", "--format", "zebin"]
    # Given two numbers of registers, IGC takes the smaller. The last is the one that the user added.
    overruled = _REGISTER_FLAG.findall(build.flags)[:-1]
    flags = _REGISTER_FLAG.sub("", build.flags, len(overruled)).strip() if overruled else build.flags
    options = ["-options", flags] if flags else []
    return ["compile", "-file", file, "-spirv_input", "-device", str(build.arch), *output, *options]


def _stem(file: str) -> str:
    # ocloc takes whatever follows a dot for a suffix of its own to replace.
    return Path(file).stem.replace(".", "_")


def _spills_too_much(build: Build, stats: Stats) -> bool:
    version = version_key(build.triton or "")[:2]
    if build.native and version and version < _FIRST_TOLERANT_OF_NATIVE_CODE:
        return bool(stats.spill_bytes or stats.spill_estimate)
    if stats.spill_bytes is None:
        # An old IGC states no bytes. Triton then finds none in native code, and otherwise asks the driver.
        return bool(stats.spills) and not build.native
    if version and version <= _LAST_TOLERANT:
        return stats.spill_bytes > _TOLERATED_BYTES
    if build.lts is False and stats.simd:
        return stats.spill_bytes // (4 * stats.simd) > _TOLERATED_DWORDS
    return stats.spill_bytes > 0


def _retry(build: Build, stats: Stats) -> Build | None:
    version = version_key(build.triton or "")
    recent = version[:2] > _LAST_TOLERANT
    if _REGISTER_FLAG.search(build.flags) or (recent and build.native and (build.warps or 0) > _MOST_WARPS):
        return None
    again = version >= _FIRST_TO_RETRY_FAILURES if stats == NO_BINARY else _spills_too_much(build, stats)
    registers = 512 if recent and build.arch == "cri" else 256
    return build._replace(flags=f"{build.flags} -cl-intel-{registers}-GRF-per-thread".strip()) if again else None


def _unpack(content: bytes) -> tuple[bytes, bytes | None]:
    module = zebin.embedded_spirv(content)
    return (module, content) if module else (content, None)


DISASSEMBLER = Disassembler(
    ("ocloc", "disasm", "-dump", "{}", "-file"),
    rf"{zebin.VERSION_LINE}| +$",
    # The same instructions can run with another number of registers, which only .ze_info shows.
    files=(".text*.asm", ".ze_info"),
)
OCLOC = Compiler(
    program="ocloc",
    stage="spv",
    identify=_identify,
    flaw=spirv.flaw,
    build_of=_build_of,
    arguments=_arguments,
    outputs=lambda file: (f"{_stem(file)}.bin", _stem(file), f"{_stem(file)}.ar"),
    statistics=zebin.statistics,
    unresolved=zebin.unresolved,
    retry=_retry,
    unpack=_unpack,
    described_beside=intel_reports.described_beside,
    places_in_errors=r" ?\(in file: .*\)|(?<=%)[\w.]+|, !dbg !\d+",
)
