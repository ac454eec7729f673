"""Finds a failing case's kernels and their LLVM IR."""

from optrack.backends.vendors import COMPILERS
from optrack.diagnose.llvm import least_metadata
from optrack.diagnose.reduction.kernel import Source
from optrack.model.kernels import Kernel
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.runner import origins
from optrack.store import interned
from optrack.store.database import Db


def kernels_of(db: Db, result: Result) -> list[tuple[Kernel, bytes | None]]:
    """Each with its module, if that was kept. Those that got no binary come first."""
    found = interned.kernels(db, [result.kernels_id]).get(result.kernels_id, [])
    return [(k, interned.text(db, k.input_hash)) for k in sorted(found, key=lambda k: k.binary_hash is not None)]


def llvm_sources(db: Db, run: Run, result: Result, kernel: Kernel, module: bytes, given: bytes | None) -> list[Source]:
    # The architecture that it was made for need not be the one that it is built for.
    least = least_metadata(kernel._replace(build=COMPILERS[kernel.stage].build_of({}, module)))
    found = [origins.Earlier("llir", given, {})] if given else origins.of_result(db, result, kernel, "llir")
    if not found and run.traits.from_stored:
        found = origins.traced(db, str(run.options.path), kernel, "llir")
    distinct = {each.text: each.metadata for each in found}
    return [Source(ir.decode(errors="replace"), metadata or least) for ir, metadata in distinct.items()]
