"""Intel's native binary: an ELF file whose `.ze_info` section describes each kernel in YAML."""

import re
from typing import Any

from optrack.backends.elf import code_size, elf_sections
from optrack.model.kernels import Build, Stats
from optrack.model.stack import version_key

#: The version of the format of `.ze_info`, which moves with IGC's.
VERSION_LINE = r"(?m)^version *:.*\n"
#: From this version of `.ze_info` on, a kernel that states no `spill_size` has no spills.
_STATES_SPILL_SIZE = (1, 39)
#: The lists of arguments are most of the text, and hold no statistic.
_ARGUMENTS = re.compile(rb"(?m)^( *)(?:\w*payload_arguments|binding_table_indices|args_info):\n(?:\1 .*\n)*")
_ARCHIVE_MAGIC = b"!<arch>\n"


def _first_binary(content: bytes) -> bytes:
    """For a family of devices, such as dg2, ocloc writes an archive with one binary for each."""
    if not content.startswith(_ARCHIVE_MAGIC):
        return content
    member = re.search(rb"(\d+) *`\n(?=\x7fELF)", content)
    return content[member.end() : member.end() + int(member[1][-10:])] if member else content


def embedded_spirv(content: bytes) -> bytes | None:
    return dict(elf_sections(content)).get(".spv")


def _read(info: Any, code_bytes: int, name: str, build: Build, log: str | None) -> Stats:
    kernels = [kernel for kernel in info["kernels"] if kernel["name"] == name] or info["kernels"]

    def most(field: str) -> int:
        return max(int(kernel["execution_env"].get(field, 0)) for kernel in kernels)

    estimate = max(map(int, re.findall(r"spilled around (\d+)", log or "")), default=None)
    spills: bool | None
    if most("spill_size") or estimate:
        spills = True
    elif log is None and version_key(str(info.get("version"))) < _STATES_SPILL_SIZE:
        # Scratch memory holds private arrays as well as spills.
        spills = None if any(kernel.get("per_thread_memory_buffers") for kernel in kernels) else False
    else:
        spills = False
    return Stats(
        code_bytes=code_bytes,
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
    if not (code_bytes := code_size(sections)):
        return None
    # PyYAML may have been built without libyaml.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        info = yaml.load(_ARGUMENTS.sub(b"", sections[".ze_info"]), loader)
        return _read(info, code_bytes, name, build, log)
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        # The driver could load no kernel from it either.
        return None
