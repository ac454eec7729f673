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
    try:
        importlib.import_module(f".{_MODULES[setup['engine']]}", __package__).start(channel, setup)
    except Refusal as refusal:
        channel.send("refused", message=str(refusal))
    except ImportError as error:
        traceback.print_exc()
        missing = f" Install it there: {sys.executable} -m pip install {error.name}" if error.name else ""
        hint = missing if isinstance(error, ModuleNotFoundError) and "." not in (error.name or ".") else ""
        channel.send("refused", message=f"The Python under test, {sys.executable}, cannot start: {error}.{hint}")
    # Threads and exit handlers left by the code under test must not keep the process.
    os._exit(0)
