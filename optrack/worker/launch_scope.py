"""Lets the worker's other parts say that the launches which this thread is about to make are not the program's."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Scope(threading.local):
    recorded = True


scope = _Scope()


@contextmanager
def not_recorded() -> Iterator[None]:
    before, scope.recorded = scope.recorded, False
    try:
        yield
    finally:
        scope.recorded = before
