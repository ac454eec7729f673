"""Reads what a process prints as it comes and keeps both ends, so that endless output fills neither disk nor memory."""

import fcntl
import os
import select
import threading
from collections.abc import Collection
from contextlib import suppress

from optrack.model.secrets import mask

#: Kept beyond each cut until the text is masked, so that a cut never leaves half of a secret.
_MARGIN = 4096
_PIPE_BYTES = 1 << 18
#: Under -opt-bisect-limit, the pass that matters is buried under thousands that did not run.
_LANDMARK = b"BISECT: running pass"
_LANDMARK_BYTES = 1000


class Output:
    """Give `descriptor` to the process, then call `listen`."""

    def __init__(self, head: int, tail: int) -> None:
        self._head_bytes, self._tail_bytes = head + _MARGIN, tail + _MARGIN
        self._source, self.descriptor = os.pipe()
        os.set_blocking(self._source, False)
        # A larger pipe holds the writer up less often.
        with suppress(OSError):
            fcntl.fcntl(self._source, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._lock = threading.Lock()
        self._open = True
        self._forget()

    def _forget(self) -> None:
        self._head = self._tail = self._landmark = b""
        self._size = self._landmark_at = 0

    def listen(self) -> None:
        os.close(self.descriptor)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        waiter = select.poll()
        waiter.register(self._source, select.POLLIN)
        while self._open:
            # Not for ever, since a stray descendant may hold the pipe after `close`.
            waiter.poll(500)
            with self._lock:
                self._read()
        os.close(self._source)

    def _read(self) -> None:
        """One read empties the pipe."""
        if not self._open:
            return
        try:
            data = os.read(self._source, _PIPE_BYTES)
        except BlockingIOError:
            return
        self._open = bool(data)
        self._size += len(data)
        self._head += data[: self._head_bytes - len(self._head)]
        # With what came before, since a line may arrive in pieces.
        recent = self._tail + data
        if (start := recent.rfind(_LANDMARK, max(0, len(self._tail) - _LANDMARK_BYTES))) >= 0:
            self._landmark = recent[start : start + _LANDMARK_BYTES].partition(b"\n")[0]
            self._landmark_at = self._size - len(recent) + start
        self._tail = recent[-self._tail_bytes :]

    def take(self, secrets: Collection[str]) -> str:
        """All that was written since the last call, masked, and without its middle if it is long."""
        with self._lock:
            self._read()
            head, tail, size = self._head, self._tail, self._size
            landmark, landmark_at = self._landmark, self._landmark_at
            self._forget()

        def text(raw: bytes) -> str:
            return mask(raw.decode(errors="replace"), secrets)

        if size <= len(head) + len(tail):
            return text(head + tail[len(head) + len(tail) - size :])
        first, last = text(head)[:-_MARGIN], text(tail)[_MARGIN:]
        buried = landmark and landmark_at >= len(first) - _LANDMARK_BYTES and _LANDMARK.decode() not in last
        gap = f"[… about {size - len(head) - len(tail) + 2 * _MARGIN:,} bytes left out …]"
        return "\n".join([first, gap, *([text(landmark)] if buried else []), last])

    def close(self) -> None:
        with self._lock:
            self._open = False
