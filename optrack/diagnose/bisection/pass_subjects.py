"""For each kind of case: its kernels before LLVM, and how to run it with other LLVM modules in their place."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from optrack.backends.vendors import COMPILERS
from optrack.compare import stages
from optrack.diagnose.launch_pairs import replayed_source
from optrack.diagnose.llvm import Triton, Untranslatable, least_metadata
from optrack.kernels import launch_folder
from optrack.kernels.hashing import stage_hash
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA
from optrack.model.results import Result
from optrack.model.variant import Variant
from optrack.runner import origins
from optrack.runner.target import Target
from optrack.runner.toolchain import file_name
from optrack.store import interned
from optrack.store.database import Db

#: As worker/llvm_swap.py reads it.
_SWAP_VARIABLE = "OPTRACK_LLVM_MODULES"


class Unoptimized(NamedTuple):
    """A kernel on its way to LLVM."""

    name: str
    #: Its .ttgir or .ttir.
    file: Path
    metadata: Mapping[str, Any]


class Swap(NamedTuple):
    kernel: Unoptimized
    #: The LLVM module to use, and the metadata that goes with it.
    module: Path
    metadata: Mapping[str, Any]


class Subject(Protocol):
    kernels: list[Unoptimized]

    def with_modules(self, swaps: Sequence[Swap]) -> Target:
        """Raises InputError if a module cannot be used."""

    def took_effect(self, swaps: Sequence[Swap]) -> bool:
        """Whether the run that has just ended used one of them."""


def watched(target: Target, folder: Path) -> Target:
    """A test that runs so leaves its kernels in the folder."""
    return target.under(Variant({_SWAP_VARIABLE: str(folder)}))


class TestKernels:
    """The test runs as ever, and its worker swaps the modules."""

    def __init__(self, target: Target, folder: Path) -> None:
        self._target, self.kernels = watched(target, folder), list[Unoptimized]()
        for file in sorted(folder.glob("*/kernel.ttgir"), key=lambda file: file.stat().st_mtime_ns):
            name = re.search(r"tt\.func public @\"?([\w.$]+)", file.read_text(encoding="utf-8"))
            metadata = json.loads(file.with_suffix(".json").read_bytes())
            self.kernels.append(Unoptimized(name[1] if name else file.parent.name, file, metadata))

    def with_modules(self, swaps: Sequence[Swap]) -> Target:
        for kernel, module, _ in swaps:
            kernel.file.with_name("swap.ll").write_bytes(module.read_bytes())
            kernel.file.with_name("swapped").unlink(missing_ok=True)
        return self._target

    def took_effect(self, swaps: Sequence[Swap]) -> bool:
        return any(swap.kernel.file.with_name("swapped").exists() for swap in swaps)


class StoredKernel:
    """Each module goes into a folder of its own, which is then recompiled or replayed."""

    def __init__(self, target: Target, kernel: Unoptimized, write: Callable[[Path, bytes, bytes], None]) -> None:
        """`write` makes that folder from the vendor compiler's input and the metadata."""
        self._target, self.kernels, self._write = target, [kernel], write

    def with_modules(self, swaps: Sequence[Swap]) -> Target:
        ((kernel, module, metadata),) = swaps
        folder = Path(tempfile.mkdtemp(dir=kernel.file.parent), "module")
        self._write(folder, Triton(self._target).translate(module, metadata), json.dumps(metadata).encode())
        return replace(self._target, path=str(folder), stage=None)

    def took_effect(self, swaps: Sequence[Swap]) -> bool:
        return True


def _unoptimized(name: str, stage: str, text: bytes, metadata: Mapping[str, Any], folder: Path) -> Unoptimized:
    (file := Path(tempfile.mkdtemp(dir=folder), f"kernel.{stage}")).write_bytes(text)
    return Unoptimized(name, file, metadata)


def of_launch(db: Db, target: Target, result: Result, folder: Path) -> StoredKernel:
    source = replayed_source(db, str(target.path), result.case)
    launch, contents = source.launch, source.read()
    made = {artifact.stage for artifact in stages.artifacts_of(db, result)} | contents.keys()
    if "ttir" not in contents or target.stage == "binary" or not made & COMPILERS.keys():
        raise InputError(f"--passes compiles {launch.kernel} from its .ttir, and this replay has none to use.")
    (stage,) = made & COMPILERS.keys()

    def write(place: Path, module: bytes, metadata: bytes) -> None:
        swapped = {key: content for key, content in contents.items() if key != "binary"}
        swapped |= {stage: module, METADATA: metadata}
        launch_folder.write(place, launch._replace(contents=dict.fromkeys(swapped, 0)), swapped)

    metadata = json.loads(contents[METADATA])
    return StoredKernel(target, _unoptimized(launch.kernel, "ttir", contents["ttir"], metadata, folder), write)


def _makes(triton: Triton, candidate: Unoptimized, kernel: Kernel) -> bool:
    try:
        modules, metadata = triton.modules(candidate.file, candidate.metadata, candidate.file.parent)
        return stage_hash(kernel.stage, triton.translate(modules[-1].file, metadata)) == kernel.input_hash
    except Untranslatable:
        return False


def of_kernel(db: Db, target: Target, result: Result, folder: Path) -> StoredKernel:
    kernel = next(iter(interned.kernels(db, [result.kernels_id]).get(result.kernels_id, ())), None)
    if kernel is None:
        raise InputError(f"{result.case} never reached the compiler. {interned.detail(db, result).message}")
    earlier = {each.text: each for each in origins.traced(db, str(target.path), kernel, "ttgir", "ttir")}
    found = [
        _unoptimized(kernel.name, stage, text, metadata or least_metadata(kernel), folder)
        for stage, text, metadata in earlier.values()
    ]
    # With metadata it is known to be this kernel, and otherwise only to have its name.
    if found[1:] and not next(iter(earlier.values())).metadata:
        found = [each for each in found if _makes(Triton(target), each, kernel)]
    if not found:
        raise InputError(
            f"--passes needs the .ttgir or .ttir of {kernel.name}. Put it beside {file_name(kernel)}, or have the run"
            " that makes the kernel keep it, with --keep all."
        )

    def write(place: Path, module: bytes, metadata: bytes) -> None:
        place.mkdir()
        (file := place / file_name(kernel)).write_bytes(module)
        file.with_suffix(".json").write_bytes(metadata)

    return StoredKernel(replace(target, arch=kernel.build.arch), found[0], write)
