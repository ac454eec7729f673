"""Every stage that a kernel can have: those that all vendors share, and each vendor's own."""

import re

from optrack.backends.elf import elf_sections
from optrack.backends.interface import Backend, Stage
from optrack.backends.vendors import BACKENDS

#: In Python: a string, or a character that opens and closes nothing.
_PLAIN = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|[^()'"\n]"""
_SOURCE_NOISE = (
    # The benchmark harness at the end never runs.
    (r"(?s)\n+def (get_args|benchmark_compiled_module)\(.*", "\n"),
    (r"(?m)^[ \t]*#( .*)?\n", ""),
    (r"'backend_hash': '\w*'(, )?", ""),
    # On XPU it holds the driver's version among names with brackets, such as 'Intel(R) Arc(TM) A770'.
    (rf"DeviceProperties\((?:{_PLAIN}|\((?:{_PLAIN})*\))*\)", "DeviceProperties()"),
)
#: Imports, the aliases of torch's helpers, checks of sizes, and `del`. Each release of torch writes these another way.
_SOURCE_BOILERPLATE = (
    r"(?m)^(?:(?:import|from) .*|\w+ = torch(?:\.\w+)+"
    r"|[ \t]+(?:assert_(?:size_stride|alignment|tensor_metadata)\w*\(.*|del [\w, ]+))\n"
)
_MLIR_NOISE = ((r"(?m)^#loc\d* = .*\n", ""), (r' loc\((?:"[^"\n]*"|[^()"\n]|\((?:"[^"\n]*"|[^()"\n])*\))*\)', ""))
_LLVM_NOISE = (
    (r"(?m)^(!\d+ = (distinct )?!DI|!llvm\.dbg\.|; ModuleID|source_filename|[ \t]*#dbg_).*\n", ""),
    (r",? !dbg !\d+", ""),
)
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
    """The parts of a native binary that decide what it computes."""
    if not (sections := elf_sections(content)):
        return content
    return b"".join(
        name.encode() + (re.sub(_SECTION_NOISE[name], b"", body) if name in _SECTION_NOISE else body)
        for name, body in sections
        if not any(part in name for part in _SKIPPED_SECTIONS)
    )


_STAGES = (
    Stage(
        "source",
        "Inductor source",
        _SOURCE_NOISE,
        boilerplate=_SOURCE_BOILERPLATE,
        numbered=r"\b(tmp|buf)\d+",
        lexer="python",
    ),
    Stage("ttir", "Triton IR", _MLIR_NOISE),
    Stage("ttgir", "Triton GPU IR", _MLIR_NOISE),
    Stage("llir", "LLVM IR", _LLVM_NOISE),
    *(stage for backend in BACKENDS for stage in backend.stages),
    Stage(
        "binary",
        "binary",
        strip=normalize_elf,
        numbered=r"(\b0x(?=[0-9a-f]+\(%rip)|\s(?=[0-9a-f]+ <)|\+0x|\bL(?=\d+\b))[0-9a-f]+",
        disassemblers=tuple(tool for backend in BACKENDS for tool in backend.disassemblers),
        lexer="gas",
    ),
)
#: By name, in the order in which they are made. A kernel has the stages of only one vendor.
PIPELINE = {stage.name: stage for stage in _STAGES}


def file_suffix(stage: str, backend: Backend) -> str:
    return {"source": "py", "binary": backend.binary_suffix}.get(stage, stage)
