"""Lets the worker's other parts say whose the launches are that this thread is about to make."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class _Scope(threading.local):
    #: The case of the compiled graph that is running.
    graph = ""
    recorded = True


scope = _Scope()


@contextmanager
def _with(name: str, value: Any) -> Iterator[None]:
    before = getattr(scope, name)
    setattr(scope, name, value)
    try:
        yield
    finally:
        setattr(scope, name, before)


def launches_of(graph: str) -> AbstractContextManager[None]:
    return _with("graph", graph)


def not_recorded() -> AbstractContextManager[None]:
    """For launches that optrack makes, and the program would not."""
    return _with("recorded", False)
