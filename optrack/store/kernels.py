"""The distinct kernels of a run."""

from collections import defaultdict
from collections.abc import Iterator

from optrack.model.cases import Case, sort_key
from optrack.model.kernel_pairs import KernelUse, RunKernels, successors
from optrack.model.kernels import Kernel
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.store import interned, results, runs
from optrack.store.connection import Db

_BATCH = 2_000


def _uses(db: Db, run_id: int) -> Iterator[tuple[Kernel, list[Case]]]:
    """A kernel comes once for each set that it is in."""
    cases: dict[int, list[Case]] = defaultdict(list)
    for case, _, kernels_id, _ in results.costs(db, run_id):
        if kernels_id:
            cases[kernels_id].append(case)
    ids = list(cases)
    for start in range(0, len(ids), _BATCH):
        for kernels_id, kernels in interned.kernels(db, ids[start : start + _BATCH]).items():
            yield from ((kernel, cases[kernels_id or 0]) for kernel in kernels)


def of_result(db: Db, result: Result | None) -> list[Kernel]:
    """Those that got no binary come first."""
    key = result.kernels_id if result else None
    return sorted(interned.kernels(db, [key]).get(key, []), key=lambda kernel: kernel.binary_hash is not None)


def of_each_architecture(db: Db, run_id: int) -> list[Kernel]:
    """A module that was built for two architectures has one id, and is here twice."""
    found: dict[Case, dict[str | None, Kernel]] = defaultdict(dict)
    for kernel, _ in _uses(db, run_id):
        by_arch, arch = found[kernel.case], kernel.build.arch
        if arch not in by_arch or (kernel.stats and not by_arch[arch].stats):
            by_arch[arch] = kernel
    # Where it failed to build, Triton may have recorded no architecture.
    return [kernel for each in found.values() for arch, kernel in each.items() if arch or len(each) == 1]


def of_run(db: Db, run_id: int) -> dict[Case, KernelUse]:
    """By the kernel's own id."""
    found: dict[Case, KernelUse] = {}
    for kernel, cases in _uses(db, run_id):
        key = kernel.case
        use = found.setdefault(key, KernelUse(kernel, []))
        use.cases.extend(cases)
        if kernel.stats and not use.kernel.stats:
            found[key] = use._replace(kernel=kernel)
    for use in found.values():
        if use.cases[1:]:
            use.cases[:] = sorted(set(use.cases), key=sort_key)
    return found


def lineage(db: Db, run: Run) -> list[Run]:
    """The run, the run whose kernels it recompiled, and so on, as far as they are still here."""
    found = {run.uid: run}
    while run.traits.subject == "kernel" and (path := str(run.options.path)) not in found:
        if (source := runs.by_uid(db, path)) is None:
            break
        run = found[path] = source
    return list(found.values())


def origins(db: Db, run: Run) -> dict[Case, list[Case]]:
    """For a recompile of a stored run, the tests that each kernel came from, as long as that run is still here."""
    source = lineage(db, run)[-1]
    if source is run or source.traits.subject == "kernel":
        return {}
    tests = {key: use.cases for key, use in of_run(db, source.id).items()}
    # With --from, a kernel has another hash than the case that it was made for.
    found = {
        key: [test for case in use.cases for test in tests.get(case, ())] for key, use in of_run(db, run.id).items()
    }
    return tests | {key: served for key, served in found.items() if served}


def with_cases(db: Db, run: Run) -> RunKernels:
    """A run without kernels, as on a CPU, costs one query, and an import none."""
    any_kernel = """SELECT 1 FROM results r CROSS JOIN kernel_sets k
        WHERE r.run_id = ? AND k.id = r.kernels_id AND k.kernels != '[]' LIMIT 1"""
    if run.traits.imported or not db.value(any_kernel, [run.id]):
        return RunKernels({}, {})
    query = """SELECT name, outcome NOT IN ('pass', 'xpass') AS wrong FROM results CROSS JOIN cases
        WHERE id = case_id AND run_id = ? AND outcome != 'skip' AND (wrong OR kernels_id IS NOT NULL)"""
    ran = {Case(name): bool(wrong) for name, wrong in db.rows(query, [run.id])}
    return RunKernels(of_run(db, run.id), ran, origins(db, run))


def moved(db: Db, base: Run, new: Run) -> dict[Case, Case]:
    """Of two recompiles, the kernels whose hash has moved: by the new one's id, the id that the base has."""
    if not base.traits.subject == new.traits.subject == "kernel":
        return {}
    then, now = set(runs.found(db, base.id)), set(runs.found(db, new.id))
    if not (then - now and now - then):
        return {}
    return successors(with_cases(db, base), with_cases(db, new), then - now, now - then)
