"""A kernel to build, and the kernels that a folder holds."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.interface import Compiler, field
from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import stage_hash
from optrack.kernels.triton_input import TRITON_STAGES, TritonInput, made_from
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.runs import Run
from optrack.model.text import digest, printable
from optrack.runner.folders import files_under
from optrack.runner.recompile.texts import TEXT_SUFFIXES, Translator

_CACHE_ENTRY = re.compile(r"[A-Z2-7]{52}|[0-9a-f]{64}|[\w-]{43}")
MOST_FILE_BYTES = 64 << 20


class KernelToBuild(NamedTuple):
    case: Case
    kernel: Kernel
    #: For messages: its file, or the run that holds it.
    origin: str
    #: The module is read only when it is built, so that memory does not grow with the number of kernels.
    read: Callable[[], bytes | None]
    #: Why it fails, or else is skipped, without reaching the compiler.
    flaw: str | None = None
    passed_over: str | None = None
    read_input: Callable[[], TritonInput] = lambda: TritonInput({}, {})

    @property
    def buildable(self) -> bool:
        return not (self.flaw or self.passed_over)


class KernelsToBuild(NamedTuple):
    #: What tells this set of kernels from another, so that each has a baseline of its own.
    scope: tuple[str, ...]
    found: list[KernelToBuild]


def scope_of(run: Run) -> tuple[str, ...]:
    """Empty unless it is a recompile of all that its source held."""
    return run.suite[1:] if run.traits.subject == "kernel" else ()


def aimed(found: Sequence[KernelToBuild], arch: str | None, only_arch: str | None = None) -> list[KernelToBuild]:
    """Every kernel for `arch`, or else those that state `only_arch`. Of two with one id, the first counts."""
    if arch:
        own_first = sorted(found, key=lambda source: source.kernel.build.arch != arch)
        return [s._replace(kernel=s.kernel._replace(build=s.kernel.build._replace(arch=arch))) for s in own_first]
    stages = {source.kernel.stage for source in found if source.kernel.build.arch == only_arch}
    # A file that is no kernel has no architecture, and another vendor's kernel has none of this vendor's.
    return [
        source
        for source in found
        if not (only_arch and source.buildable)
        or source.kernel.build.arch == only_arch
        or (stages and source.kernel.stage not in stages)
    ]


def with_options(sources: KernelsToBuild, options: str) -> KernelsToBuild:
    """Other flags make other kernels, which have a baseline of their own."""
    options = " ".join(options.split())

    def changed(source: KernelToBuild) -> KernelToBuild:
        build = source.kernel.build
        if not source.buildable or build.flags.endswith(options):
            return source
        kernel = source.kernel._replace(build=build._replace(flags=f"{build.flags} {options}".strip()))
        return source._replace(case=kernel.case, kernel=kernel)

    suffix = f" with {printable(options)}" * bool(options)
    return KernelsToBuild(tuple(n.removesuffix(suffix) + suffix for n in sources.scope), [*map(changed, sources.found)])


def _contents(file: Path) -> bytes:
    if not file.is_file():
        raise ValueError(f"{file.name} is not a plain file")
    if file.stat().st_size > MOST_FILE_BYTES:
        raise ValueError(f"{file.name} is larger than {MOST_FILE_BYTES >> 20} MiB")
    return file.read_bytes()


def _module(file: Path, compiler: Compiler) -> bytes:
    return compiler.unpack(_contents(file))[0]


def _metadata(file: Path) -> Mapping[str, Any]:
    """A loose module has none."""
    if not os.path.lexists(file):
        return {}
    try:
        metadata = json.loads(_contents(file))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its flags are unknown, because {file.name} cannot be read ({error})") from error
    if not isinstance(metadata, dict):
        raise ValueError(f"its flags are unknown, because {file.name} is not Triton's metadata")
    return metadata


def _beside(file: Path, name: str) -> bytes | None:
    return _contents(other) if os.path.lexists(other := file.with_name(name)) else None


def _input_beside(file: Path) -> TritonInput:
    texts: dict[str, bytes] = {}
    for suffix in ("ll", *TRITON_STAGES):
        # The module is all that a recompile needs, so one of these that cannot be read is only missing.
        with suppress(OSError, ValueError):
            texts["llir" if suffix == "ll" else suffix] = _contents(file.with_suffix(f".{suffix}"))
    return made_from(_metadata(file.with_suffix(".json")), texts)


def _source(file: Path, origin: str) -> KernelToBuild:
    stage, name, module = file.suffix[1:], printable(file.stem), b""
    compiler = COMPILERS[stage]
    try:
        module = _module(file, compiler)
        if flaw := compiler.flaw(module):
            raise ValueError(flaw)
        if not (metadata := _metadata(file.with_suffix(".json"))):
            metadata = compiler.described_beside(file.stem, module, partial(_beside, file))
            name = printable(field(metadata, str, "name") or name)
        build = compiler.build_of(metadata, module)
    except (OSError, ValueError) as error:
        # By its place too, so that every such file is named and counted.
        kernel = Kernel(name, stage, digest(os.fsencode(origin) + module))
        return KernelToBuild(kernel.case, kernel, origin, lambda: None, str(error))
    kernel = Kernel(name, stage, stage_hash(stage, module), build)
    return KernelToBuild(
        kernel.case, kernel, origin, partial(_module, file, compiler), read_input=partial(_input_beside, file)
    )


def _translated(file: Path, origin: str, translator: Translator) -> KernelToBuild:
    """A text that never reaches the vendor's compiler says nothing of it, and so is an error and no failure."""
    try:
        stage, module, metadata = translator.translate(
            file.suffix, _contents(file), _metadata(file.with_suffix(".json"))
        )
        if flaw := COMPILERS[stage].flaw(module):
            raise ValueError(flaw)
    except (OSError, ValueError, InputError) as error:
        raise InputError(f"{file} cannot be translated. {error}") from error
    kernel = Kernel(printable(file.stem), stage, stage_hash(stage, module), COMPILERS[stage].build_of(metadata, module))
    return KernelToBuild(kernel.case, kernel, origin, lambda: module, read_input=partial(_input_beside, file))


