"""Makes PyTorch's CompilerBisector and LLVM's -opt-bisect-limit say what they did, in the case's log."""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .channel import Message
from .hooks import around, wrap


def subsystems() -> Message:
    """Each backend in order, with its subsystems and whether each can be searched call by call."""
    from torch._inductor import compiler_bisector

    countable = compiler_bisector.BisectSubsystem
    backends = compiler_bisector.BACKENDS.items()
    return {"backends": {name: {part.name: isinstance(part, countable) for part in parts} for name, parts in backends}}


def watch_pytorch_bisector() -> None:
    from torch._inductor import compiler_bisector

    chosen = os.environ["TORCH_BISECT_BACKEND"], os.environ.get("TORCH_BISECT_SUBSYSTEM")
    calls = itertools.count()

    def disable(original: Callable[..., Any], cls: Any, backend: str, subsystem: str, debug_info: Any = None) -> Any:
        if (backend, subsystem) == chosen:
            print(f"CompilerBisector call {next(calls)}: {debug_info() if debug_info else ''}", file=sys.stderr)
        return original(cls, backend, subsystem, debug_info)

    # The bisector reads a config change from a file that only its own driver writes.
    def config_change(original: Any, cls: Any, config_name: str) -> dict[str, Any] | None:
        for part in compiler_bisector.BACKENDS[chosen[0]]:
            if part.name == chosen[1] and getattr(part, "config_name", None) == config_name:
                return {part.config_field: part.config_value}
        return None

    around("torch._inductor.compiler_bisector.CompilerBisector.disable_subsystem", disable)
    around("torch._inductor.compiler_bisector.CompilerBisector.get_config_change", config_change)


def echo_llvm_passes() -> None:
    """Inductor throws away what a compiler prints when it succeeds."""

    def run(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        done = original(*args, **kwargs)
        for output in (done.stdout, done.stderr):
            if isinstance(output, bytes) and (passes := re.findall(rb"BISECT: running pass .*", output)):
                print(passes[-1].decode(errors="replace"), file=sys.stderr)
        return done

    wrap(subprocess, "run", run)
