"""What the worker has to know about a GPU vendor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..channel import Message


class Vendor(NamedTuple):
    #: torch's name for its devices.
    device: str
    #: Given the variables of torch/version.py, whether that torch was built for it.
    builds: Callable[[Message], bool]
    #: The distributions that its Triton is installed as.
    triton_distributions: tuple[str, ...]
    #: The stage that a file of its Triton backend holds, by suffix.
    stages: dict[str, str]
    #: Given torch, its own fields of the probe's reply.
    probe: Callable[[Any], Message] = lambda torch: {}
    #: The device property that holds the driver's version.
    driver_property: str = ""
    #: Its part of the table of private names, if it uses any.
    private_names: str = ""
