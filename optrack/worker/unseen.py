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


def gpus_in_use() -> list[Any]:
    """torch's module for each kind of GPU that this process has opened."""
    modules = (sys.modules.get(f"torch.{name}") for name in ("cuda", "xpu"))
    return [module for module in modules if getattr(module, "is_initialized", bool)()]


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
        #: The case's processes. Each that does not report its own launches may have made some.
        self.children: set[int] = set()
        self._captured: set[int] = set()

        def opening(original: Callable[..., None], process: Any, *args: Any, **kwargs: Any) -> None:
            original(process, *args, **kwargs)
            if not _is_starting_a_tool():
                self._child(process.pid)

        def starting(original: Callable[..., None], process: Any) -> None:
            original(process)
            if getattr(process._popen, "method", None) != "fork":
                self._child(process.pid)

        def spawning(original: Callable[..., int], *args: Any, **kwargs: Any) -> int:
            # What `system` returns is a status, which is no pid either.
            pid = original(*args, **kwargs)
            if not _is_starting_a_tool():
                self._child(pid)
            return pid

        def forking() -> None:
            # No driver works in a fork of a process that uses it, such as a worker of a DataLoader.
            if not gpus_in_use():
                self._child(0)

        wrap(subprocess.Popen, "__init__", opening)
        wrap(BaseProcess, "start", starting)
        for name in ("system", "posix_spawn", "posix_spawnp"):
            wrap(os, name, spawning)
        os.register_at_fork(before=forking)

    def _child(self, pid: int) -> None:
        self._ever_had_child = True
        self.children.add(pid)

    def begin(self) -> None:
        for each in (self._built, self._launched, self.children, self._captured):
            each.clear()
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

        def capture_end(original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
            self._captured.add(id(graph))
            return original(graph, *args, **kwargs)

        def replay(original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
            # The launches of one that this case has captured were seen then.
            self._bypassed |= id(graph) not in self._captured
            return original(graph, *args, **kwargs)

        for owner in private_names.GRAPHS:
            around(f"{owner}.capture_end", capture_end)
            around(f"{owner}.replay", replay)

    @property
    def suspected(self) -> bool:
        return self._bypassed or self._has_native_caller or not self._built <= self._launched
