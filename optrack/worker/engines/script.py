"""Runs a user's own program as a case, whose verdict is its exit status. Its graphs are further cases.

A program may end its process in any way, so each attempt starts a second worker that becomes the program. The first
passes on what that one records, and sees how it ends.
"""

from __future__ import annotations

import atexit
import builtins
import faulthandler
import gc
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from .. import bisector, faults, launch
from ..channel import Channel, Message, Refusal
from ..engine import Engine, synchronize
from ..environment import with_script
from ..following import Follower
from ..hooks import wrap
from ..imports import after_each_import
from ..relay import Relay


def _main_module(path: str) -> ModuleType:
    """With no `__spec__`, by which multiprocessing knows to load the file again in a spawned process."""
    module = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    return module


def _put_first(folder: str) -> None:
    """A file beside the program, such as resource.py, wins over the module of that name that the worker imported."""
    sys.path.insert(0, folder)
    for name, module in list(sys.modules.items()):
        loaded = getattr(module, "__spec__", None)
        own = PathFinder.find_spec(name, [folder]) if "." not in name and loaded and loaded.has_location else None
        if loaded and own and own.has_location and own.origin != loaded.origin:
            del sys.modules[name]


def _die_of(number: int) -> None:
    """The supervisor then words the crash as it does any other."""
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # SIGKILL has no handler to remove.
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


class _Program(Engine):
    """The process in which the program runs. It serves no requests."""

    def main(self) -> NoReturn:
        path = self.setup["path"]
        self._watch()
        sys.argv = [path, *self.setup["args"]]
        if not getattr(sys.flags, "safe_path", False):
            _put_first(os.path.dirname(os.path.realpath(path)))
        module = sys.modules["__main__"] = _main_module(path)
        gc.enable()
        try:
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec", dont_inherit=True)
            exec(code, vars(module))
        except SystemExit as stop:
            if stop.code is not None and not isinstance(stop.code, int):
                self._tell(outcome="fail", message=str(stop.code))
            raise
        except Exception as error:
            # The traceback starts in the program, as Python's would.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            try:
                self._tell(outcome="fail", message=faults.exception_text(error))
                sys.excepthook(type(error), error, error.__traceback__)
            except Exception:
                traceback.print_exc()
            sys.exit(1)
        sys.exit(0)

    def _watch(self) -> None:
        self._pid = os.getpid()
        after_each_import(self._install_hooks)
        self.begin_case()
        Follower(self.setup["program"], self.kernels)
        # The first to be registered is the last to run, after the program's own handlers and threads.
        atexit.register(self._finish)
        wrap(os, "_exit", self._exit_at_once)

    def _exit_at_once(self, original: Callable[[int], None], status: int) -> None:
        # A watchdog that gives up on a hung device must not wait for it.
        if status == 0:
            self._finish()
        original(status)

    def _finish(self) -> None:
        if os.getpid() != self._pid:
            return
        try:
            synchronize(self.device)
        except RuntimeError as error:
            self._tell(outcome="fail", message=faults.exception_text(error), late_fault=True)
        else:
            self._tell(outcome="pass")

    def _tell(self, **verdict: Any) -> None:
        # The program may have closed the socket, and its status still counts.
        with suppress(OSError), faults.recording("how a program ended"):
            if os.getpid() == self._pid:
                self.channel.send("ending", **self.end_case(verdict))


class ScriptEngine(Engine):
    requests = (*Engine.requests, "subsystems")

    def main(self) -> None:
        if self.setup.get("program"):
            _Program(self.channel, self.setup).main()
        if not os.path.isfile(self.setup["path"]):
            raise Refusal(f"--script takes a Python file, and {self.setup['path']} is not a file.")
        if self.setup["config"]:
            from ..inductor import apply_config

            # To refuse a wrong name now, and not in the middle of the program.
            apply_config(self.setup["config"])
        self.serve()

    def collect(self) -> Message:
        folder, name = os.path.split(self.setup["path"])
        case = f"{name}::main"
        # The folder's name keeps apart the baselines of two programs that are both called train.py.
        return {"cases": [case], "excluded": [], "scope": [case, f"{os.path.basename(folder)}/{name}"]}

    def subsystems(self) -> Message:
        return bisector.subsystems()

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        with closing(Relay(self.channel, os.path.basename(self.setup["path"]))) as relay:
            script = {name: self.setup.get(name, True) for name in ("config", "record", "graphs", "timed")}
            status, endings = self._run_program({**script, "relay": relay.folder})
        if status < 0:
            _die_of(-status)
        if status == 0 and relay.thread_errors:
            return {"outcome": "fail", "message": f"{relay.thread_errors[0]}\nIt was raised in a thread."}
        if status == 0 and not any(ending.get("late_fault") for ending in endings):
            return {"outcome": "pass", "error_ratio": endings[-1].get("error_ratio") if endings else None}
        failures = (ending for ending in endings if ending["outcome"] == "fail")
        failure = next(failures, endings[-1] if endings else {})
        message = failure.get("message") or f"The program exited with status {status}."
        return {**failure, "outcome": "fail", "message": message}

    def _run_program(self, script: Message) -> tuple[int, list[Message]]:
        """Its exit status, and what it had to say of its end."""
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-u", launch.__file__, str(theirs.fileno())]
            program = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=with_script(script))
        # When time is up, it is the program's stack that tells where it hangs.
        signal.signal(signal.SIGUSR1, lambda number, frame: os.kill(program.pid, number))

        def wait() -> None:
            program.wait()
            # A process that it forked may hold the socket open. What has been sent can still be read.
            ours.shutdown(socket.SHUT_RD)

        with ours:
            waiter = threading.Thread(target=wait, daemon=True)
            waiter.start()
            endings = self._pass_on(Channel(os.dup(ours.fileno())), script)
            waiter.join()
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        return program.returncode, endings

    def _pass_on(self, program: Channel, script: Message) -> list[Message]:
        endings = []
        # It may die at any time, even in the middle of a line.
        with suppress(OSError, ValueError):
            program.send("setup", **self.setup, program=script)
            while (event := program.receive()) is not None:
                if (name := event.pop("event")) == "ending":
                    endings.append(event)
                else:
                    self.channel.send(name, **event)
        return endings


ENGINE = ScriptEngine
