"""What a process tells runner/simulation.py. It is told in files, so that a child can, and a crash loses none."""

from __future__ import annotations

import base64
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..channel import Message
from . import NOTES

_FOLDER = os.environ.get(NOTES, "")


def _own_name() -> str:
    return f"{os.getpid()}-{threading.get_ident()}"


def _write(name: str, text: str) -> None:
    # There is none on a real device.
    if _FOLDER:
        draft = os.path.join(_FOLDER, _own_name())
        with open(draft, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, os.path.join(_FOLDER, name))


def kernel(module: bytes, metadata: Message) -> None:
    """For IGC to build. The supervisor takes the note away after each case."""
    name = f"{metadata['hash']}.kernel"
    if not os.path.exists(os.path.join(_FOLDER, name)):
        stages = {"spv": module, "metadata": json.dumps(metadata, default=vars).encode()}
        place = {"kernel": metadata["name"], "folder": name}
        files = [{**place, "stage": stage, "content": base64.b64encode(stages[stage]).decode()} for stage in stages]
        _write(name, json.dumps(files))


def lack(what: str) -> None:
    """The case is then skipped, even if it catches the error that follows."""
    _write(f"{_own_name()}.lack", what)


@contextmanager
def reference() -> Iterator[None]:
    """Round eager's result for a sample that a GPU is known to take, so that what it lacks is the CPU's doing."""
    try:
        yield
    except NotImplementedError as error:
        lack(f"eager runs on the CPU here, which lacks something ({str(error).partition('. ')[0][:300]})")
        raise


@contextmanager
def building(kernel: str) -> Iterator[None]:
    """The note stays only if the process does not come back."""
    _write(name := f"{_own_name()}.building", kernel)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(_FOLDER, name))
