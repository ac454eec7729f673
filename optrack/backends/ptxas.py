"""NVIDIA's assembler, called as Triton calls it."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from optrack.backends import cubin
from optrack.backends.interface import Compiler, build_with, field
from optrack.backends.tools import content_hash, output_of
from optrack.model.kernels import Build
from optrack.model.stack import Stack, version_key

#: An unclosed comment takes the rest, or the search for its end would begin again at each opening within it.
_COMMENTS_AND_STRINGS = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.DOTALL)
_TARGET = re.compile(rb"(?m)^[^\S\n]*\.target\s+(sm_\w+)")


def ptxas_stack(programs: Sequence[str], env: Mapping[str, str]) -> dict[str, str | None]:
    """`programs` are those that the run's kernels may go through; mostly they are one and the same."""
    files = [file for file in dict.fromkeys(Path(program).resolve() for program in programs) if file.is_file()]
    if not files:
        return {}
    found = [re.search(r"\bV(\d+(\.\d+)+)", output_of([str(file), "--version"], env) or "") for file in files]
    versions = dict.fromkeys(match[1] for match in found if match)
    return {"ptxas": ", ".join(versions), "ptxas_build": content_hash(files)}


def _identify(program: str, env: Mapping[str, str]) -> Stack:
    # NVIDIA's other tools state their version in the same words.
    is_ptxas = "ptx optimizing assembler" in (output_of([program, "--version"], env) or "").lower()
    return ptxas_stack([shutil.which(program, path=env.get("PATH")) or program], env) if is_ptxas else {}


def _flaw(module: bytes) -> str | None:
    if not module:
        return "it is empty"
    code = _COMMENTS_AND_STRINGS.sub(b"", module).strip()
    if not code.startswith(b".version"):
        return "it is not PTX: it does not start with .version"
    if not _TARGET.search(code):
        return "it is truncated: it has no .target"
    if b".entry" not in code:
        return "it is truncated, or holds no kernel: it has no .entry"
    ends_whole = re.search(rb"([};]|\.file\s+\d+[\s\d,]*)\Z", code[-200:])
    if code.count(b"{") != code.count(b"}") or b"{" not in code.rpartition(b".entry")[2] or not ends_whole:
        return "it is truncated: it ends in the middle of a function or a section"
    if re.search(rb"\.loc\s", code) and not re.search(rb"\.file\s", code):
        return "it is truncated: it ends before the files that its lines refer to"
    return None


def _build_of(metadata: Mapping[str, Any], module: bytes) -> Build:
    def is_set(variable: str) -> bool:
        # Triton copies the variables that change a kernel into its metadata.
        return str(metadata.get(variable)).lower() in ("1", "true", "on")

    unoptimized = is_set("DISABLE_PTXAS_OPT")
    if is_set("TRITON_DISABLE_LINE_INFO"):
        flags = ["-lineinfo", "-suppress-debug-info"]
    else:
        flags = ["-g" if unoptimized else "-lineinfo"]
    if metadata.get("enable_fp_fusion") is False:
        flags.append("--fmad=false")
    if unoptimized:
        flags += ["--opt-level", "0"]
    flags += (field(metadata, str, "ptx_options") or "").split()
    target = _TARGET.search(module)
    return build_with(metadata, " ".join(flags), target[1].decode() if target else None)


def _output(file: str) -> str:
    return f"{Path(file).stem}.cubin"


def _arguments(file: str, build: Build) -> list[str]:
    # Not among the flags, which are part of a kernel's id.
    always = ["--regAllocOptLevel=2"] if version_key(build.triton or "") >= (3, 7) else []
    return [*always, *build.flags.split(), "-v", f"--gpu-name={build.arch}", file, "-o", _output(file)]


PTXAS = Compiler(
    program="ptxas",
    stage="ptx",
    identify=_identify,
    flaw=_flaw,
    build_of=_build_of,
    arguments=_arguments,
    outputs=lambda file: (_output(file),),
    statistics=cubin.statistics,
    # A copy that has been through Windows is the same kernel.
    unpack=lambda content: (content.replace(b"\r\n", b"\n"), None),
    places_in_errors=r"(?<=%)[a-z]+\d+",
)
