"""Keeps optrack's own errors out of verdicts: each is a warning, if it costs only a recording, or ends the run."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from .channel import Channel, Refusal

_channel: Channel | None = None
_warned: set[str] = set()


def send_to(channel: Channel) -> None:
    global _channel
    _channel = channel


def warn(subject: str, message: str) -> None:
    """Once for each subject."""
    if subject not in _warned:
        _warned.add(subject)
        if _channel:
            _channel.send("warning", subject=subject, message=message)
        else:
            print(message, file=sys.stderr)


def exception_text(error: BaseException) -> str:
    lines = traceback.format_exception_only(type(error), error)
    # A SyntaxError quotes its place first.
    return "".join(line for line in lines if not line.startswith("  ")).strip()


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


@contextmanager
def recording(what: str) -> Iterator[None]:
    """Round code that only takes notes in the middle of a case."""
    try:
        yield
    except Exception as error:
        warn(what, f"optrack could not record {what} ({summary(error)}).")


def report(error: Exception) -> None:
    """The supervisor then ends this worker and the run, and stores no verdict for the case."""
    if _channel and isinstance(error, Refusal):
        _channel.send("refused", message=str(error))
    elif _channel:
        _channel.send("fault", message="".join(traceback.format_exception(type(error), error, error.__traceback__)))


@contextmanager
def code_under_test() -> Iterator[None]:
    """An exception that escapes from here is the case's crash, not optrack's fault."""
    try:
        yield
    except Exception as error:
        vars(error)["optrack_under_test"] = True
        raise


def is_from_code_under_test(error: Exception) -> bool:
    # A case that has used up the memory can make any line fail.
    return "optrack_under_test" in vars(error) or isinstance(error, MemoryError)


def place(error: Exception) -> str:
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"{os.path.basename(frame.f_code.co_filename)}:{line}"


def raised_by_worker(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep)
