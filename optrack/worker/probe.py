"""Reports what this Python holds. torch is imported only when a GPU has to be asked about."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import sim
from .channel import Message
from .hooks import wrap
from .vendors import all_vendors
from .vendors.vendor import Vendor

#: These tell one card from another of the same model.
_IDENTIFIERS = ("uuid", "pci_bus_id", "pci_device_id", "pci_domain_id")


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(os.path.realpath(spec.origin)) if spec and spec.origin else None


def _torch() -> tuple[Message | None, Vendor | None]:
    folder = _folder_of("torch")
    if folder is None:
        return None, None
    facts = runpy.run_path(os.path.join(folder, "version.py"))
    vendor = next((vendor for vendor in all_vendors() if vendor.builds(facts)), None)
    found = {"folder": folder, "version": facts["__version__"], "commit": facts.get("git_version")}
    return {**found, "built_for": vendor and vendor.device}, vendor


def installed_triton() -> Message | None:
    folder = _folder_of("triton")
    if folder is None:
        return None
    names = [name for vendor in all_vendors() for name in vendor.triton_distributions]
    installed = [found for name in names for found in importlib.metadata.distributions(name=name)]
    beside = [found for found in installed if os.path.realpath(str(found.locate_file("triton"))) == folder]
    installed = beside or installed
    # They all install one package, so after one has overwritten another, the newest record is the true one.
    installed.sort(key=lambda found: -os.stat(getattr(found, "_path", folder)).st_mtime)
    return {"folder": folder, "version": installed[0].version if installed else None}


def _gpu(properties: Any, vendor: Vendor) -> Message:
    values = {name: getattr(properties, name, None) for name in dir(properties) if not name.startswith("_")}
    driver = values.pop(vendor.driver_property, None)
    capabilities = {name: str(value) for name, value in values.items() if not (callable(value) or name in _IDENTIFIERS)}
    return {"name": properties.name, "driver": driver, "capabilities": capabilities}


def _gpus(vendor: Vendor) -> Message:
    import torch

    backend = getattr(torch, vendor.device)
    try:
        # Until a first question has started the runtime, torch also counts XPUs that ONEAPI_DEVICE_SELECTOR hides.
        if backend.device_count():
            backend.get_device_properties(0)
        gpus = [_gpu(backend.get_device_properties(index), vendor) for index in range(backend.device_count())]
    except RuntimeError as error:
        return {"gpus": [], "gpu_error": str(error)}
    return {"gpus": gpus, "runtime": None, "rocm": False, **vendor.probe(torch)}


def _opencl() -> Message:
    try:
        from .replay.opencl import devices, is_gpu

        found = devices()
    except ImportError as error:
        return {"gpus": [], "gpu_error": f"{error}. Install it: {sys.executable} -m pip install pyopencl"}
    except Exception as error:
        return {"gpus": [], "gpu_error": f"no OpenCL driver answers ({error})"}
    return {"gpus": [{"name": each.name.strip(), "driver": each.driver_version, "gpu": is_gpu(each)} for each in found]}


def _simulated(has_torch: bool) -> Message:
    """A torch that the simulation does not fit is refused here, and not in the middle of a case."""
    runtime, properties = _opencl(), sim.settings()["properties"]
    if has_torch:
        import torch  # noqa: F401
    if _folder_of("triton"):
        import triton  # noqa: F401
    shown = {"name": properties["name"], "capabilities": {name: str(value) for name, value in properties.items()}}
    return {**runtime, "gpus": [{**shown, "driver": f"OpenCL CPU {each['driver']}"} for each in runtime["gpus"]]}


def _lit_sources(path: str, args: list[str]) -> Message | None:
    """Of the folder that `path` is or lies in. A build folder's config is a program, and may lead anywhere.

    None where lit cannot load it, which a worker will then report.
    """
    found: Message = {}

    def find_tests(original: Callable[..., Any], config: Any, inputs: list[str], *rest: Any, **options: Any) -> None:
        suite, inside = lit.discovery.getTestSuite(path, config, {})
        folder, start = suite.getSourcePath(inside), path
        if not os.path.isdir(folder):
            folder, start = os.path.dirname(folder), os.path.dirname(path)
        tests = original(config, [start, *inputs[1:]], *rest, **options)
        found.update(
            root=os.path.abspath(suite.source_root),
            folder=os.path.abspath(folder),
            tests=[os.path.abspath(test.getSourcePath()) for test in tests],
        )
        raise SystemExit

    with suppress(Exception, SystemExit):
        import lit.discovery
        import lit.main

        wrap(lit.discovery, "find_tests_for_inputs", find_tests)
        sys.argv = ["lit", path, *args]
        lit.main.main()
    return found or None


def probe(setup: Message) -> Message:
    torch, vendor = _torch()
    return {
        "python": platform.python_version(),
        "executable": sys.executable,
        "path": [os.path.abspath(entry) for entry in sys.path],
        "torch": torch,
        "triton": installed_triton(),
        "missing": [name for name in setup["needs"] if not importlib.util.find_spec(name)],
        **(_gpus(vendor) if vendor and setup["device"] in ("auto", vendor.device) else {"gpus": []}),
        **(_opencl() if setup["device"] == "opencl" else {}),
        **(_simulated(torch is not None) if sim.settings() else {}),
        "lit": _lit_sources(*setup["lit"]) if "lit" in setup else None,
    }
