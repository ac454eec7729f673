"""Times launches. Several take turns, so that a change of clock or temperature falls on all of them alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

#: Makes one launch this many times, and gives the microseconds of each.
Timer = Callable[[int], list[float]]

_SAMPLES_A_TURN = 5
#: Two turns give the fewest samples that a rank test can judge. More are taken while the seconds last.
_FEWEST_TURNS, _MOST_TURNS, _SECONDS = 2, 12, 1.0
_WARM_UP_SECONDS = 0.02


def measure(timers: Sequence[Timer]) -> list[list[float]]:
    for timer in timers:
        started = time.monotonic()
        while time.monotonic() < started + _WARM_UP_SECONDS:
            timer(_SAMPLES_A_TURN)
    samples: list[list[float]] = [[] for _ in timers]
    deadline = time.monotonic() + _SECONDS * len(timers)
    for turn in range(_MOST_TURNS):
        if turn >= _FEWEST_TURNS and time.monotonic() > deadline:
            break
        # Neither always goes first.
        for timer, taken in list(zip(timers, samples))[:: -1 if turn % 2 else 1]:
            # The first of a turn finds the device idle, or another kernel in its caches.
            taken += [round(sample, 3) for sample in timer(1 + _SAMPLES_A_TURN)[1:]]
    return samples
