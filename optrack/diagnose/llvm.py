"""Has the Triton under test show a kernel's LLVM modules, and turn one into what the vendor's compiler reads."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.runner.commands import run_supervised
from optrack.runner.target import Target, environment, python_of

_SCRIPT = Path(__file__).parents[1] / "worker" / "llvm.py"
_MOST_SECONDS = 600


class Untranslatable(InputError):
    """Triton could not take the module through its next stage."""


class Module(NamedTuple):
    #: The pass that made it. Empty for the module that no pass has seen.
    made_by: str
    file: Path


def least_metadata(kernel: Kernel) -> dict[str, Any]:
    """Stands in for Triton's metadata where that was not kept."""
    return {"stage": kernel.stage, "arch": kernel.build.arch}


class Triton:
    def __init__(self, target: Target) -> None:
        self._env = environment(target)
        self.python = python_of(target, self._env)

    def _call(self, command: str, source: Path, metadata: Mapping[str, Any], output: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (described := Path(folder, "metadata.json")).write_text(json.dumps(metadata), encoding="utf-8")
            files = [str(path.absolute()) for path in (source, described, output)]
            words = [self.python, str(_SCRIPT), command, *files]
            env = {**self._env, "TRITON_CACHE_DIR": folder}
            code, log = run_supervised(words, env, Path.cwd(), _MOST_SECONDS)
        last_words = log.rpartition("\n")[2] or f"it ended with status {code}"
        if "No module named 'triton'" in last_words:
            raise InputError(f"{self.python} has no Triton. Name the Python that made the kernel with --python.")
        if code != 0:
            raise Untranslatable(f"The Triton of {self.python} cannot compile {source.name}: {last_words}")

    def modules(self, kernel: Path, metadata: Mapping[str, Any], folder: Path) -> tuple[list[Module], dict[str, Any]]:
        """From a .ttir or .ttgir file: each module that differs from the one before it, and the metadata of all."""
        self._call("modules", kernel, metadata, folder)
        names, made = (json.loads((folder / name).read_bytes()) for name in ("passes.json", "metadata.json"))
        return [Module(name, folder / f"{number}.ll") for number, name in enumerate(names)], made

    def translate(self, module: Path, metadata: Mapping[str, Any]) -> bytes:
        """From LLVM IR as text to SPIR-V or PTX."""
        with tempfile.TemporaryDirectory() as folder:
            self._call("translate", module, metadata, output := Path(folder, "module"))
            return output.read_bytes()
