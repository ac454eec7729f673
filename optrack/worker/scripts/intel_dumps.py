"""Runs a reproducer, `intel_dumps.py repro.py MODE`, so that each kernel's dump is all that SPIRVRunner needs.

SPIRVRunner looks for the SPIR-V beside the arguments, but Intel's Triton leaves it in its cache. Up to 3.7.1, Triton
also writes every kernel's arguments into one folder, each over the last.
"""

from __future__ import annotations

import os
import runpy
import shutil
import sys
import traceback
from typing import Any

_FOLDER = "TRITON_XPU_DUMP_SPIRV_KERNEL_ARGS"


def complete_dumps(root: str) -> None:
    from triton.backends import backends
    from triton.runtime.cache import get_cache_manager

    # Some versions load the driver's module without a name that it could be imported by.
    driver = backends["intel"].driver.__init__.__globals__
    original = driver["serialize_args"]

    def serialize_args(args: Any, constants: Any, signature: Any, *given_folder: str) -> None:
        kernel = next(arg for arg in args if type(arg).__name__ == "KernelMetadata")
        # Autotuning launches several kernels of one name.
        folder = os.environ[_FOLDER] = os.path.join(root, f"{kernel.name[:120]}-{kernel.hash[:8]}")
        os.makedirs(folder, exist_ok=True)
        if module := get_cache_manager(kernel.hash).get_file(f"{kernel.name}.spv"):
            shutil.copy(module, folder)
        original(args, constants, signature, *([folder] if given_folder else []))

    driver["serialize_args"] = serialize_args


if __name__ == "__main__":
    del sys.argv[0]
    try:
        complete_dumps(os.environ[_FOLDER])
    except Exception:
        # The other dumps do not depend on it.
        traceback.print_exc()
    runpy.run_path(sys.argv[0], run_name="__main__")
