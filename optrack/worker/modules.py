"""Writes down each module file as it is imported, in a file that outlasts a crash."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, SourceFileLoader, SourcelessFileLoader
from os import O_APPEND, O_WRONLY, close, write
from os import open as open_descriptor
from typing import Any

from .hooks import wrap

_STANDARD_LIBRARY = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))
_journal: str | None = None
_seen: set[str] = set()
_swept = 0


def note(file: object) -> None:
    if not _journal or not isinstance(file, str) or file in _seen:
        return
    _seen.add(file)
    if file.startswith(_STANDARD_LIBRARY) and f"-packages{os.sep}" not in file:
        return
    # Opened each time, since a program may close descriptors that it does not know. After the run, it is gone.
    with suppress(OSError):
        descriptor = open_descriptor(_journal, O_WRONLY | O_APPEND)
        try:
            write(descriptor, os.fsencode(os.path.abspath(file)) + b"\0")
        finally:
            close(descriptor)


def sweep() -> None:
    """Finds what another loader than Python's own has imported, such as pytest's."""
    global _swept
    if len(sys.modules) != _swept:
        _swept = len(sys.modules)
        for module in list(sys.modules.values()):
            # Asked in the usual way, a lazy module would load.
            with suppress(AttributeError):
                note(object.__getattribute__(module, "__dict__").get("__file__"))


def _create(original: Callable[..., Any], loader: Any, spec: Any) -> Any:
    note(spec.origin)
    return original(loader, spec)


def watch(journal: str) -> None:
    global _journal
    _journal = journal
    for loader in (SourceFileLoader, SourcelessFileLoader, ExtensionFileLoader):
        # It returns before the module's code runs, so no traceback or warning shows the hook.
        wrap(loader, "create_module", _create)
    sweep()
