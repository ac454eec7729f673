"""The last step of a replay, which is all that differs from one kind of device to the next."""

from __future__ import annotations

import re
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


def triton_version(metadata: Mapping[str, Any]) -> tuple[int, ...]:
    """Empty where the metadata does not say."""
    return tuple(map(int, re.findall(r"[0-9]{1,18}", str(metadata.get("triton_version") or ""))[:3]))


def appended_arguments(metadata: Mapping[str, Any], given: int, taken: int) -> tuple[int, int]:
    """What Intel's Triton adds to `given` arguments for a kernel that takes `taken`.

    First come this many null scratch pointers, and then, unless it is 0, one argument of this many bytes of shared
    local memory.
    """
    release, shared = triton_version(metadata)[:2], int(metadata.get("shared") or 0)
    if "profile_scratch_size" in metadata or release >= (3, 6):
        # After 3.8 the module usually declares its shared memory itself.
        fitting = [(2, shared), (2, 0)]
    else:
        # 3.5 has one pointer. A build from between two releases bears the earlier one's number.
        counts = {(): (0, 1), (3, 4): (0, 1), (3, 5): (1,)}.get(release, (0,))
        fitting = [(count, shared) for count in counts]
    added = {pointers + bool(local): (pointers, local) for pointers, local in fitting}
    if taken - given not in added:
        raise DeviceError(
            f"the kernel takes {taken} arguments, but the launch gives {given} "
            f"and its Triton appends {' or '.join(map(str, sorted(added)))}"
        )
    return added[taken - given]
