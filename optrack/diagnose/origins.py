"""Finds a kernel's earlier stages: with its result, or in the folder or the run that it came from."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import stage_hash
from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.runner.folders import files_under
from optrack.store import interned, kernels, launches, results, runs
from optrack.store.database import Db


class Earlier(NamedTuple):
    """A kernel at a stage before the vendor compiler's input."""

    stage: str
    text: bytes
    #: Triton's. Empty where it was not kept, and the text is then only known to have the kernel's name.
    metadata: Mapping[str, Any]

    def metadata_for(self, kernel: Kernel) -> Mapping[str, Any]:
        """Failing Triton's own, the least that it needs to make the kernel."""
        return self.metadata or {"stage": kernel.stage, "arch": kernel.build.arch}


def _of_result(db: Db, result: Result, kernel: Kernel, stage: str) -> list[Earlier]:
    """It may be any of these, since autotuning makes several kernels of one name."""
    _, artifacts = interned.kernel_sets(db, [result.kernels_id]).get(result.kernels_id, (0, []))
    hashes = (each.hash for each in artifacts if (each.kernel, each.stage) == (kernel.name, stage))
    return [Earlier(stage, text, {}) for key in hashes if (text := interned.text(db, key))]


def _in_run(db: Db, run: Run, kernel: Kernel, stage: str) -> list[Earlier]:
    uses = (use for use in kernels.of_run(db, run.id).values() if use.kernel.input_hash == kernel.input_hash)
    cases, recorded = [case for use in uses for case in use.cases], launches.of_run(db, run.id)
    for launch in (launch for case in cases if case in recorded for launch in recorded[case].launches):
        if launch.contents.get(kernel.stage) == kernel.input_hash:
            text, metadata = (interned.text(db, launch.contents.get(key)) for key in (stage, METADATA))
            if text and metadata:
                return [Earlier(stage, text, json.loads(metadata))]
    made_by = results.of_cases(db, run.id, cases)
    return next(filter(None, (_of_result(db, result, kernel, stage) for result in made_by)), [])


def _beside(path: Path, kernel: Kernel, stage: str) -> Iterator[Earlier]:
    for file in files_under(path, "kernels") if path.is_dir() else [path]:
        if file.name == f"{kernel.name}.{kernel.stage}":
            with suppress(OSError, ValueError):
                if stage_hash(kernel.stage, COMPILERS[kernel.stage].unpack(file.read_bytes())[0]) == kernel.input_hash:
                    described = file.with_suffix(".json")
                    metadata = json.loads(described.read_bytes()) if described.exists() else {}
                    text = file.with_suffix(f".{stage}").read_bytes()
                    yield Earlier(stage, text, metadata if "target" in metadata else {})


def earlier_stages(db: Db, run: Run, result: Result, kernel: Kernel, *stages: str) -> list[Earlier]:
    """The distinct texts of one of these stages. One that has metadata is preferred."""
    found = [_of_result(db, result, kernel, stage) for stage in stages]
    while not any(found) and run.traits.from_stored:
        if (path := Path(str(run.options.path))).is_absolute():
            found = [list(_beside(path, kernel, stage)) for stage in stages]
        if path.is_absolute() or (origin := runs.by_uid(db, str(path))) is None:
            break
        run, found = origin, [_in_run(db, origin, kernel, stage) for stage in stages]
    best = max(filter(None, found), key=lambda each: bool(each[0].metadata), default=[])
    return list({each.text: each for each in best}.values())
