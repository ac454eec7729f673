"""Intel's GPUs."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from ..channel import Message
from .intel_leeway import leeway
from .vendor import Vendor

_LIBRARIES = {"libsycl": "sycl", "libur_loader": "unified_runtime"}


def _probe(torch: Any) -> Message:
    """Only a process that has started torch knows which of the installed SYCL runtimes it takes."""
    paths = []
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        paths = [os.fsdecode(line.rstrip(b"\n").split(maxsplit=5)[-1]) for line in maps]
    by_name = {os.path.basename(path).partition(".so")[0]: path for path in paths}
    return {"libraries": {field: by_name[name] for name, field in _LIBRARIES.items() if name in by_name}}


def _missing_dtypes(torch: Any) -> tuple[str, ...]:
    # The driver says yes where it has been told to emulate them.
    return () if torch.xpu.get_device_properties(0).has_fp64 else ("float64", "complex128")


VENDOR = Vendor(
    device="xpu",
    builds=lambda facts: bool(facts.get("xpu")) or "xpu" in facts["__version__"],
    triton_distributions=("triton-xpu", "pytorch-triton-xpu"),
    stages={"spv": "spv", "zebin": "binary"},
    driver_property="driver_version",
    probe=_probe,
    missing_dtypes=_missing_dtypes,
    leeway=leeway,
)
