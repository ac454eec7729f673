"""Finds the kernels to build: those of a stored run, or those in a folder."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.interface import Compiler
from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import stage_hash
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.text import digest, printable
from optrack.runner.folders import files_under
from optrack.store import interned, kernels, runs
from optrack.store.database import Db

MOST_FILE_BYTES = 64 << 20


class Source(NamedTuple):
    kernel: Kernel
    #: For messages: its file, or the run that holds it.
    origin: str
    #: The module is read only when it is built, so that memory does not grow with the number of kernels.
    read: Callable[[], bytes | None]
    #: Why it cannot be built.
    flaw: str | None = None


class Sources(NamedTuple):
    #: What tells this set of kernels from another, so that each has a baseline of its own.
    scope: tuple[str, ...]
    found: list[Source]


def of_run(db: Db, uid: str) -> Sources:
    run = runs.by_uid(db, uid)
    if run is None:
        raise InputError(
            "The run whose kernels were recompiled is not in this database. Name another with --recompile."
        )
    built = (Kernel(*use.kernel[:4]) for use in kernels.of_run(db, run.id).values())
    found = [Source(kernel, run.title, partial(interned.text, db, kernel.input_hash)) for kernel in built]
    if not found:
        raise InputError(
            f"{run.title} has no kernel to recompile. Only runs on an Intel or NVIDIA GPU, and recompiles, record them."
        )
    inherited = [name for name in run.selection.patterns if name.startswith("from ")] * (run.engine == "recompile")
    return Sources(tuple(inherited) or (f"from {run.selection.describe()}",), found)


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


def _source(file: Path, origin: str) -> Source:
    stage, name, module = file.suffix[1:], printable(file.stem), b""
    compiler = COMPILERS[stage]
    try:
        module = _module(file, compiler)
        if flaw := compiler.flaw(module):
            raise ValueError(flaw)
        build = compiler.build_of(_metadata(file.with_suffix(".json")), module)
    except (OSError, ValueError) as error:
        # By its place too, so that every such file is named and counted.
        return Source(Kernel(name, stage, digest(os.fsencode(origin) + module)), origin, lambda: None, str(error))
    return Source(Kernel(name, stage, stage_hash(stage, module), build), origin, partial(_module, file, compiler))


def in_folder(path: Path) -> Sources:
    """`path` may also be one file."""
    root, files = (path, files_under(path, "kernels")) if path.is_dir() else (path.parent, iter([path]))
    found = [_source(file, str(file.relative_to(root))) for file in files if file.suffix[1:] in COMPILERS]
    if not found:
        raise InputError(f"{path} holds no kernel: there is no {' or '.join(f'.{s}' for s in COMPILERS)} file in it.")
    return Sources((f"from {printable(path.name)}",), found)
