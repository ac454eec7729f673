"""One worker process: asking it, timing it, and seeing how it ended."""

import fcntl
import json
import mmap
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import psutil

from optrack.model.errors import InputError
from optrack.model.secrets import mask, secrets_in
from optrack.runner.scratch import Scratch

#: For a worker's start and for its one-off set-up work, neither of which counts against a case.
START_SECONDS = 900.0
_LAUNCHER = Path(__file__).parent.parent / "worker" / "launch.py"
_LOG_BYTES = 32_000
_POLL_SECONDS = 0.5


@dataclass
class Answer:
    end: Literal["reply", "refused", "crash", "timeout"] = "reply"
    #: The reply, with the notes that came before it.
    fields: dict[str, Any] = field(default_factory=dict)
    artifacts: list[dict[str, str]] = field(default_factory=list)
    log: str = ""
    seconds: float = 0.0

    @property
    def trouble(self) -> str:
        """What went wrong, with the worker's last words."""
        return "\n".join([self.fields["message"], *self.log.strip().splitlines()[-12:]])


class Worker:
    def __init__(
        self, python: str, env: Mapping[str, str], cwd: str, setup: Mapping[str, Any], scratch: Scratch
    ) -> None:
        self.env, self._scratch = env, scratch
        self._socket, theirs = socket.socketpair()
        self._received = bytearray()
        # Appended to, so that it can be emptied after each case while the worker has it open.
        self._log = tempfile.TemporaryFile("a+b", dir=scratch.root)  # noqa: SIM115
        # TemporaryFile ignores the "a", and the worker would write on after a gap of zero bytes.
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        try:
            self._process = subprocess.Popen(
                [python, "-u", str(_LAUNCHER), str(theirs.fileno())],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"Cannot start the Python under test, {python}: {error}") from error
        finally:
            theirs.close()
        scratch.watch(self._process.pid, alive=True)
        self._send(setup)

    def _send(self, message: Mapping[str, Any]) -> None:
        # A worker that has died is noticed when its answer is read.
        with suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def ask(self, request: Mapping[str, Any], timeout: float) -> Answer:
        self._send(request)
        return self.answer(timeout)

    def answer(self, timeout: float) -> Answer:
        """The first answer says that the worker has started."""
        answer, started, paused = Answer(), time.monotonic(), None
        while True:
            event = self._next_event(paused + START_SECONDS if paused else started + timeout)
            name = event.pop("event")
            if name == "artifact":
                answer.artifacts.append(event)
            elif name == "pause":
                paused = time.monotonic()
            elif name == "resume":
                started, paused = started + time.monotonic() - (paused or 0.0), None
            else:
                answer.fields.update(event)
                if name != "note":
                    break
        answer.end, answer.seconds = name, time.monotonic() - started
        if name == "timeout":
            answer.fields["message"] = f"No result after {timeout:g} s."
            self._dump_stack()
        elif name == "crash":
            answer.fields.update(self._cause_of_death())
        if name != "reply":
            self.kill()
        answer.log = self._take_log()
        for key in answer.fields.keys() & {"message", "log"}:
            answer.fields[key] = mask(answer.fields[key], secrets_in(self.env))
        return answer

    def _next_event(self, deadline: float) -> dict[str, Any]:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if (left := deadline - time.monotonic()) <= 0:
                return {"event": "timeout"}
            try:
                self._socket.settimeout(min(left, _POLL_SECONDS))
                data = self._socket.recv(1 << 20)
            except TimeoutError:
                # A child that it forked may hold the socket open after its death.
                if self._process.poll() is None:
                    continue
                data = b""
            except OSError:
                data = b""
            if not data:
                return {"event": "crash"}
            self._received += data
        event: dict[str, Any] = json.loads(self._received[:end])
        del self._received[: end + 1]
        return event

    def _dump_stack(self) -> None:
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(0.3)

    def _cause_of_death(self) -> dict[str, Any]:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        code = self._process.returncode
        if code is None or code >= 0:
            return {"message": "The worker " + ("hung up." if code is None else f"exited with status {code}.")}
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        hint = ", as the kernel does when memory runs out" if name == "SIGKILL" else f" ({signal.strsignal(-code)})"
        return {"message": f"The worker was killed by {name}{hint}.", "signal": name}

    def _take_log(self) -> str:
        descriptor = self._log.fileno()
        size = os.fstat(descriptor).st_size
        if not size:
            return ""
        tail = os.pread(descriptor, _LOG_BYTES, max(0, size - _LOG_BYTES))
        # Under -opt-bisect-limit, the pass that matters is buried under thousands that did not run.
        with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ) as whole:
            if (start := whole.rfind(b"BISECT: running pass")) >= 0 and start < size - _LOG_BYTES:
                tail = whole[start : whole.find(b"\n", start) + 1] + tail[1000:]
        os.ftruncate(descriptor, 0)
        return mask(tail.decode(errors="replace"), secrets_in(self.env))

    def memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def kill(self) -> None:
        """With all that it started. Safe from any thread."""
        if self._process.returncode is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # One that is stuck in a driver cannot be reaped, and must not hold up the run.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._scratch.watch(self._process.pid, alive=False)

    def close(self) -> None:
        self.kill()
        self._socket.close()
        self._log.close()
