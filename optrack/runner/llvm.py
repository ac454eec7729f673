"""Has the Triton under test show a kernel's LLVM modules, and turn one into what the vendor's compiler reads."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optrack.model.errors import InputError, NoVerdict
from optrack.model.text import first_line
from optrack.runner.process import START_SECONDS, Worker
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, python_of

_MOST_SECONDS = 600.0


class Untranslatable(InputError):
    """Triton could not take the module through its next stage."""


class Module(NamedTuple):
    #: The pass that made it. Empty for the module that no pass has seen.
    made_by: str
    file: Path


class Triton:
    """One worker serves every module, since importing Triton takes longer than a translation."""

    def __init__(self, target: Target, scratch: Scratch) -> None:
        self._env, self._cwd, self._scratch = {**environment(target), **scratch.caches("triton")}, target.cwd, scratch
        self._python = python_of(target, self._env)
        self._worker: Worker | None = None

    def _started(self) -> Worker:
        if self._worker is None:
            self._worker = Worker(self._python, self._env, self._cwd, {"engine": "translate"}, self._scratch)
            if (answer := self._worker.answer(START_SECONDS)).end != "reply":
                self.close()
                raise InputError(
                    f"{self._python} cannot compile LLVM IR. {answer.trouble}\n"
                    "Name the Python that made the kernel with --python."
                )
        return self._worker

    def _compile(self, step: str, source: Path, metadata: Mapping[str, Any], output: Path, seconds: float) -> None:
        files = {"source": str(source.absolute()), "output": str(output.absolute())}
        answer = self._started().ask({"do": "compile", "step": step, "metadata": metadata, **files}, seconds)
        if answer.end != "reply":
            self.close()
            if answer.end != "timeout":
                raise NoVerdict(f"The Triton of {self._python} has gone. {answer.trouble}")
        if not answer.fields.get("made"):
            said = re.findall(r"(?m)^.*(?:LLVM ERROR|Error\b).*", answer.log) or ["it crashed"]
            why = "it hung" if answer.end == "timeout" else first_line(said[-1])
            raise Untranslatable(f"The Triton of {self._python} cannot compile the kernel: {why}")

    def modules(self, kernel: Path, metadata: Mapping[str, Any]) -> tuple[list[Module], dict[str, Any]]:
        """Beside a .ttir or .ttgir file: each module that differs from the one before it, and the metadata of all."""
        self._compile("modules", kernel, metadata, folder := kernel.parent, _MOST_SECONDS)
        names, made = (json.loads((folder / name).read_bytes()) for name in ("passes.json", "metadata.json"))
        return [Module(name, folder / f"{number}.ll") for number, name in enumerate(names)], made

    def translate(self, ir: bytes, metadata: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> bytes:
        """From LLVM IR as text to SPIR-V or PTX."""
        module, output = self._scratch.root / "module.ll", self._scratch.root / "module.out"
        module.write_bytes(ir)
        self._compile("translate", module, metadata, output, seconds)
        return output.read_bytes()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
