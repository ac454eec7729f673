"""A kernel as the vendor's compiler sees it: its input, how it is built, and its statistics."""

from typing import Any, NamedTuple

from optrack.model.cases import Case
from optrack.model.text import digest

KERNEL_PREFIX = "kernel/"
#: How the message of a kernel starts whose IR the Triton under test cannot parse.
NOT_READ = "Triton cannot read "
#: Among a result's artifacts, in a stage's place: what Triton made a kernel from. It is never compared or shown.
TRITON_INPUT = "triton_input"


class Stats(NamedTuple):
    """None is unknown."""

    code_bytes: int | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    simd: int | None = None
    shared_bytes: int | None = None
    microseconds: float | None = None
    #: Some compilers say that a kernel spills, but not by how many bytes.
    spills: bool | None = None
    #: Their own figure for it, whose unit is not the same from one version to the next.
    spill_estimate: int | None = None


#: The statistics of a first try that failed.
NO_BINARY = Stats()


class Build(NamedTuple):
    """What Triton asks of the vendor's compiler."""

    #: Before any retry.
    flags: str = ""
    arch: str | None = None
    #: The version of the Triton that made the kernel, which decides when it is built again with more registers.
    triton: str | None = None
    #: What Triton reserves at the launch, which the binary does not state.
    shared_bytes: int | None = None
    #: Whether Triton called Intel's compiler itself. It then retries by other rules than when the driver builds.
    native: bool = False
    #: Intel's newest Tritons also go by these in a retry: the number of warps, and whether the driver is an LTS one.
    warps: int | None = None
    lts: bool | None = None


class Kernel(NamedTuple):
    name: str
    #: The stage that the vendor's compiler reads, and its hash: that of an `Artifact`.
    stage: str
    input_hash: int
    build: Build = Build()
    binary_hash: int | None = None
    #: Of the binary that would run. None if there is none.
    stats: Stats | None = None
    #: Of the first binary, where the kernel was built again with more registers.
    first_try: Stats | None = None

    @property
    def hash(self) -> str:
        return f"{digest(f'{self.input_hash} {self.build.flags}') & (2**48 - 1):012x}"

    @property
    def case(self) -> Case:
        return Case(f"{KERNEL_PREFIX}{self.name}@{self.hash}")

    @classmethod
    def from_json(cls, values: list[Any]) -> "Kernel":
        name, stage, input_hash, build, binary_hash, *stats = values
        return cls(name, stage, input_hash, Build(*build), binary_hash, *(each and Stats(*each) for each in stats))
