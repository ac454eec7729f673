"""The last step of a replay, which is all that differs from one kind of device to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Union

#: A pointer, as an offset into the launch's memory, or a scalar's bytes.
Argument = Union[int, bytes]


class Unsupported(Exception):
    """The device lacks a feature that the kernel needs."""


class BuildError(Exception):
    """The driver would not build or load the kernel."""


class DeviceError(Exception):
    """The driver reported a failure, after which this process cannot trust the device."""


class Device(Protocol):
    name: str

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> Any:
        """`code` is a native binary, or a module that the driver builds. `metadata` is Triton's."""

    def launch(self, kernel: Any, grid: Sequence[int], memory: bytes, arguments: Sequence[Argument]) -> bytes:
        """Runs the kernel on a copy of `memory`, and returns that copy as the kernel left it.

        `arguments` are those of the kernel's source. The device adds the ones that Triton appends.
        """


def group_size(metadata: Mapping[str, Any]) -> int:
    """How many threads run one program of the grid."""
    return int(metadata["num_warps"] * (metadata.get("threads_per_warp") or metadata["target"]["warp_size"]))
