"""Intel's native binary: an ELF file whose `.ze_info` section describes each kernel in YAML."""

import re
from typing import Any

from optrack.backends import spirv
from optrack.backends.elf import code_size, elf_sections, undefined_symbols
from optrack.model.kernels import Build, Stats
from optrack.model.stack import version_key

#: The version of the format of `.ze_info`, which moves with IGC's.
VERSION_LINE = r"(?m)^version *:.*\n"
#: From this version of `.ze_info` on, a kernel that states no `spill_size` has no spills.
_STATES_SPILL_SIZE = (1, 39)
#: The lists of arguments are most of the text, and hold no statistic.
_ARGUMENTS = re.compile(rb"(?m)^( *)(?:\w*payload_arguments|binding_table_indices|args_info):\n(?:\1 .*\n)*")
_ARCHIVE_MAGIC = b"!<arch>\n"
#: The driver fills these in as it loads a binary.
_DRIVERS_SYMBOLS = re.compile(r"_*INTEL_\w+|__SubDeviceID|__MaxHWThreadIDPerSubDevice")


def _first_binary(content: bytes) -> bytes:
    """For a family of devices, such as dg2, ocloc writes an archive with one binary for each."""
    if not content.startswith(_ARCHIVE_MAGIC):
        return content
    member = re.search(rb"(\d+) *`\n(?=\x7fELF)", content)
    return content[member.end() : member.end() + int(member[1][-10:])] if member else content


def embedded_spirv(content: bytes) -> bytes | None:
    return dict(elf_sections(content)).get(".spv")


def unresolved(binary: bytes) -> list[str]:
    """IGC leaves a function that it cannot find to the driver's linker, and Triton gives that nothing to link with."""
    return [name for name in undefined_symbols(_first_binary(binary)) if not _DRIVERS_SYMBOLS.fullmatch(name)]


def _spills_unsaid(kernels: list[Any], module: bytes | None) -> bool | None:
    """An old IGC warns of only some spills, but sets scratch memory aside for all of them."""
    buffers = [buffer for kernel in kernels for buffer in kernel.get("per_thread_memory_buffers", ())]
    usages = {buffer["usage"] for buffer in buffers if buffer["type"] == "scratch"} - {"private_space"}
    if not usages:
        return False
    # One space may hold private arrays as well as spills.
    return True if "spill_fill_space" in usages or (module and not spirv.has_private_memory(module)) else None


def _read(info: Any, sections: dict[str, bytes], name: str, build: Build, log: str | None) -> Stats:
    kernels = [kernel for kernel in info["kernels"] if kernel["name"] == name] or info["kernels"]

    def most(field: str) -> int:
        return max(int(kernel["execution_env"].get(field, 0)) for kernel in kernels)

    estimate = max(map(int, re.findall(r"spilled around (\d+)", log or "")), default=None)
    spills: bool | None = bool(most("spill_size") or estimate)
    if not spills and version_key(str(info.get("version"))) < _STATES_SPILL_SIZE:
        spills = _spills_unsaid(kernels, sections.get(".spv"))
    return Stats(
        code_bytes=code_size(sections),
        registers=most("grf_count") or None,
        spill_bytes=most("spill_size") or (0 if spills is False else None),
        simd=most("simd_size") or None,
        # One Triton reserves it at the launch, and another declares the same bytes in the module.
        shared_bytes=max(most("slm_size"), build.shared_bytes or 0) or build.shared_bytes,
        spills=spills,
        spill_estimate=estimate,
    )


def statistics(name: str, binary: bytes, build: Build, log: str | None) -> Stats | None:
    import yaml

    sections = dict(elf_sections(_first_binary(binary)))
    if not code_size(sections):
        return None
    # PyYAML may have been built without libyaml.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        info = yaml.load(_ARGUMENTS.sub(b"", sections[".ze_info"]), loader)
        return _read(info, sections, name, build, log)
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        # The driver could load no kernel from it either.
        return None
