"""A reduction's time budget."""

import time


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def allow(self, seconds: float) -> float:
        """As much of that as is left. With none left it raises, so a step that was cut short gives no verdict."""
        if (left := self._end - time.monotonic()) <= 0:
            raise OutOfTime
        return min(seconds, left)