def _texts_among(files: Sequence[Path], modules: Sequence[Path]) -> list[Path]:
    """The latest stage of each kernel that has no module. Caches and IGC's dumps hold a module's stages beside it."""
    stems = defaultdict(list)
    for module in modules:
        stems[module.parent].append(module.stem)

    # All the files of one dump have its hash in their names.
    dumped = {module.stem.partition("_asm")[2][:16] for module in modules} - {""}

    def is_a_stage(text: Path) -> bool:
        # In a cache, a kernel that has no module is another vendor's, or one that Triton did not finish.
        in_cache = bool(modules) and _CACHE_ENTRY.fullmatch(text.parent.name) is not None
        return in_cache or text.stem in stems[text.parent] or text.stem.partition("_asm")[2][:16] in dumped

    texts = {f.with_suffix(""): f for suffix in reversed(TEXT_SUFFIXES) for f in files if f.suffix == suffix}
    return [text for text in texts.values() if not is_a_stage(text)]


def in_folder(path: Path, translator: Translator | None = None) -> KernelsToBuild:
    """`path` may also be one file."""
    root, files = (path, list(files_under(path, "kernels"))) if path.is_dir() else (path.parent, [path])
    modules = [file for file in files if file.suffix[1:] in COMPILERS]
    found = [_source(file, str(file.relative_to(root))) for file in modules]
    if translator:
        found += [_translated(file, str(file.relative_to(root)), translator) for file in _texts_among(files, modules)]
    if not found:
        stages, others = " or ".join(f".{stage}" for stage in COMPILERS), ", ".join(TEXT_SUFFIXES)
        raise InputError(f"{path} holds no kernel: there is no {stages} file in it, and no IR as text ({others}).")
    return KernelsToBuild((f"from {printable(path.name)}",), found)
