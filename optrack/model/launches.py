"""A launch: a kernel, its grid and arguments, and their memory before and after."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from optrack.model.cases import Case
from optrack.model.text import digest

LAUNCH_PREFIX = "launch/"
#: The stage that a replay builds each kernel from.
ReplayStage = Literal["binary", "spv", "ptx", "ttir"]
#: The device that replays SPIR-V through any OpenCL driver.
OPENCL = "opencl"
#: The simulated Intel GPU, and how the message of a case that it had to skip begins.
XPU_SIM, NOT_SIMULATED = "xpu-sim", "Not simulated, because "
#: The key of Triton's JSON file among a launch's contents.
METADATA = "metadata"
#: That of its module as Triton's front end made it, before any pass. Triton keeps it from 3.4 on.
SOURCE = "source"
#: The reason in `left_out` that counts a case and not its launches.
UNSEEN = "unseen"
#: Those for a launch that was seen, and could not be made again on made-up values.
UNREPLAYABLE, FAULTING = "that cannot be replayed on this device", "that fault or hang on made-up values"
#: The parts of Triton's metadata that say where and when a kernel was built.
_CIRCUMSTANCES = ("hash", "cache_dir", "extern_libs", "target")
#: The keys of the binary that a timed run launched, and of its metadata, which need not be those that were recorded.
TIMED = {"binary": "timed.binary", METADATA: "timed.json"}
#: What is kept of a buffer before and after: its values, or a recipe and a digest of what became of made-up ones.
VALUES, MADE_UP = ("before", "after"), ("recipe", "digest")
#: The keys of the code that gave the digests. Wherever it still gives them, it shows what every element should be.
WITNESS = {"code": "witness.code", METADATA: "witness.metadata"}
#: What is saved of each buffer. Nothing is recorded without one.
Saving = Literal["", "recipes", "values"]
#: How Inductor names its kernels: by their kind, or with no more than this where unique names are off.
_GENERATED = re.compile(r"triton_((poi|red|per|spl|tem|for|unk)_.*)?")
_NOT_DECISIVE = {SOURCE, *TIMED, *TIMED.values(), *WITNESS.values()}


def stem_of(kernel: str) -> str:
    """Triton cuts a name short for its files, and a model's fused kernels do have longer ones."""
    return kernel[:150]


def is_of_memory(key: str) -> bool:
    """Whether this one of a launch's contents is about its buffers, and not about its kernel."""
    return key[0].isdigit() or key in WITNESS.values()


def memory_hash(content: bytes) -> int:
    """Of every byte, unlike the hash of a kernel's stage."""
    return digest(b"memory" + content)


def options_tag(metadata: bytes, binary: int | None = None) -> str:
    """Stands for how a kernel is built and launched: its flags, its warps and its other options."""
    described = json.loads(metadata)
    options = {name: value for name, value in described.items() if name not in _CIRCUMSTANCES}
    lanes = target.get("warp_size") if isinstance(target := described.get("target"), dict) else None
    return f"{digest(json.dumps([options, lanes, binary], sort_keys=True)) & (2**48 - 1):012x}"


