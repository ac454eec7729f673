"""What a vendor's module provides: one `Backend`. Patterns are kept as text, and compiled when first used."""

from collections.abc import Callable, Mapping
from subprocess import CompletedProcess
from typing import Any, NamedTuple, TypeVar

from optrack.model.kernels import Build, Stats
from optrack.model.results import Kind
from optrack.model.stack import Stack

_T = TypeVar("_T")
#: Runs a tool on these bytes. None where it is missing or hangs.
RunOn = Callable[[bytes], CompletedProcess[str] | None]


class Disassembler(NamedTuple):
    #: The file's name is added at the end.
    command: tuple[str, ...]
    #: What is dropped from its listing.
    noise: str
    #: A shorter listing is only a header, for code that the tool cannot read.
    least_lines: int = 0
    #: For a tool that writes into a folder, which is `{}` in the command: patterns for the files of its listing.
    files: tuple[str, ...] = ()
    #: For a file that the tool refuses: makes a listing by running it on something else.
    fallback: Callable[[bytes, RunOn], str | None] = lambda content, run: None


class Stage(NamedTuple):
    """One form that a kernel takes on its way to the device."""

    name: str
    title: str
    #: For text: patterns and their replacements, applied before it is hashed or shown.
    noise: tuple[tuple[str, str], ...] = ()
    #: For a stage that is not text: the bytes that decide what it computes.
    strip: Callable[[bytes], bytes] | None = None
    #: Names that the compiler numbers in order, if not as MLIR and LLVM do. The last group that matched stays.
    numbered: str | None = None
    #: The first that can read the file is used.
    disassemblers: tuple[Disassembler, ...] = ()
    validator: tuple[str, ...] = ()
    #: Pygments' name for its language.
    lexer: str | None = None
    #: A pattern for lines that are hashed and shown, but are not what a change is about.
    boilerplate: str | None = None


class Dumps(NamedTuple):
    """What the vendor's tools can write while a reproducer runs."""

    title: str
    folders: tuple[str, ...]
    #: `{}` in a value is the folder that holds `folders`.
    variables: Mapping[str, str]
    #: A file of worker/scripts that runs the reproducer, and adds what the tools leave out.
    script: str | None = None


class Compiler(NamedTuple):
    """The vendor's compiler, as a program that needs no GPU."""

    #: Its name on PATH.
    program: str
    #: The stage that it reads.
    stage: str
    #: Given the program and its environment: the stack's fields for the compiler that it really runs.
    #: Empty if the program is not this compiler.
    identify: Callable[[str, Mapping[str, str]], Stack]
    #: Why these bytes are not a whole module of that stage, or None.
    flaw: Callable[[bytes], str | None]
    #: From Triton's metadata, which is empty for a loose file, and the module.
    build_of: Callable[[Mapping[str, Any], bytes], Build]
    #: The arguments that build the named input file, in the folder that holds it, for a `Build` whose arch is known.
    arguments: Callable[[str, Build], list[str]]
    #: The names, after the input's, under which one version or another writes the binary.
    outputs: Callable[[str], tuple[str, ...]]
    #: From the kernel's name, its binary, its `Build` and the compiler's log, if there is one. None if it has no code.
    statistics: Callable[[str, bytes, Build, str | None], Stats | None]
    #: The symbols that a binary needs and that nothing would supply, so that no driver would load it.
    unresolved: Callable[[bytes], list[str]] = lambda binary: []
    #: Given the first result, which may be `NO_BINARY`: how Triton would build it again, or None.
    retry: Callable[[Build, Stats], Build | None] = lambda build, stats: None
    #: From the file that Triton names after `stage`: the module, and the binary if the file is one that embeds it.
    unpack: Callable[[bytes], tuple[bytes, bytes | None]] = lambda content: (content, None)
    #: For a module without Triton's metadata: what other tools' files say in its place. It is given the stem of the
    #: module's file, the module, and what reads a file beside it if there is one.
    described_beside: Callable[[str, bytes, Callable[[str], bytes | None]], Mapping[str, Any]] = lambda *_: {}
    #: A pattern for the parts of its errors that say where in the module they arose, if not as `line N`.
    places_in_errors: str = "(?!)"


