"""Says when the code under test has imported a part of torch or Triton, so that optrack need not import it first."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import faults

_PACKAGES = ("torch", "triton")
_listeners: list[Callable[[], None]] = []
_thread = threading.local()


def after_each_import(listener: Callable[[], None]) -> None:
    """Only the outermost import counts: in the middle of one, torch's modules are half made and import each other."""
    if not _listeners:
        sys.meta_path.insert(0, _Finder())
    if listener not in _listeners:
        _listeners.append(listener)


@contextmanager
def _unwatched() -> Iterator[None]:
    before, _thread.busy = getattr(_thread, "busy", False), True
    try:
        yield
    finally:
        _thread.busy = before


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] not in _PACKAGES or getattr(_thread, "busy", False):
            return None
        with _unwatched():
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: Any) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        with _unwatched():
            self._loader.exec_module(module)
            # Python does this only once we return, and what a listener imports may need it.
            parent, _, child = self._spec.name.rpartition(".")
            if parent in sys.modules and self._spec.name in sys.modules:
                setattr(sys.modules[parent], child, sys.modules[self._spec.name])
            for listener in _listeners:
                with faults.recording("what follows an import of torch or Triton"):
                    listener()
