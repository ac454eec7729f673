"""Starts the engine that the supervisor asks for."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import signal
import sys
import traceback

from .channel import Channel, Refusal

_MODULES = {
    "probe": "probe",
    "builtin": "builtin_engine",
    "pytorch": "checkout_engine",
    "pytest": "pytest_engine",
    "lit": "lit_engine",
}


def main(descriptor: int) -> None:
    faulthandler.enable()
    # Before the supervisor kills a hung worker, it asks where the worker stands.
    faulthandler.register(signal.SIGUSR1)
    channel = Channel(descriptor)
    setup = channel.receive()
    assert setup is not None
    # Importing torch makes a million objects that never die; `Channel.serve` turns collection back on.
    gc.disable()
    status = None
    try:
        status = importlib.import_module(f".{_MODULES[setup['engine']]}", __package__).start(channel, setup)
    except Refusal as refusal:
        channel.send("refused", message=str(refusal))
    except ImportError as error:
        if channel.hung_up:
            raise
        traceback.print_exc()
        missing = f" Install it there: {sys.executable} -m pip install {error.name}" if error.name else ""
        hint = missing if isinstance(error, ModuleNotFoundError) and "." not in (error.name or ".") else ""
        channel.send("refused", message=f"The Python under test, {sys.executable}, cannot start: {error}.{hint}")
    if channel.hung_up:
        # Through the exit handlers and the unloading of drivers, which are under test too.
        sys.exit(status)
    # Threads and exit handlers left by the code under test must not keep a process that has given up.
    os._exit(status or 0)