class Launch(NamedTuple):
    #: The kernel's name.
    kernel: str
    grid: Sequence[int]
    #: As in launch.json: a buffer's number, offset and dtype, or a scalar's value and type.
    args: Sequence[Mapping[str, Any]]
    #: The hash of the metadata, of each of the kernel's stages, and of `N.SIDE` for each buffer and side.
    contents: Mapping[str, int]
    #: An `options_tag`, which is then part of its id. Older recordings and hand-made folders have none.
    tag: str = ""
    #: It was seen to disagree with itself when it was recorded, so other values are no failure.
    races: bool = False

    @property
    def stem(self) -> str:
        """What its kernel's files are called, and so its artifacts."""
        return stem_of(self.kernel)

    @property
    def is_generated(self) -> bool:
        """By Inductor. Any other kernel is hand-written."""
        return bool(_GENERATED.fullmatch(self.kernel))

    @property
    def made_up(self) -> bool:
        return "0.recipe" in self.contents

    @property
    def sides(self) -> tuple[str, str]:
        return MADE_UP if self.made_up else VALUES

    def _side(self, number: int) -> dict[str, int]:
        return {key: each for key, each in self.contents.items() if key.endswith(f".{self.sides[number]}")}

    @property
    def inputs(self) -> dict[str, int]:
        return self._side(0)

    @property
    def outputs(self) -> dict[str, int]:
        return self._side(1)

    @property
    def buffers(self) -> int:
        return len(self.inputs)

    def sizes(self, contents: Mapping[str, bytes]) -> list[int]:
        """Of its buffers, in bytes."""
        given = (contents[f"{number}.{self.sides[0]}"] for number in range(self.buffers))
        return [json.loads(each)["bytes"] if self.made_up else len(each) for each in given]

    @property
    def code(self) -> frozenset[tuple[str, int]]:
        """What Triton made of its kernel."""
        return frozenset(
            each for each in self.contents.items() if not (each[0] in _NOT_DECISIVE or is_of_memory(each[0]))
        )

    def with_memory_of(self, other: "Launch") -> "Launch":
        """This kernel, given the other launch's arguments and held to its results. A new race is no excuse."""
        code = {key: each for key, each in self.contents.items() if not is_of_memory(key)}
        memory = {key: each for key, each in other.contents.items() if is_of_memory(key)}
        return self._replace(args=other.args, contents=code | memory, races=other.races)

    @property
    def case(self) -> Case:
        # The metadata names the cache that the kernel was in, and a binary may or may not have been kept.
        decisive = sorted(item for item in self.contents.items() if item[0] not in _NOT_DECISIVE)
        key = digest(json.dumps([list(self.grid), self.args, decisive], sort_keys=True) + self.tag)
        return Case(f"{LAUNCH_PREFIX}{self.kernel}@{key & (2**48 - 1):012x}")

    def work(self, contents: Mapping[str, bytes]) -> str:
        """What stays when the kernel's code changes: not the grid, nor memory that may be uninitialised."""
        args = [[each.get(key) for key in ("buffer", "offset", "dtype", "value")] for each in self.args]
        return f"{digest(json.dumps([self.kernel, args, self.sizes(contents)])) & (2**48 - 1):012x}"


def _likeness(launch: Launch) -> object:
    """Triton compiles a kernel anew for an integer that 16 divides, and for no other value."""
    args = [
        each if "buffer" in each else [each["type"], each["type"][0] in "iu" and each["value"] % 16 == 0]
        for each in launch.args
    ]
    return launch.kernel, args


def counterpart(launch: Launch, then: Sequence[Launch], now: Sequence[Launch]) -> Launch | None:
    """Among those `now`, the one whose code and grid fit the arguments of this launch, which is among those `then`."""
    before, alike = ([each for each in side if _likeness(each) == _likeness(launch)] for side in (then, now))
    # Kernels of one name may differ only in a constant. Once Triton has changed, their order has to tell them apart.
    fitting = [each for each in alike if each.contents.get("ttir") == launch.contents.get("ttir")]
    fitting = fitting or ([alike[before.index(launch)]] if len(alike) == len(before) else [])
    # Autotuning may have chosen another grid, but so may another length.
    fitting = [each for each in fitting if each.args == launch.args or each.grid == launch.grid]
    return max(fitting, key=lambda each: (each.args == launch.args, each.inputs == launch.inputs), default=None)


def told_apart(launches: Sequence[Launch], tag_of: Callable[[Launch], str]) -> list[Launch]:
    """Tags those that share an id and not their options. The last keeps the id, since baselines know it by that."""
    ids = [launch.case for launch in launches]
    last = dict(zip(ids, launches, strict=True))
    return [
        launch._replace(tag=tag)
        if launch.contents != last[case].contents and (tag := tag_of(launch)) != tag_of(last[case])
        else launch
        for case, launch in zip(ids, launches, strict=True)
    ]


class Recording(NamedTuple):
    """The launches of one case."""

    launches: Sequence[Launch]
    #: How many were not recorded, by the reason.
    left_out: Mapping[str, int]
    #: By hash. Empty once it has been stored.
    contents: Mapping[int, bytes] = {}

    @property
    def whole(self) -> bool:
        """Whether the case is known to have made no other launch. One that died cannot say, nor an old recording."""
        return UNSEEN in self.left_out and not any(self.left_out.values())


@dataclass(frozen=True)
class Quick:
    """What the replay of a quick check said of the cases that then did not run."""

    launches: int = 0
    #: The cases whose launches all gave the recorded bits.
    same: int = 0
    #: How many of those had other launches too. Only the checks of an older optrack vouched for such cases.
    partly: int = 0
    #: The cases that launch no Triton kernel.
    unseen: int = 0
    #: The cases that were bad or flaky in the baseline.
    troubled: int = 0
    #: The launches that failed, crashed or hung. Their cases did run.
    failed: int = 0
    #: There were limits on kernels, and a case ran unless its kernels were rebuilt with the baseline's statistics.
    held_to_limits: bool = False
