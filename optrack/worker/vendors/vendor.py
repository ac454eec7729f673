"""What the worker has to know about a GPU vendor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..channel import Message


class Leeway(NamedTuple):
    """How the check of one op in one dtype is eased."""

    #: `rtol` and `atol`. Those of the values hold for the gradients too, unless these have their own.
    tolerance: dict[str, float] | None = None
    gradient_tolerance: dict[str, float] | None = None
    strides: bool = True
    gradients: bool = True
    #: Half precision is held to eager's result in float32, as it always is on the CPU.
    in_float32: bool = False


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
    #: Given torch, the names of the dtypes that the current device cannot compute in.
    missing_dtypes: Callable[[Any], tuple[str, ...]] = lambda torch: ()
    #: Given the names of an op and a dtype, what PyTorch's own test forgives on its devices.
    leeway: Callable[[str, str], Leeway] = lambda op, dtype: Leeway()
