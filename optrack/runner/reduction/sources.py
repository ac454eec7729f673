"""Finds a failing case's kernels and their LLVM IR, following a recompile or a replay back to where they came from."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import stage_hash
from optrack.model.kernels import Kernel
from optrack.model.results import Artifact, Result
from optrack.model.runs import Run
from optrack.runner.folders import files_under
from optrack.runner.llvm import least_metadata
from optrack.runner.reduction.kernel import Source
from optrack.store import interned, kernels, results, runs
from optrack.store.database import Db


def _artifacts(db: Db, result: Result) -> list[Artifact]:
    return interned.kernel_sets(db, [result.kernels_id]).get(result.kernels_id, (0, []))[1]


def kernels_of(db: Db, result: Result) -> list[tuple[Kernel, bytes | None]]:
    """Each with its module, if that was kept. Those that got no binary come first."""
    found = interned.kernels(db, [result.kernels_id]).get(result.kernels_id, [])
    return [(k, interned.text(db, k.input_hash)) for k in sorted(found, key=lambda k: k.binary_hash is not None)]


def _stored(db: Db, result: Result, kernel: Kernel) -> list[bytes]:
    hashes = (each.hash for each in _artifacts(db, result) if (each.kernel, each.stage) == (kernel.name, "llir"))
    return [text for key in hashes if (text := interned.text(db, key))]


def _in_run(db: Db, run: Run, kernel: Kernel) -> list[bytes]:
    uses = (use for use in kernels.of_run(db, run.id).values() if use.kernel.input_hash == kernel.input_hash)
    made_by = results.of_cases(db, run.id, [case for use in uses for case in use.cases])
    return next(filter(None, (_stored(db, result, kernel) for result in made_by)), [])


def _beside(path: Path, kernel: Kernel) -> Iterator[tuple[bytes, Mapping[str, Any]]]:
    compiler = COMPILERS[kernel.stage]
    for file in files_under(path, "kernels") if path.is_dir() else [path]:
        if file.name == f"{kernel.name}.{kernel.stage}":
            with suppress(OSError, ValueError):
                if stage_hash(kernel.stage, compiler.unpack(file.read_bytes())[0]) == kernel.input_hash:
                    described = file.with_suffix(".json")
                    metadata = json.loads(described.read_bytes()) if described.exists() else {}
                    yield file.with_suffix(".llir").read_bytes(), metadata if "target" in metadata else {}


def llvm_sources(db: Db, run: Run, result: Result, kernel: Kernel, module: bytes, given: bytes | None) -> list[Source]:
    # The architecture that it was made for need not be the one that it is built for.
    least = least_metadata(kernel._replace(build=COMPILERS[kernel.stage].build_of({}, module)))
    found: list[tuple[bytes, Mapping[str, Any]]] = [
        (ir, {}) for ir in ([given] if given else _stored(db, result, kernel))
    ]
    origin: Run | None = run
    while not found and origin and origin.engine in ("recompile", "replay"):
        path = Path(origin.options.path or "")
        if path.is_absolute():
            found, origin = list(_beside(path, kernel)), None
        elif origin := runs.by_uid(db, str(path)):
            found = [(ir, {}) for ir in _in_run(db, origin, kernel)]
    return [Source(ir.decode(errors="replace"), metadata or least) for ir, metadata in dict(found).items()]
