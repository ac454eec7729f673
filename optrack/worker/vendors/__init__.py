"""One file a GPU vendor, each of which sets `VENDOR`. They import torch and Triton only inside functions."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from .vendor import Vendor


@functools.cache
def all_vendors() -> list[Vendor]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name != "vendor")
    return [importlib.import_module(f".{name}", __name__).VENDOR for name in names]
