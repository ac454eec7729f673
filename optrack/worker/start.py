"""Starts the engine that the supervisor asks for."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import signal
import sys
import traceback
from contextlib import suppress

from . import faults
from .channel import Channel, Message, Refusal
from .environment import hold_to_the_run


def _start(channel: Channel, setup: Message) -> int | None:
    if setup["engine"] == "probe":
        from .probe import probe

        channel.send("reply", **probe(setup))
        return None
    module = importlib.import_module(f".engines.{setup['engine']}", __package__)
    # The imports take seconds, during which the supervisor has been finding out the device.
    if setup.pop("continued", False):
        if (rest := channel.receive()) is None:
            return None
        setup.update(rest)
    status: int | None = module.ENGINE(channel, setup).main()
    return status


def _print_stacks_on_signals(library: str | None, is_program: bool) -> None:
    """faulthandler prints the Python stack, and then calls the handler that was there before it."""
    native = False
    if library:
        with suppress(ImportError, OSError):
            import ctypes

            handler = ctypes.CDLL(library)
            # PYTHONFAULTHANDLER may have put it first.
            faulthandler.disable()
            handler.install(is_program)
            native = True
    faulthandler.enable()
    # Before the supervisor kills a hung worker, it asks where the worker stands.
    # That signal would end a user's program in a shell, so there it does both.
    faulthandler.register(signal.SIGUSR1, chain=native or is_program)


def main(descriptor: int) -> None:
    channel = Channel(descriptor)
    faults.send_to(channel)
    hold_to_the_run()
    setup = channel.receive()
    assert setup is not None
    _print_stacks_on_signals(setup.get("backtrace"), "program" in setup)
    # Importing torch makes a million objects that never die; `Engine.serve` turns collection back on.
    gc.disable()
    status = None
    try:
        status = _start(channel, setup)
    except Refusal as refusal:
        faults.report(refusal)
    except ImportError as error:
        if channel.hung_up:
            raise
        traceback.print_exc()
        missing = f" Install it there: {sys.executable} -m pip install {error.name}" if error.name else ""
        hint = missing if isinstance(error, ModuleNotFoundError) and "." not in (error.name or ".") else ""
        channel.send("refused", message=f"The Python under test, {sys.executable}, cannot start: {error}.{hint}")
    except Exception as error:
        # From deeper down, it is the Python under test that does not work.
        if faults.raised_by_worker(error):
            faults.report(error)
        raise
    if channel.hung_up:
        # Through the exit handlers and the unloading of drivers, which are under test too.
        sys.exit(status)
    # Threads and exit handlers left by the code under test must not keep a process that has given up.
    os._exit(status or 0)
