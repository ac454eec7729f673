"""Leaves passes out of the stages in which a stock Triton optimizes its own IR."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

#: Names passes as Triton's compiler.py does, without `add_`, and with commas between them.
WITHOUT = "OPTRACK_WITHOUT_PASSES"
#: Names a folder, in which each module that enters one of these stages gets one of its own.
NOTES = "OPTRACK_MLIR_INPUTS"
#: Each stage, with what it reads. The stage after them only lowers.
STAGES = {"ttir": "source", "ttgir": "ttir"}
#: Without one of these a kernel may still compile, and be wrong.
_NEEDED = re.compile(r"convert_to|lower|inliner|annotate|allocat|fence|barrier|emulate|_to_pointer|plan_cta|check_")


def _adders(module: ModuleType, depth: int = 3) -> Iterator[tuple[ModuleType, str]]:
    for name, value in list(vars(module).items()):
        if isinstance(value, ModuleType) and depth:
            yield from _adders(value, depth - 1)
        elif name.startswith("add_") and ".passes" in module.__name__ and not _NEEDED.search(name):
            yield module, name


@contextmanager
def choosing(is_wanted: Callable[[str], bool]) -> Iterator[None]:
    """Asks about each optional pass as Triton adds it."""
    from triton._C import libtriton

    def add(name: str, original: Callable[..., None], *arguments: Any, **options: Any) -> None:
        if is_wanted(name.removeprefix("add_")):
            original(*arguments, **options)

    with ExitStack() as patches:
        for owner, name in _adders(libtriton):
            patches.enter_context(mock.patch.object(owner, name, partial(add, name, getattr(owner, name))))
        yield


def _stage(reads: str, original: Callable[..., Any], module: Any, metadata: dict[str, Any]) -> Any:
    if folder := os.environ.get(NOTES):
        text, described = str(module), json.dumps(metadata, default=vars)
        with suppress(FileExistsError):
            (place := Path(folder, hashlib.sha256((text + described).encode()).hexdigest()[:16])).mkdir()
            (place / f"kernel.{reads}").write_text(text, encoding="utf-8")
            (place / "metadata.json").write_text(described, encoding="utf-8")
    with choosing(lambda name: name not in os.environ.get(WITHOUT, "").split(",")):
        return original(module, metadata)


def is_asked_for() -> bool:
    return bool(os.environ.get(WITHOUT) or os.environ.get(NOTES))


def adjust(stages: dict[str, Any]) -> None:
    """Gluon has no TTIR, and none of its passes is optional."""
    if is_asked_for() and "ttir" in stages:
        stages.update({name: partial(_stage, reads, stages[name]) for name, reads in STAGES.items()})
