"""Notices the ways in which a case can launch Triton's kernels past the recorder."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from . import private_names
from .hooks import around, wrap

#: The programs that these start are compilers, or say what the machine is.
_TOOL_CALLERS = tuple(
    f"{module}."
    for module in ("triton", "torch._inductor", "torch._dynamo", "setuptools", "numpy", "ctypes", "platform")
)


def _is_starting_a_tool() -> bool:
    frame: Any = sys._getframe()
    while frame and (name := str(frame.f_globals.get("__name__"))).partition(".")[0] in ("subprocess", __package__):
        frame = frame.f_back
    return f"{name}.".startswith(_TOOL_CALLERS)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Unseen:
    """A run's workers share their caches, so the files there cannot tell which case's child has used a kernel."""

    def __init__(self) -> None:
        self._built: set[str] = set()
        self._launched: set[str] = set()
        self._bypassed = self._ever_had_child = self._has_native_caller = self._watching_graphs = False

        def starting(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if not _is_starting_a_tool():
                self._child()
            return original(*args, **kwargs)

        def forking(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._child()
            return original(*args, **kwargs)

        wrap(subprocess.Popen, "__init__", starting)
        wrap(BaseProcess, "start", forking)
        for name in ("system", "posix_spawn", "posix_spawnp"):
            wrap(os, name, starting)
        os.register_at_fork(before=self._child)

    def _child(self) -> None:
        self._bypassed = self._ever_had_child = True

    def begin(self) -> None:
        self._built.clear()
        self._launched.clear()
        # A server that an earlier case started can work for this one.
        self._bypassed = self._ever_had_child and _has_children()

    def built(self, kernel: str) -> None:
        """By name, since autotuning builds candidates that it never launches."""
        self._built.add(kernel)

    def launched(self, kernel: str) -> None:
        self._launched.add(kernel)

    def native_caller_made(self) -> None:
        """Inductor's C++ wrapper launches kernels itself, in this case and in any later one."""
        self._has_native_caller = True

    def watch_graphs(self) -> None:
        """Call this after each import."""
        if self._watching_graphs or not sys.modules.get("torch"):
            return
        self._watching_graphs = True

        def replay(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._bypassed = True
            return original(*args, **kwargs)

        for name in private_names.GRAPH_REPLAYS:
            around(name, replay)

    @property
    def suspected(self) -> bool:
        return self._bypassed or self._has_native_caller or not self._built <= self._launched
