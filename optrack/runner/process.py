"""One worker process: asking it, timing it, and seeing how it ended."""

import json
import logging
import os
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import psutil

from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.parameters import parameter_secrets, shown_parameters
from optrack.model.secrets import mask, secrets_in
from optrack.runner.output import Output
from optrack.runner.scratch import Scratch

logger = logging.getLogger(__name__)

#: For a worker's start and for its one-off set-up work, neither of which counts against a case.
START_SECONDS = 900.0
_LAUNCHER = Path(__file__).parent.parent / "worker" / "launch.py"
_LOG_HEAD, _LOG_TAIL = 4_000, 26_000
_POLL_SECONDS = 0.5


class Killed(NoVerdict):
    """A signal ended a worker before it had a case, which is no mistake of the user's."""


class WorkerFault(OptrackError):
    """The worker's own code raised. That ends the run, and is no case's verdict."""


@dataclass
class Answer:
    end: Literal["reply", "refused", "crash", "timeout"] = "reply"
    #: The reply, with the notes that came before it.
    fields: dict[str, Any] = field(default_factory=dict)
    artifacts: list[dict[str, str]] = field(default_factory=list)
    launches: list[dict[str, Any]] = field(default_factory=list)
    #: By case, the last word on each further case that the one asked for has yielded.
    further: dict[str, dict[str, Any]] = field(default_factory=dict)
    log: str = ""
    seconds: float = 0.0

    @property
    def trouble(self) -> str:
        """What went wrong, with the worker's last words."""
        return "\n".join([self.fields["message"], *self.log.strip().splitlines()[-12:]])


def _kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


class Worker:
    def __init__(
        self,
        python: str,
        env: Mapping[str, str],
        cwd: str,
        setup: Mapping[str, Any],
        scratch: Scratch,
        on_warning: Callable[[str, str], object] = lambda subject, message: None,
    ) -> None:
        self.env, self._scratch, self._on_warning = env, scratch, on_warning
        self._socket, theirs = socket.socketpair()
        self._received, self._ended = bytearray(), False
        self._secrets = secrets_in(env, setup.get("args", ()))
        self._log = Output(_LOG_HEAD, _LOG_TAIL)
        command = [python, "-u", str(_LAUNCHER), str(theirs.fileno())]
        try:
            self._process = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._log.descriptor,
                stderr=self._log.descriptor,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            self._socket.close()
            raise InputError(f"Cannot start the Python under test, {python}: {error}") from error
        finally:
            theirs.close()
            self._log.listen()
        scratch.watch(self._process.pid, alive=True)
        self._watched = psutil.Process(self._process.pid)
        shown = mask(shlex.join(command), self._secrets)
        logger.debug("Worker %d started for %s: %s", self._process.pid, setup["engine"], shown)
        self.send(setup)

    def send(self, message: Mapping[str, Any]) -> None:
        # A worker that has died is noticed when its answer is read.
        with suppress(OSError):
            # A launch's memory takes longer to send than the last wait for an answer allowed.
            self._socket.settimeout(START_SECONDS)
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def ask(self, request: Mapping[str, Any], timeout: float, secrets: frozenset[str] = frozenset()) -> Answer:
        """`secrets` are masked besides those of the worker's variables and arguments, and the test's parameters."""
        self.send(request)
        return self._await(timeout, secrets)

    def answer(self, timeout: float) -> Answer:
        """The first answer, which says that the worker has started."""
        answer = self._await(timeout, frozenset())
        if "signal" in answer.fields:
            raise Killed(f"A worker cannot start. {answer.trouble}")
        return answer

    def finish(self, timeout: float, secrets: frozenset[str]) -> Answer:
        """Hangs up, and lets the worker end as its tool would. A reply means that it ended well."""
        answer, started, children = Answer(), time.monotonic(), self._children()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        try:
            if self._process.wait(timeout):
                answer = Answer("crash", self._cause_of_death())
        except subprocess.TimeoutExpired:
            answer = Answer("timeout", {"message": f"The worker did not end within {timeout:g} s."})
            self._dump_stack()
        answer.seconds = time.monotonic() - started
        # Once their parent has gone, nothing leads to those that left its process group.
        _kill_all(children)
        return self._masked(answer, secrets)

    def _await(self, timeout: float, secrets: frozenset[str]) -> Answer:
        answer, started, paused = Answer(), time.monotonic(), None
        while True:
            event = self._next_event(paused + START_SECONDS if paused else started + timeout)
            name = event.pop("event")
            if name == "artifact":
                answer.artifacts.append(event)
            elif name == "launch":
                answer.launches.append(event)
            elif name == "further":
                answer.further[event.pop("case")] = event
            elif name == "warning":
                self._on_warning(event["subject"], mask(event["message"], self._secrets | secrets))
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
        answer = self._masked(answer, secrets)
        if name != "reply":
            logger.debug("Worker %d: %s: %s", self._process.pid, name, answer.fields["message"])
        if name == "fault":
            raise WorkerFault(f"A worker failed. This is a fault in optrack itself.\n{answer.fields['message']}")
        return answer

    def _masked(self, answer: Answer, more: frozenset[str]) -> Answer:
        fields = answer.fields
        secrets = self._secrets | more | parameter_secrets(fields.get("params", {}))
        answer.log = self._log.take(secrets)
        for each in (fields, *answer.further.values()):
            each.update({key: mask(each[key], secrets) for key in each.keys() & {"message", "log"}})
        if "params" in fields:
            fields["params"] = shown_parameters(fields["params"], secrets)
        if "inputs" in fields:
            fields["inputs"][1] = mask(fields["inputs"][1], secrets)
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

    def memory(self) -> int:
        with suppress(psutil.Error):
            return self._watched.memory_info().rss
        return 0

    def _children(self) -> list[psutil.Process]:
        if self._process.returncode is None:
            with suppress(psutil.Error):
                return list(self._watched.children(recursive=True))
        return []

    def kill(self) -> None:
        """With all that it started. Safe from any thread."""
        _kill_all(self._children())
        running = self._process.poll() is None
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # One that is stuck in a driver cannot be reaped, and must not hold up the run.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._scratch.watch(self._process.pid, alive=False)
        how = "was stopped by optrack" if running else f"ended with status {self._process.returncode}"
        if not self._ended:
            self._ended = True
            logger.debug("Worker %d %s", self._process.pid, how)

    def close(self) -> None:
        self.kill()
        self._socket.close()
        self._log.close()
