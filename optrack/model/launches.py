"""A launch: a kernel, its grid and arguments, and their memory before and after."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from optrack.model.cases import Case
from optrack.model.text import digest

LAUNCH_PREFIX = "launch/"
#: The stage that a replay builds each kernel from.
ReplayStage = Literal["binary", "spv", "ptx", "ttir"]
#: The device that replays SPIR-V through any OpenCL driver.
OPENCL = "opencl"
#: The key of Triton's JSON file among a launch's contents.
METADATA = "metadata"
#: The keys of the binary that a timed run launched, and of its metadata, which need not be those that were recorded.
TIMED = {"binary": "timed.binary", METADATA: "timed.json"}


def memory_hash(content: bytes) -> int:
    """Of every byte, unlike the hash of a kernel's stage."""
    return digest(b"memory" + content)


class Launch(NamedTuple):
    #: The kernel's name.
    kernel: str
    grid: Sequence[int]
    #: As in launch.json: a buffer's number, offset and dtype, or a scalar's value and type.
    args: Sequence[Mapping[str, Any]]
    #: The hash of the metadata, of each of the kernel's stages, and of `N.before` and `N.after` for each buffer.
    contents: Mapping[str, int]

    @property
    def buffers(self) -> int:
        return sum(key.endswith(".before") for key in self.contents)

    @property
    def case(self) -> Case:
        # The metadata names the cache that the kernel was in, and a binary may or may not have been kept.
        decisive = sorted(item for item in self.contents.items() if item[0] not in (*TIMED, *TIMED.values()))
        key = digest(json.dumps([list(self.grid), self.args, decisive], sort_keys=True))
        return Case(f"{LAUNCH_PREFIX}{self.kernel}@{key & (2**48 - 1):012x}")

    def work(self, contents: Mapping[str, bytes]) -> str:
        """What stays when the kernel's code changes: not the grid, nor memory that may be uninitialised."""
        args = [[each.get(key) for key in ("buffer", "offset", "dtype", "value")] for each in self.args]
        sizes = [len(contents[f"{number}.before"]) for number in range(self.buffers)]
        return f"{digest(json.dumps([self.kernel, args, sizes])) & (2**48 - 1):012x}"


class Recording(NamedTuple):
    """The launches of one case."""

    launches: Sequence[Launch]
    #: How many were not recorded, by the reason.
    left_out: Mapping[str, int]
    #: By hash. Empty once it has been stored.
    contents: Mapping[int, bytes] = {}


@dataclass(frozen=True)
class Quick:
    """What the replay of a quick check said of the cases that then did not run."""

    launches: int
    #: The cases whose launches gave the recorded bits, and how many of them have launches that were not replayed.
    same: int
    partly: int
    #: The cases of which no launch was replayed.
    unseen: int
    #: The cases that were bad or flaky in the baseline.
    troubled: int = 0
    #: The launches that failed, crashed or hung. Their cases did run.
    failed: int = 0
