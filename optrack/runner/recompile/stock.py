"""What there is to build for a recompile's target, and for which architectures."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from optrack.backends.vendors import backend_building
from optrack.kernels.triton_input import TRITON_STAGES
from optrack.model.errors import InputError
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.selection import Selection
from optrack.model.text import listing, plural
from optrack.runner.recompile import stored
from optrack.runner.recompile.sources import KernelsToBuild, KernelToBuild, aimed, in_folder, with_options
from optrack.runner.recompile.texts import Translator
from optrack.runner.target import Target, environment
from optrack.runner.toolchain import choose_toolchain
from optrack.store.database import open_for_reading


class Stock(NamedTuple):
    scope: tuple[str, ...]
    device: str
    #: The cases of each architecture that a kernel states.
    by_arch: dict[str, list[str]]
    #: Files that are no kernel, and other vendors' kernels. They have no architecture, so every run reports them.
    common: list[str]


def sources_of(target: Target, resources: ExitStack) -> KernelsToBuild:
    if os.path.isabs(path := str(target.path)):
        with ExitStack() as translating:
            sources = in_folder(Path(path), Translator(target, translating))
    else:
        sources = stored.of_run(resources.enter_context(open_for_reading(Path(str(target.database)))), path)
    return with_options(sources, target.tool_options) if target.tool_options else sources


def stages_of(found: Sequence[KernelToBuild]) -> set[str]:
    """A stray file that is no kernel has no say in whose compiler is needed."""
    sound = {source.kernel.stage for source in found if source.buildable}
    return sound or {source.kernel.stage for source in found}


def stock_of(sources: KernelsToBuild, stage: str) -> Stock:
    """`stage` is what the chosen compiler reads."""
    stock, lacking = Stock(sources.scope, backend_building(stage).device, {}, []), []
    for source in sources.found:
        if not source.buildable or source.kernel.stage != stage:
            stock.common.append(source.case)
        elif arch := source.kernel.build.arch:
            stock.by_arch.setdefault(arch, []).append(source.case)
        else:
            lacking.append(source.origin)
    if lacking:
        raise InputError(
            f"The architecture of {plural(len(lacking), 'kernel')} is not recorded"
            f" ({listing(list(dict.fromkeys(lacking)), 2)}). Give it with --arch, as in --arch pvc."
        )
    return stock


def stock_here(target: Target) -> Stock:
    """It needs no compiler unless it has to choose a vendor: a bisection brings its compilers later."""
    with ExitStack() as resources:
        sources = sources_of(target, resources)
    stages = stages_of(sources.found)
    stage = choose_toolchain(target, stages, environment(target)).compiler.stage if len(stages) > 1 else stages.pop()
    return stock_of(sources, stage)


def without_text(target: Target) -> list[str]:
    """Of a stored run's kernels, those that were pruned or never kept."""
    with ExitStack() as resources:
        found = aimed(sources_of(target, resources).found, target.arch, target.only_arch)

        def is_kept(source: KernelToBuild) -> bool:
            return target.stage in source.read_input().texts if target.stage in TRITON_STAGES else bool(source.read())

        return sorted({source.case for source in found if not source.flaw and not is_kept(source)})


def full_name(name: str) -> str:
    return KERNEL_PREFIX + name.removeprefix(KERNEL_PREFIX)


def is_among(name: str, cases: Collection[str]) -> bool:
    """`name` is as on the command line: a kernel's id or bare name, or a glob."""
    return any(map(Selection(patterns=(full_name(name), f"{full_name(name)}@*")).covers, cases))