class Installation(NamedTuple):
    """Where a run's versions are looked for."""

    #: What worker/probe.py found in the Python under test.
    probe: Mapping[str, Any]
    env: Mapping[str, str]
    gpu_index: int
    #: False for a suite, which may also call Triton itself.
    inductor_only: bool


class Backend(NamedTuple):
    #: torch's name for the device. Two vendors may share one.
    device: str
    binary_suffix: str
    #: For a simulation, torch's name for the device that it stands in for. `device` is then optrack's own name.
    simulates: str | None = None
    #: Finds this vendor in a device's model name.
    model_names: str | None = None
    #: The probe's field that tells this vendor from another of the same `device`.
    probe_flag: str | None = None
    #: Whether `--device auto` refuses to test the CPU on a torch that was built for this device.
    never_falls_back: bool = False
    #: Its names among the platforms of PyTorch's disabled tests.
    skip_platforms: tuple[str, ...] = ()

    #: The stack's fields that this vendor fills in.
    versions: Callable[[Installation], Stack] = lambda _: {}
    #: A file and a pattern that give the driver's version, where torch names none.
    driver_file: tuple[str, str] | None = None

    #: Variables that hide GPUs. The first that the user has set is narrowed, or else the last is set.
    masks: tuple[str, ...] = ()
    #: In place of that rule: given the environment and torch's index, the variables that leave only that GPU, or None.
    one_gpu: Callable[[Mapping[str, str], int], dict[str, str] | None] | None = None
    workers_per_gpu: int = 8
    memory_per_worker: int = 5 << 30

    #: Values that turn its caches off, and the variables that say where those caches are.
    cache_controls: Mapping[str, str] = {}
    cache_folders: tuple[str, ...] = ()
    #: Patterns of variables: its toggles, those of them that are read only below Inductor, and its places.
    toggles: tuple[str, ...] = ()
    below_inductor: tuple[str, ...] = ()
    #: Those that only its compiler and its driver read.
    below_triton: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    #: Given an environment, its toggles that no pattern can tell by name.
    other_toggles: Callable[[Mapping[str, str]], list[str]] = lambda env: []
    #: What its tools say in a failure of each kind.
    errors: Mapping[Kind, str] = {}
    #: A pattern for the lines that its kernel driver logs.
    kernel_log: str | None = None

    #: Its stages between LLVM IR and the binary.
    stages: tuple[Stage, ...] = ()
    #: Parts of the names of its binaries' ELF sections that hold no code or data.
    skipped_sections: tuple[str, ...] = ()
    #: By a section's name: a pattern for what in it says nothing about the code.
    section_noise: Mapping[str, str] = {}
    disassemblers: tuple[Disassembler, ...] = ()
    dumps: Dumps | None = None
    compiler: Compiler | None = None
    #: Given the probe and a GPU's index: the program that Triton would call. None where the driver builds kernels.
    compiler_in_use: Callable[[Mapping[str, Any], int], str | None] = lambda probe, index: None
    #: The variable that gives Triton another.
    compiler_variable: str | None = None

    @property
    def is_gpu(self) -> bool:
        return bool(self.masks)


def field(metadata: Mapping[str, Any], kind: type[_T], *path: str) -> _T | None:
    """Of the JSON file that Triton writes for a kernel, where any field may be missing or of another type."""
    value: Any = metadata
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, kind) else None


def build_with(metadata: Mapping[str, Any], flags: str, arch: str | None) -> Build:
    """With what every vendor's Triton writes alike."""
    return Build(flags, arch, field(metadata, str, "triton_version"), field(metadata, int, "shared"))
