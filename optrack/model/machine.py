"""What the machine said of a crash, a hang or a lost device. It is kept in the case's log, under fixed headings."""

import re
from typing import NamedTuple

NATIVE_HEADING = "Native backtrace:"
KERNEL_LOG_HEADING = "Kernel log:"

#: As faulthandler writes them, with one block for each thread.
_PYTHON_STACK = re.compile(r"(?m)(?:(?:Current thread|Thread|Stack) .*most recent call first\):\n(?:  .*\n)*\n?)+")


class Said(NamedTuple):
    """Each is empty where the log has none."""

    python: str
    native: str
    kernel_log: str


def _last(pattern: re.Pattern[str] | str, log: str) -> str:
    return str(["", *re.findall(pattern, f"{log}\n")][-1]).strip()


def said_in(log: str) -> Said:
    """The last of each, since a child of the worker may have crashed before it."""
    native = _last(rf"(?m)^{NATIVE_HEADING}(.*\n(?:.*\[0x[0-9a-f]+\]\n)*)", log)
    return Said(_last(_PYTHON_STACK, log), native, _last(rf"(?m)^{KERNEL_LOG_HEADING}(.*\n(?:\[.*\n)*)", log))
