"""Reports what this Python holds. torch is imported only when a GPU has to be asked about."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import inspect
import os
import platform
import runpy
import sys
from contextlib import suppress
from typing import Any

from .channel import Channel, Message
from .lit_sources import lit_sources

_TRITON_DISTRIBUTIONS = (
    *("triton-xpu", "pytorch-triton-xpu", "triton-rocm", "pytorch-triton-rocm", "pytorch-triton", "triton"),
)
_NOT_CAPABILITIES = ("driver_version", "uuid", "pci_bus_id", "pci_device_id", "pci_domain_id")


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(os.path.realpath(spec.origin)) if spec and spec.origin else None


def _torch() -> Message | None:
    folder = _folder_of("torch")
    if folder is None:
        return None
    facts = runpy.run_path(os.path.join(folder, "version.py"))
    version = facts["__version__"]
    built_for = (
        "xpu" if facts.get("xpu") or "xpu" in version else "cuda" if facts.get("cuda") or facts.get("hip") else None
    )
    return {"folder": folder, "version": version, "commit": facts.get("git_version"), "built_for": built_for}


def _triton() -> Message | None:
    folder = _folder_of("triton")
    if folder is None:
        return None
    installed = [found for name in _TRITON_DISTRIBUTIONS for found in importlib.metadata.distributions(name=name)]
    # They all install one package, so after one has overwritten another, the newest record is the true one.
    installed.sort(key=lambda found: -os.stat(getattr(found, "_path", folder)).st_mtime)
    return {"folder": folder, "version": installed[0].version if installed else None}


def _gpu(backend: Any, index: int) -> Message:
    properties = backend.get_device_properties(index)
    values = {name: getattr(properties, name, None) for name in dir(properties) if not name.startswith("_")}
    capabilities = {name: str(value) for name, value in values.items() if not callable(value)}
    return {
        "name": properties.name,
        "driver": values.get("driver_version"),
        "capabilities": {name: value for name, value in capabilities.items() if name not in _NOT_CAPABILITIES},
    }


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


def _gpus(kind: str) -> Message:
    import torch

    backend = getattr(torch, kind)
    try:
        gpus = [_gpu(backend, index) for index in range(backend.device_count())]
    except RuntimeError as error:
        return {"gpus": [], "gpu_error": str(error)}
    found = {"gpus": gpus, "runtime": torch.version.hip or torch.version.cuda, "rocm": bool(torch.version.hip)}
    if kind == "cuda" and not torch.version.hip:
        found["ptxas"] = _ptxas([backend.get_device_capability(index) for index in range(len(gpus))])
    return found


def start(channel: Channel, setup: Message) -> None:
    torch = _torch()
    kind = torch and torch["built_for"]
    found = {
        "python": platform.python_version(),
        "executable": sys.executable,
        "torch": torch,
        "triton": _triton(),
        "missing": [name for name in ("numpy", "expecttest", "pytest", "lit") if not importlib.util.find_spec(name)],
        **(_gpus(kind) if kind and setup["device"] in ("auto", kind) else {"gpus": []}),
        "lit": lit_sources(*setup["lit"]) if "lit" in setup else None,
    }
    channel.send("reply", **found)
