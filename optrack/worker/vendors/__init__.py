"""One file a GPU vendor, each of which sets `VENDOR`, and its tables in `VENDOR_*.py`.

They import torch and Triton only inside functions.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import Any

from .vendor import Vendor


@functools.cache
def all_vendors() -> list[Vendor]:
    modules = pkgutil.iter_modules(__path__)
    names = sorted(module.name for module in modules if module.name != "vendor" and "_" not in module.name)
    return [importlib.import_module(f".{name}", __name__).VENDOR for name in names]


def vendor_of(device: str, torch: Any) -> Vendor | None:
    """None for the CPU."""
    return next((each for each in all_vendors() if each.device == device and each.builds(vars(torch.version))), None)
