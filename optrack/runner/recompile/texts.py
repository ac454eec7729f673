"""Makes IR that a reporter gave as text into what the vendor's compiler reads."""

import re
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from optrack.backends.interface import field
from optrack.backends.tools import run_tool
from optrack.model.errors import InputError
from optrack.model.text import first_line
from optrack.runner.llvm import Triton
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment

#: The nearest to the vendor's compiler first.
TEXT_SUFFIXES = (".spvasm", ".llir", ".ll", ".ttgir", ".ttir", ".source")
_OF_NVIDIA = re.compile(rb'\bptx_kernel\b|@llvm\.nvvm\.|target = "cuda:')


class Translator:
    """It starts nothing until it is given a text."""

    def __init__(self, target: Target, resources: ExitStack) -> None:
        self._target, self._resources = target, resources

    @cached_property
    def _scratch(self) -> Scratch:
        return self._resources.enter_context(closing(Scratch()))

    @cached_property
    def _triton(self) -> Triton:
        return self._resources.enter_context(closing(Triton(self._target, self._scratch)))

    def _assembled(self, text: bytes) -> bytes:
        source, output = self._scratch.root / "kernel.spvasm", self._scratch.root / "kernel.spv"
        source.write_bytes(text)
        # Left to itself, spirv-as states its newest version, which IGC may not read.
        version = match[1].decode() if (match := re.search(rb"(?m)^; Version: (1\.\d)", text)) else "1.4"
        command = ["spirv-as", "--target-env", f"spv{version}", str(source), "-o", str(output)]
        if (done := run_tool(command, environment(self._target))) is None:
            raise InputError("It takes spirv-as, of SPIRV-Tools, which is not on PATH.")
        if done.returncode:
            raise InputError(f"spirv-as refuses it: {first_line(done.stderr)}")
        return output.read_bytes()

    def translate(self, suffix: str, text: bytes, metadata: Mapping[str, Any]) -> tuple[str, bytes, Mapping[str, Any]]:
        """The module's stage, the module, and its metadata."""
        if suffix == ".spvasm":
            return "spv", self._assembled(text), metadata
        arch, backend = self._target.arch or "", field(metadata, str, "target", "backend")
        is_ptx = backend == "cuda" or arch.startswith("sm_") or _OF_NVIDIA.search(text)
        stage = "ptx" if is_ptx else "spv"
        if is_ptx and not (backend or re.match(r"sm_\d", arch)):
            raise InputError("Give its architecture with --arch, as in --arch sm_90a.")
        given = metadata if backend else {"stage": stage, "arch": arch}
        module, made = self._triton.module("llir" if suffix == ".ll" else suffix[1:], text, given)
        return stage, module, metadata if suffix in (".ll", ".llir") else made
