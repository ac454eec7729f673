"""Follows a script into each of its Python processes. Each has a line of its own to the script's relay."""

from __future__ import annotations

import atexit
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import faults
from .channel import Channel, Message
from .hooks import wrap
from .imports import after_each_import


def address_in(folder: int) -> str:
    """Through the folder's descriptor, since a socket's path has to be short."""
    return f"/proc/self/fd/{folder}/relay"


class Line(Channel):
    """It connects when it first has something to say, and again in a forked child."""

    def __init__(self, folder: str) -> None:
        self._folder, self._pid, self._connecting = folder, 0, threading.Lock()
        # Another thread may hold it just then.
        os.register_at_fork(after_in_child=lambda: setattr(self, "_connecting", threading.Lock()))

    def send(self, event: str, **fields: Any) -> None:
        # A process that outlives the script has nobody left to tell.
        with suppress(OSError):
            with self._connecting:
                if self._pid != os.getpid():
                    super().__init__(self._connect())
            super().send(event, **fields)

    def _connect(self) -> int:
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            with socket.socket(socket.AF_UNIX) as line:
                line.connect(address_in(folder))
                return line.detach()
        finally:
            os.close(folder)


class Follower:
    def __init__(self, script: Message, kernels: Any = None) -> None:
        """The script's first process has its recorder of `kernels` already."""
        self._script, self._kernels, self._line = script, kernels, Line(script["relay"])
        self._waiting: dict[tuple[str, ...], Callable[[], None]] = {
            ("torch._inductor.config",): self._configure,
            ("torch._inductor.codecache", "triton"): self._record,
            ("torch._inductor.compile_fx",): self._watch_graphs,
        }
        wrap(threading, "excepthook", self._thread_died)
        # A launcher such as torchrun never imports Triton, and still has to say that it launched nothing.
        if script["record"]:
            self._record()
        after_each_import(self._imported)
        self._imported()

    def _thread_died(self, original: Callable[..., None], death: Any) -> None:
        if not isinstance(death.exc_value, SystemExit):
            self._line.send("thread", message=faults.exception_text(death.exc_value))
        original(death)

    def _imported(self) -> None:
        while due := next((names for names in self._waiting if any(map(sys.modules.get, names))), None):
            self._waiting.pop(due)()

    def _configure(self) -> None:
        if not self._script["config"]:
            return
        try:
            from .inductor import apply_config

            apply_config(self._script["config"])
        except Exception as error:
            # A verdict without the config would be that of another variant.
            faults.report(error)

    def _record(self) -> None:
        if self._kernels is None:
            from .kernels import KernelRecorder

            self._kernels = KernelRecorder(self._line, self._script["record"])
            self._kernels.install_hooks()
            self._kernels.begin()
            atexit.register(self._kernels.end)

    def _watch_graphs(self) -> None:
        if "TORCH_BISECT_BACKEND" in os.environ:
            from .bisector import watch_pytorch_bisector

            watch_pytorch_bisector()
        if not self._script["graphs"]:
            return
        try:
            from .graphs.watching import Watcher

            Watcher(self._line, self._kernels.sent, self._script["timed"]).install()
        except Exception as error:
            reason = f"optrack cannot watch the graphs of this version of torch ({faults.summary(error)})."
            self._line.send("graph", family="", name="any", side="forward", rank="", reason=reason)


def follow_child(script: Message) -> None:
    faults.send_to(Line(script["relay"]))
    Follower(script)
