"""Lets the worker watch a function of torch or Triton without changing what it does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """From now on `owner.name(...)` is `hook(original, ...)`, with `self` or `cls` among the arguments."""
    found = inspect.getattr_static(owner, name)
    original = found.__func__ if isinstance(found, classmethod) else found

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, classmethod(hooked) if isinstance(found, classmethod) else hooked)
