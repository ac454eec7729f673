"""Takes the stopwatch out of Inductor's choice between a kernel's block sizes.

The candidates sum in different orders, so a timed choice changes output bits, and borderline verdicts, between
two runs on one stack. Here each candidate is still compiled and launched, once, and the same one always wins.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from .channel import Refusal
from .hooks import around

TOGGLE = "OPTRACK_AUTOTUNE"


def pin() -> None:
    choice = os.environ.get(TOGGLE, "0")
    if choice == "timed":
        return
    if not choice.isdecimal():
        raise Refusal(f"{TOGGLE} takes the number of a candidate, such as 0, or `timed`; not {choice!r}.")
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner, benchmarker

    def rank(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        candidates = itertools.count()

        def launch_once(launch: Callable[[], None], *_: Any, **__: Any) -> float:
            try:
                launch()
            except RuntimeError as error:
                # Inductor's own timer passes over a candidate that the device cannot launch.
                if "invalid configuration" not in str(error).lower():
                    raise
                return math.inf
            return 1.0 if next(candidates) == int(choice) else 2.0

        with patch.object(benchmarker, "benchmark_gpu", launch_once):
            return original(*args, **kwargs)

    around(CachingAutotuner, "benchmark_all_configs", rank)
