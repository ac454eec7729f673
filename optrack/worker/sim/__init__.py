"""The simulated XPU, in the Python under test.

Eager runs the CPU's kernels. Inductor takes its real path for an XPU, Intel's Triton makes SPIR-V, and Intel's OpenCL
runtime for CPUs runs that. Nothing is imported before the program asks for it, and no file of the stack is changed.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

from ..channel import Message

#: runner/sim_environment.py sets the first, and runner/simulation.py the second.
VARIABLES = _SETTINGS, NOTES = "OPTRACK_SIMULATION", "OPTRACK_SIMULATION_NOTES"
#: By the module that it changes: a file of this package, and its function that runs the module.
_ADAPTERS = {
    "torch": ("torch_xpu", "import_torch"),
    "torch._inductor.runtime.benchmarking": ("torch_xpu", "import_benchmarking"),
    "triton": ("triton_driver", "import_triton"),
}


@functools.cache
def settings() -> Message:
    """Empty where nothing is simulated."""
    return dict(json.loads(os.environ.get(_SETTINGS) or "{}"))


def _adapt(name: str, run: Callable[[Any], None], module: Any) -> None:
    file, function = _ADAPTERS[name]
    getattr(importlib.import_module(f".{file}", __name__), function)(module, functools.partial(run, module))


def _is_intels(spec: Any) -> bool:
    return bool(spec and spec.origin and os.path.isdir(os.path.join(os.path.dirname(spec.origin), "backends/intel")))


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _ADAPTERS:
            return None
        later = [each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        # A torch for CUDA brings NVIDIA's Triton.
        if name == "triton" and not _is_intels(spec):
            spec = PathFinder.find_spec(name, settings()["packages"])
        if spec and spec.origin:
            spec.loader.exec_module = functools.partial(_adapt, name, spec.loader.exec_module)
        return spec


def install() -> None:
    if settings():
        # Last, so that the environment's own packages win.
        sys.path += settings()["packages"]
        os.environ["OCL_ICD_VENDORS"] = settings()["runtime"]
        # This step of the runtime's vectoriser crashes on Triton's square root, which most norms call.
        os.environ["CL_CONFIG_LLVM_OPTIONS"] = "-vplan-enable-liveout-remat=false"
        sys.meta_path.insert(0, _Finder())
