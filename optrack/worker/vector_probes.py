"""Shares among a run's workers on one host what Inductor has found out about the C++ compiler's vector instructions.

Each new process builds and loads a trial program for every instruction set, which takes longer than all the rest of
a confirmation. No kernel is made from those programs, and only the fact that one worked is kept.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .hooks import around


def share(folder: str) -> None:
    """The folder goes with the run, whose workers on this host have one compiler, environment and config."""

    def check_build(original: Callable[..., bool], isa: Any, code: str) -> bool:
        question = repr((str(isa), isa.build_arch_flags(), code))
        worked = Path(folder, hashlib.sha256(question.encode()).hexdigest())
        if worked.exists():
            return True
        # A failure may be chance, such as a compiler killed for memory, so the next process asks again.
        if works := original(isa, code):
            with suppress(OSError):
                worked.touch()
        return works

    around("torch._inductor.cpu_vec_isa.VecISA.check_build", check_build)
