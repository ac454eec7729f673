"""Lets the worker watch a function of torch, Triton or lit without changing what it does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import faults, private_names

Hook = Callable[..., Any]


def wrap(owner: Any, name: str, hook: Hook) -> None:
    """From now on `owner.name(...)` is `hook(original, ...)`, with `self` or `cls` among the arguments."""
    found = inspect.getattr_static(owner, name)
    kind = type(found) if isinstance(found, (classmethod, staticmethod)) else None
    original = found.__func__ if kind else found

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, kind(hooked) if kind else hooked)


def around(name: str, hook: Hook) -> None:
    """Wraps one of the private names. Unless it is required, a missing name or a failing hook is only a warning."""
    if private_names.present(name):
        owner, _, attribute = name.rpartition(".")
        wrap(private_names.find(owner), attribute, functools.partial(_guarded, name, hook))


def _guarded(name: str, hook: Hook, original: Hook, /, *args: Any, **kwargs: Any) -> Any:
    """Whatever becomes of the hook, the original runs once, and its result or its exception gets through."""
    results: list[Any] = []
    errors: list[Exception] = []

    def tracked(*given: Any, **keywords: Any) -> Any:
        try:
            results.append(original(*given, **keywords))
        except Exception as error:
            # With no frame of its own, the original never started: the hook's arguments did not fit it.
            if not (isinstance(error, TypeError) and error.__traceback__ and error.__traceback__.tb_next is None):
                errors.append(error)
            raise
        return results[-1]

    try:
        return hook(tracked, *args, **kwargs)
    except Exception as error:
        if errors:
            # Emptied, since a cycle through the traceback would keep the case's tensors alive.
            if errors[-1] is error:
                errors.clear()
                raise
            raise errors.pop() from None
        if private_names.LOSSES[name] == private_names.REQUIRED:
            # From here, since the code under test would make a verdict of it.
            faults.report(error)
            raise
        cause = faults.summary(error)
    # If this raises, the caller's own arguments were wrong, and the hook is not to blame.
    result = results[-1] if results else original(*args, **kwargs)
    loss = private_names.LOSSES[name] or "optrack goes without it"
    faults.warn(name, f"optrack's hook on {name} failed ({cause}), so {loss}.")
    return result
