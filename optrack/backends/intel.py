"""Intel's GPUs, and their driver stack as the run's own environment would load it."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from optrack.backends.interface import Backend, Dumps
from optrack.backends.ocloc import DISASSEMBLER, OCLOC
from optrack.backends.spirv import SPIRV
from optrack.backends.tools import content_hash, output_of
from optrack.backends.zebin import VERSION_LINE

_OCLOC_PACKAGES = ("intel-ocloc",)
#: Releases after this build of ocloc go by its number, and older ones by their packages' Debian revision.
_LAST_BUILD_NAMED_BY_REVISION = 38308


def loaded_library(names: Sequence[str], env: Mapping[str, str]) -> Path | None:
    """Asks the dynamic loader itself, which lists what it would load and runs none of it."""
    program = shutil.which("true")
    for name in names if program else ():
        listing = output_of([str(program)], {**env, "LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name}) or ""
        if match := re.search(rf"^\s*{re.escape(name)} => (.+) \(0x", listing, re.MULTILINE):
            return Path(match[1]).resolve()
    return None


def _package_version(package: str) -> str | None:
    debian = output_of(["dpkg-query", "--show", "--showformat=${Version}", package])
    return debian or output_of(["rpm", "--query", "--queryformat=%{VERSION}-%{RELEASE}", package])


def _owner_version(library: Path) -> str | None:
    # Where /lib is a link to /usr/lib, dpkg knows a file by only one of its names.
    for path in (str(library), str(library).removeprefix("/usr")):
        if owner := output_of(["dpkg-query", "--search", path]):
            return _package_version(owner.partition(": ")[0])
    return output_of(["rpm", "--query", "--queryformat=%{VERSION}-%{RELEASE}", "--file", str(library)])


def _version(library: Path) -> tuple[str, bool]:
    """And whether a package owns it. For a build that was swapped in, the package manager would name another."""
    if version := _owner_version(library):
        return version, True
    return f"{library.name.partition('.so.')[2]}+local.{content_hash([library])[:8]}", False


def agama_of(igc_version: str | None, ocloc_version: str | None) -> str | None:
    build = re.match(r"\d+\.\d+\.(\d+)\.(\d+)", ocloc_version or "")
    if build and int(build[1]) > _LAST_BUILD_NAMED_BY_REVISION:
        return f"{build[1]}.{build[2]}"
    # Debian's own builds have revisions such as 1, which name no driver.
    revision = re.search(r"-(\d{3,})\b", igc_version or ocloc_version or "")
    return revision[1] if revision else None


def intel_stack(env: Mapping[str, str]) -> dict[str, str | None]:
    stack: dict[str, str | None] = {}
    if igc := loaded_library(("libigc.so.2", "libigc.so.1"), env):
        version, packaged = _version(igc)
        ocloc = next(filter(None, map(_package_version, _OCLOC_PACKAGES)), None)
        stack = {
            "igc": version,
            "igc_build": content_hash([igc]),
            "agama": agama_of(version if packaged else None, ocloc),
        }
    for name, library_name in (("runtime", "libze_intel_gpu.so.1"), ("level_zero", "libze_loader.so.1")):
        if library := loaded_library([library_name], env):
            stack[name] = _version(library)[0]
    return stack


BACKEND = Backend(
    device="xpu",
    binary_suffix="zebin",
    model_names=r"\bIntel\b.*\b(GPU|Graphics|Arc)\b|\bArc\b",
    never_falls_back=True,
    skip_platforms=("xpu",),
    versions=lambda installation: intel_stack(installation.env),
    masks=("ZE_AFFINITY_MASK",),
    cache_controls={"NEO_CACHE_PERSISTENT": "0", "SYCL_CACHE_PERSISTENT": "0"},
    cache_folders=("NEO_CACHE_DIR", "SYCL_CACHE_DIR"),
    toggles=(r"(IGC|NEO|SYCL|UR|ZE|ZES|ZET|DNNL|ONEDNN)_\w+", "NEOReadDebugKeys", "OverrideDefaultFP64Settings"),
    below_inductor=(r"(IGC|NEO|SYCL|UR|ZES|ZET|TRITON_INTEL_PREDICATED)(_\w+)?", "NEOReadDebugKeys"),
    places=("ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"),
    errors={
        "oom": r"OUT_OF_\w+_MEMORY",
        "compile_error": "MODULE_BUILD_FAILURE|PROGRAM_BUILD_FAILURE|ocloc`? failed",
        "driver_error": r"\b(?:UR|ZE)_RESULT_ERROR_\w+|\bPI_ERROR_\w+|Native API failed|level_zero backend failed",
    },
    stages=(SPIRV,),
    # A zebin also embeds the SPIR-V and the build options that it was made from.
    skipped_sections=(".spv", ".misc", ".visaasm"),
    section_noise={".ze_info": VERSION_LINE},
    disassemblers=(DISASSEMBLER,),
    compiler=OCLOC,
    dumps=Dumps(
        "SPIRVRunner and IGC dumps",
        ("spirv-runner", "igc"),
        {
            # Triton 3.6 takes the folder in the first, and later versions use the other two.
            "TRITON_XPU_DUMP_SPIRV_KERNEL_ARGS": "{}/spirv-runner",
            "TRITON_XPU_ENABLE_DUMP_SPIRV_KERNEL_ARGS": "1",
            "TRITON_XPU_DUMP_SPIRV_KERNEL_ARGS_DIR": "{}/spirv-runner",
            # Inductor's own launcher would go round Triton's, which does the dumping.
            "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
            "IGC_ShaderDumpEnable": "1",
            "IGC_DumpToCustomDir": "{}/igc",
        },
    ),
)
