"""The CPU, and the C++ compiler that Inductor would call."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from optrack.backends.interface import Backend, Disassembler
from optrack.backends.tools import content_hash, first_match, output_of


def model_name() -> str:
    return first_match("/proc/cpuinfo", r"^model name\s*:(.*)") or "CPU"


def compiler_name(env: Mapping[str, str]) -> str:
    return env.get("CXX", "g++")


def compiler_stack(env: Mapping[str, str]) -> dict[str, str | None]:
    program = shutil.which(compiler_name(env), path=env.get("PATH"))
    version = program and output_of([program, "--version"], env)
    if not program or not version:
        return {}
    # g++ is only a driver, and CXX may be a wrapper around it; cc1plus does the compiling.
    back_end = output_of([program, "-print-prog-name=cc1plus"], env) or ""
    files = [program, *([back_end] if os.path.isabs(back_end) and os.path.isfile(back_end) else [])]
    return {"compiler": version.partition("\n")[0], "compiler_build": content_hash([Path(file) for file in files])}


BACKEND = Backend(
    device="cpu",
    binary_suffix="so",
    versions=lambda installation: compiler_stack(installation.env),
    memory_per_worker=2 << 30,
    cache_controls={"CCACHE_DISABLE": "1"},
    toggles=("CCC_OVERRIDE_OPTIONS",),
    below_inductor=("CCC_OVERRIDE_OPTIONS",),
    places=("CPATH", "CXX", "CC"),
    errors={"compile_error": "CppCompileError|InvalidCxxCompiler"},
    disassemblers=(
        Disassembler(
            ("objdump", "-d", "-C", "--no-show-raw-insn", "-j", ".text"),
            r"(?m)^.*file format.*\n|^ *[0-9a-f]+:\t|^[0-9a-f]{16} ",
            least_lines=6,
        ),
    ),
)
