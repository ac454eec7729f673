"""Hears from each of a script's processes, and makes one case of each graph that they compile."""

from __future__ import annotations

import os
import shutil
import socket
import tempfile
import threading
from collections import Counter
from contextlib import suppress

from .channel import Channel, Message
from .following import address_in


def _badness(verdict: Message) -> tuple[int, float]:
    return {"fail": 2, None: 1, "pass": 0}[verdict.get("outcome")], verdict.get("error_ratio", 0.0)


class Relay:
    def __init__(self, channel: Channel, script: str) -> None:
        self._channel, self._script = channel, script
        self.folder = tempfile.mkdtemp()
        #: The exception of each thread that died.
        self.thread_errors: list[str] = []
        self._lock = threading.Lock()
        self._readers: list[tuple[socket.socket, threading.Thread]] = []
        self._paused: set[Channel] = set()
        self._names: dict[str, str] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._verdicts: dict[str, dict[Channel, Message]] = {}
        self._server, folder = socket.socket(socket.AF_UNIX), os.open(self.folder, os.O_RDONLY)
        self._server.bind(address_in(folder))
        os.close(folder)
        self._server.listen(socket.SOMAXCONN)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self) -> None:
        # After a shutdown it still gets those that were waiting.
        with suppress(OSError):
            while True:
                line, _ = self._server.accept()
                self._readers.append((line, threading.Thread(target=self._read, args=[line], daemon=True)))
                self._readers[-1][1].start()

    def _read(self, line: socket.socket) -> None:
        process = Channel(os.dup(line.fileno()))
        # It may die at any time, even in the middle of a line.
        with suppress(OSError, ValueError):
            while (event := process.receive()) is not None:
                with self._lock:
                    self._hear(process, event.pop("event"), event)
        with self._lock:
            self._hear(process, "resume", {})
            line.close()

    def _hear(self, process: Channel, name: str, event: Message) -> None:
        if name == "graph":
            self._graph(process, event)
        elif name == "thread":
            self.thread_errors.append(event["message"])
        elif name in ("pause", "resume"):
            was_paused = bool(self._paused)
            (self._paused.add if name == "pause" else self._paused.discard)(process)
            if was_paused != bool(self._paused):
                self._channel.send(name)
        elif name != "note":
            self._channel.send(name, **event)
        elif event.get("kernels_recorded"):
            self._channel.note(kernels_recorded=True)

    def _graph(self, process: Channel, event: Message) -> None:
        """The graphs of one name are numbered in the order of their first calls. The worst rank speaks for all."""
        family, name, side, rank = map(event.pop, ("family", "name", "side", "rank"))
        if family not in self._names:
            self._counts[name, rank] += 1
            self._names[family] = name + (f".{self._counts[name, rank]}" if self._counts[name, rank] > 1 else "")
        case = f"{self._script}::graph/{self._names[family]}/{side}"
        verdicts = self._verdicts.setdefault(case, {})
        verdicts[process] = event
        # Ranks share a cache, so each may have compiled only some of the kernels.
        kernels = [kernel for each in verdicts.values() for kernel in each.get("kernels", ())]
        self._channel.send("further", **{**max(verdicts.values(), key=_badness), "case": case, "kernels": kernels})

    def close(self) -> None:
        """What has been sent by now is still read."""
        self._server.shutdown(socket.SHUT_RD)
        self._acceptor.join()
        self._server.close()
        for line, reader in self._readers:
            with self._lock, suppress(OSError):
                line.shutdown(socket.SHUT_RD)
            reader.join()
        shutil.rmtree(self.folder, ignore_errors=True)
