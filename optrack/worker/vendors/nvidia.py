"""NVIDIA's GPUs."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from ..channel import Message
from .vendor import Vendor


def _tritons_ptxas(capability: tuple[int, int]) -> str:
    from triton.backends.nvidia import compiler

    # Past its cache. Its arguments and its answer differ between Triton's versions.
    choose = inspect.unwrap(compiler.get_ptxas)
    found = choose(10 * capability[0] + capability[1]) if inspect.signature(choose).parameters else choose()
    return str(found.path if hasattr(found, "path") else found[0])


def _ptxas(capabilities: list[tuple[int, int]]) -> Message:
    """For each GPU, the one that Triton takes by itself, and the one that it takes once Inductor has had its say."""
    found = {}
    # What cannot be found out stays unknown.
    with suppress(Exception):
        found["triton"] = list(map(_tritons_ptxas, capabilities))
        from torch._inductor.runtime import compile_tasks

        getattr(compile_tasks, "_set_triton_ptxas_path", lambda: None)()
        found["inductor"] = list(map(_tritons_ptxas, capabilities))
    return found


def _probe(torch: Any) -> Message:
    capabilities = [torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())]
    return {"runtime": torch.version.cuda, "ptxas": _ptxas(capabilities)}


VENDOR = Vendor(
    device="cuda",
    builds=lambda facts: bool(facts.get("cuda")),
    triton_distributions=("pytorch-triton", "triton"),
    stages={"ptx": "ptx", "cubin": "binary"},
    probe=_probe,
    private_names="nvidia",
)
