"""JSON lines on a socket of the worker's own, so that nothing a test prints can pass for a result."""

from __future__ import annotations

import json
import os
import threading
from typing import Any

Message = dict[str, Any]
#: Far more than is stored, so that the supervisor masks secrets before its own cut, which drops this one.
_MOST_CHARACTERS = 400_000


def _bounded(value: Any) -> Any:
    if not isinstance(value, str) or len(value) <= _MOST_CHARACTERS:
        return value
    half = _MOST_CHARACTERS // 2
    return f"{value[:half]}\n[… {len(value) - 2 * half} characters left out …]\n{value[-half:]}"


class Refusal(Exception):
    """The worker cannot do as asked, for a reason that the user can mend."""


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._reader = os.fdopen(descriptor, "rb")
        self._writer = os.fdopen(os.dup(descriptor), "wb")
        self._lock = threading.Lock()
        self._pid = os.getpid()
        #: The supervisor has asked for a normal end, and reads no more.
        self.hung_up = False

    def receive(self) -> Message | None:
        line = self._reader.readline()
        return json.loads(line) if line else None

    def send(self, event: str, **fields: Any) -> None:
        # A test's forked child inherits our hooks, but has no say.
        if os.getpid() != self._pid or self.hung_up:
            return
        # A kernel's stage is of use only whole.
        if event != "artifact":
            fields = {name: _bounded(value) for name, value in fields.items()}
        with self._lock:
            self._writer.write(json.dumps({"event": event, **fields}).encode() + b"\n")
            self._writer.flush()

    def note(self, **fields: Any) -> None:
        """Part of the coming reply, sent now so that it survives a crash."""
        self.send("note", **fields)
