"""The kernels of a stored run. A recompile that built only some of its source's kernels still stands for them all."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from optrack.backends.vendors import COMPILERS, backend_building
from optrack.kernels.triton_input import stored_input
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.runs import Run
from optrack.runner.recompile.sources import KernelsToBuild, KernelToBuild, aimed, in_folder, scope_of, with_options
from optrack.store import interned, kernels, runs
from optrack.store.database import Db


def _built(db: Db, run: Run) -> list[KernelToBuild]:
    """A kernel that another Triton made again goes on under the id of its case."""
    text, uses = partial(interned.text, db), kernels.of_run(db, run.id) if run.traits.subject == "kernel" else {}
    return [
        KernelToBuild(
            case, each, run.title, partial(text, each.input_hash), read_input=partial(stored_input, each, text)
        )
        for each in (Kernel(*kernel[:4]) for kernel in kernels.of_each_architecture(db, run.id))
        for case in (uses[each.case].cases if uses else [each.case])
    ]


def _folder_of(run: Run) -> KernelsToBuild | None:
    if run.traits.subject == "kernel" and (path := Path(str(run.options.path))).is_absolute():
        with suppress(InputError):
            return with_options(in_folder(path), run.options.tool_options or "")
    return None


def _elsewhere(db: Db, line: Sequence[Run], listed: Sequence[Run]) -> Iterator[list[KernelToBuild]]:
    """The nearest first. A kernel's id holds its hash, so it is the same kernel wherever it turns up."""
    yield from (_built(db, run) for run in line[1:])
    if folder := _folder_of(line[-1]):
        yield folder.found
    yield from (_built(db, run) for run in reversed(listed) if scope_of(run) == scope_of(line[0]) and run not in line)


def _lost(case: Case, run: Run, stage: str) -> KernelToBuild:
    why = "it is neither in this database nor in the folder that it came from"
    return KernelToBuild(case, Kernel(case, stage, 0), run.title, lambda: None, passed_over=why)


def _built_for(line: Sequence[Run], built: Sequence[KernelToBuild]) -> str | None:
    """None leaves each kernel its own. An earlier release built for several architectures in one run."""
    chosen = next(filter(None, (run.options.architecture for run in line)), None)
    stated = {source.kernel.build.arch for source in built}
    return chosen or (stated.pop() if len(stated) == 1 and ", " not in str(line[0].stack["device_name"]) else None)


def _all_of(db: Db, line: Sequence[Run], listed: Sequence[Run]) -> KernelsToBuild:
    """What the first of these runs found, whether or not its shard or its budget got to it."""
    run, found = line[0], _built(db, line[0])
    if run.traits.subject == "kernel" and (missing := set(runs.found(db, run.id)) - {source.case for source in found}):
        stage = next(stage for stage in COMPILERS if backend_building(stage).device == run.stack["device"])
        others: list[KernelToBuild] = []
        for sources in _elsewhere(db, line, listed):
            others += (source for source in sources if source.case in missing)
            if not (missing := missing - {source.case for source in sources}):
                break
        foreign = "it is for another vendor's compiler"
        others = [each if each.kernel.stage == stage else each._replace(passed_over=foreign) for each in others]
        found += aimed(others, _built_for(line, found))
        found += (_lost(case, run, stage) for case in missing)
    return KernelsToBuild(scope_of(run) or (f"from {run.selection.describe()}",), found)


def of_run(db: Db, uid: str) -> KernelsToBuild:
    if (run := runs.by_uid(db, uid)) is None:
        raise InputError(
            "The run whose kernels were recompiled is not in this database. Name another with --recompile."
        )
    line, listed = kernels.lineage(db, run), runs.listed(db, with_bisect_steps=True)
    # A run of named kernels does not know the others.
    narrowed = list(takewhile(lambda each: each.traits.subject == "kernel" and not scope_of(each), line))
    rest = line[len(narrowed) :]
    if narrowed and (source := _all_of(db, rest, listed) if rest else _folder_of(line[-1])):
        scope, found = source
        for each in reversed(narrowed):
            found = aimed(found, each.options.arch, each.options.only_arch)
        return KernelsToBuild(scope, [*_built(db, run), *found])
    scope, found = _all_of(db, line, listed)
    if not found:
        raise InputError(
            f"{run.title} has no kernel to recompile. Only runs on an Intel or NVIDIA GPU, and recompiles, record them."
        )
    return KernelsToBuild(scope, found)
