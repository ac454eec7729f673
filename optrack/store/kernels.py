"""The distinct kernels of a run."""

from collections import defaultdict
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.kernels import Kernel
from optrack.store import interned, results
from optrack.store.database import Db

_BATCH = 2_000


class KernelUse(NamedTuple):
    kernel: Kernel
    #: The run's cases that it serves.
    cases: list[Case]


def of_run(db: Db, run_id: int) -> dict[Case, KernelUse]:
    """By the kernel's own id."""
    cases: dict[int, list[Case]] = defaultdict(list)
    for case, _, kernels_id, _ in results.costs(db, run_id):
        if kernels_id:
            cases[kernels_id].append(case)
    found: dict[Case, KernelUse] = {}
    ids = list(cases)
    for start in range(0, len(ids), _BATCH):
        for kernels_id, kernels in interned.kernels(db, ids[start : start + _BATCH]).items():
            for kernel in kernels:
                use = found.setdefault(kernel.case, KernelUse(kernel, []))
                use.cases.extend(cases[kernels_id or 0])
                if kernel.stats and not use.kernel.stats:
                    found[kernel.case] = use._replace(kernel=kernel)
    return found
