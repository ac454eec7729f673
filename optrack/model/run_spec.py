"""What a run is asked to do, field by field. Its flags, its storage, a resume and a rerun are all derived from this.

A new option is one field. In `AimFlags` it decides a case's result, so a rerun gives it again. In `PaceFlags` it does
not. `Aim` and `Pace` add the fields that are worked out from an option, or that `Options` has under another name.
"""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

Keep = Literal["auto", "all", "bad", "none"]
DEFAULT_TIMEOUT = 300.0
#: A user may give a path as a `Path`, and a run keeps it as text.
Place = TypeVar("Place")
#: Each command takes some of these groups of flags.
Group = Literal["selection", "target", "pace", "run"]


class Flag(NamedTuple):
    #: Its names and then its value, as help shows them.
    spelling: str
    help: str
    group: Group
    choices: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [word for word in self.spelling.split() if word.startswith("-")]


def flag(spelling: str, help: str, group: Group = "target", default: object = None, choices: object = None) -> Any:
    """A field that the command line has as a flag. `choices` is a `Literal`."""
    metadata = {"flag": Flag(spelling, help, group, get_args(choices))}
    return (
        field(default_factory=dict, metadata=metadata) if default == {} else field(default=default, metadata=metadata)
    )


def flags_of(record: Any) -> list[tuple[Field[Any], Flag]]:
    return [(each, each.metadata["flag"]) for each in fields(record) if "flag" in each.metadata]


def values_of(part: type, record: object) -> dict[str, Any]:
    """The fields that the record has from this one of its base classes, to make another record with."""
    return {each.name: getattr(record, each.name) for each in fields(part)}


@dataclass(frozen=True, kw_only=True)
class AimFlags(Generic[Place]):
    device: str | None = flag(
        "--device auto|cpu|cuda[:N]|xpu[:N]|xpu-sim", "Default: auto. A replay also takes opencl."
    )
    python: Place | None = flag("--python PATH", "The Python under test. Default: optrack's own.")
    tool: Place | None = flag("--tool PATH", "The ocloc or ptxas for --recompile, --replay or xpu-sim.")
    arch: str | None = flag("--arch ARCH", "What to build for, as pvc or pvc,dg2. Default: each kernel's own, or pvc.")
    results: str | None = flag("--results GLOB", "The CSV or JUnit files that --script writes; their rows are cases.")
    tool_options: str | None = flag("--options FLAGS", "More flags for the compiler of --recompile.")


@dataclass(frozen=True, kw_only=True)
class PaceFlags:
    shard: str | None = flag("--shard K/N", "Only part K of N; `optrack merge` joins the parts.", "selection")
    jobs: int | None = flag("-j --jobs N", "Workers on each host.", "pace")
    scheduler: str | None = flag("--scheduler ADDRESS", "Run on the workers of this Dask scheduler.", "pace")
    keep: Keep = flag("--keep", "Whose kernel texts to keep [auto].", "pace", "auto", Keep)
    keep_values: bool = flag("--keep-values", "Record launches with their tensors' real values.", "run", False)


@dataclass(frozen=True, kw_only=True)
class Aim(AimFlags[str]):
    #: The PyTorch checkout, the suite, or what to recompile or replay: an absolute path, or the uid of a run.
    path: str | None = None
    args: tuple[str, ...] = ()
    #: Of kernels that state several architectures, the one whose kernels this run builds.
    only_arch: str | None = None
    #: --from, for a replay and for a quick check, and --time.
    stage: str | None = None
    timed: bool = False
    #: Fields of the stack that were stated with --stack.
    overrides: Mapping[str, str] = field(default_factory=dict)

    @property
    def architecture(self) -> str | None:
        return self.arch or self.only_arch


@dataclass(frozen=True, kw_only=True)
class Pace(PaceFlags):
    timeout: float = DEFAULT_TIMEOUT
    repeat: int = 1
    budget: float | None = None
    #: Until the device is known, None is on for a GPU and off for the CPU, where it saves little.
    reuse: bool | None = False
    #: Until then, None is on for a check and for a script, on a GPU whose launches can be replayed.
    record: bool | None = False
    #: It is one of several named stacks that one command runs.
    side_by_side: bool = False
