"""For `bisect --passes` on a test: notes each kernel that Triton compiles, and puts another LLVM module in its place.

Triton's own override goes by the kernel's source, which the configs of an autotuned kernel can share.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import mlir_passes
from .hooks import around

#: Names a folder, in which each kernel gets one of its own.
VARIABLE = "OPTRACK_LLVM_MODULES"


def _swapping(make_llir: Callable[..., str], folder: Path) -> Callable[..., str]:
    def stage(module: Any, metadata: dict[str, Any]) -> str:
        ttgir, described = str(module), json.dumps(metadata, default=vars)
        place = folder / hashlib.sha256(re.sub(r'(?m)^#loc.*|loc\("[^"]*"', "", ttgir).encode()).hexdigest()[:16]
        try:
            place.mkdir()
            (place / "kernel.ttgir").write_text(ttgir, encoding="utf-8")
            (place / "kernel.json").write_text(described, encoding="utf-8")
        except FileExistsError:
            pass
        # It also fills in the metadata.
        own = make_llir(module, metadata)
        if not (place / "swap.ll").exists():
            return own
        (place / "swapped").touch()
        return (place / "swap.ll").read_text(encoding="utf-8")

    return stage


def install() -> None:
    def make_backend(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        backend = original(*args, **kwargs)
        add_stages = backend.add_stages

        def add_and_swap(stages: dict[str, Any], *others: Any) -> None:
            add_stages(stages, *others)
            mlir_passes.adjust(stages)
            if folder:
                stages["llir"] = _swapping(stages["llir"], Path(folder))

        backend.add_stages = add_and_swap
        return backend

    if (folder := os.environ.get(VARIABLE, "")) or mlir_passes.is_asked_for():
        around("triton.compiler.compiler.make_backend", make_backend)
