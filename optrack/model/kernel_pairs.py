"""Pairs the kernels of two runs: by hash, then by their entry point and where they came from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.kernels import KERNEL_PREFIX, Kernel


class KernelUse(NamedTuple):
    kernel: Kernel
    #: The run's cases that it serves.
    cases: list[Case]


class RunKernels(NamedTuple):
    #: By the kernel's own id.
    uses: Mapping[Case, KernelUse]
    #: The cases whose kernels are known, or that went wrong, each with whether it went wrong.
    ran: Mapping[Case, bool]
    #: In a recompile of a stored run, the tests that each kernel came from.
    origins: Mapping[Case, Sequence[Case]] = {}

    def failed_to_build(self, use: KernelUse) -> bool:
        """Where every case passes there was a binary, and only its statistics are missing."""
        return use.kernel.stats is None and any(self.ran.get(case) for case in use.cases)

    @property
    def has_statistics(self) -> bool:
        return any(use.kernel.stats or self.failed_to_build(use) for use in self.uses.values())


#: A kernel's id in the base and in the new run. None where it has no counterpart.
IdPair = tuple[Case | None, Case | None]


def pair_up(base: RunKernels, new: RunKernels) -> dict[IdPair, list[Case]]:
    """Every kernel of both runs, with the cases that the pair stands for.

    A kernel is in several pairs if the cases that shared it in one run have different kernels in the other.
    """
    pairs: dict[IdPair, list[Case]] = {(key, key): use.cases for key, use in new.uses.items() if key in base.uses}
    renamed = {_hash(key): key for key in base.uses if key not in new.uses}
    for key, use in new.uses.items():
        if key not in base.uses and (old := renamed.pop(_hash(key), None)):
            pairs[old, key] = use.cases
    olds, news = {old for old, _ in pairs}, {key for _, key in pairs}
    for origins_of in (_cases, _tests, *([] if base.origins and new.origins else [_any_recompile])):
        if len(olds) == len(base.uses) and len(news) == len(new.uses):
            break
        # Only a test can say that a kernel which has its pair was also replaced by another.
        taken = (set(), set()) if origins_of is _cases else (olds, news)
        for case, old, key in _by_name(_slots(base, origins_of, taken[0]), _slots(new, origins_of, taken[1])):
            if old not in olds or key not in news:
                if origins_of is _cases:
                    pairs.setdefault((old, key), []).append(case)
                else:
                    pairs[old, key] = new.uses[key].cases
        olds, news = {old for old, _ in pairs}, {key for _, key in pairs}
    pairs |= {(key, None): use.cases for key, use in base.uses.items() if key not in olds}
    return pairs | {(None, key): use.cases for key, use in new.uses.items() if key not in news}


def counterparts(then: Sequence[Kernel], now: Sequence[Kernel]) -> list[Kernel | None]:
    """For each of a case's kernels, the one that it had in another run.

    Another name must be no way round a limit, so a new kernel is held to the largest that it may have replaced.
    """
    old, new = (RunKernels({k.case: KernelUse(k, [Case("")]) for k in side}, {}) for side in (then, now))
    paired = {key: old.uses[was].kernel for was, key in reversed(pair_up(old, new)) if was and key}
    unpaired = [kernel for kernel in then if kernel not in paired.values()] or then
    largest = max(unpaired, key=lambda kernel: (kernel.stats and kernel.stats.code_bytes) or 0, default=None)
    return [paired.get(k.case) or (largest if largest and largest.stage == k.stage else None) for k in now]


def successors(base: RunKernels, new: RunKernels, gone: Collection[Case], come: Collection[Case]) -> dict[Case, Case]:
    """Of two recompiles: for each case that has `come`, the one that is `gone` and whose place it takes, if any."""
    found: dict[Case, Case] = {}
    left = set(gone)
    for old, key in pair_up(base, new):
        if old and key:
            olds = [case for case in base.uses[old].cases if case in left]
            news = [case for case in new.uses[key].cases if case in come and case not in found]
            found |= (paired := dict(zip(news, olds, strict=False)))
            left.difference_update(paired.values())
    return found


def _hash(key: Case) -> str:
    return key.rpartition("@")[2]


#: By an origin, an entry point and a stage: the ids of the kernels, from the smallest on.
_Slots = Mapping[tuple[Case, str, str], list[Case]]


def _cases(run: RunKernels, key: Case) -> Sequence[Case]:
    return run.uses[key].cases


def _tests(run: RunKernels, key: Case) -> Sequence[Case]:
    return run.origins.get(key) or run.uses[key].cases


def _any_recompile(run: RunKernels, key: Case) -> Sequence[Case]:
    """A folder says nothing of where a kernel came from, so there its entry point has to do."""
    return [Case("")] if any(case.startswith(KERNEL_PREFIX) for case in run.uses[key].cases) else []


def _by_name(olds: _Slots, news: _Slots) -> Iterator[tuple[Case, Case, Case]]:
    for slot, keys in news.items():
        gone = olds.get(slot, [])
        staying = {*map(_hash, gone)} & {*map(_hash, keys)}
        # Autotuning gives one name to several kernels. Taken in order of size, they show the least difference.
        for old, key in zip(*([k for k in side if _hash(k) not in staying] for side in (gone, keys)), strict=False):
            yield slot[0], old, key


def _slots(
    run: RunKernels, origins_of: Callable[[RunKernels, Case], Sequence[Case]], taken: Collection[object]
) -> _Slots:
    def size(key: Case) -> tuple[bool, int, Case]:
        stats = run.uses[key].kernel.stats
        return stats is None, (stats and stats.code_bytes) or 0, key

    slots = defaultdict(list)
    for key in sorted((key for key in run.uses if key not in taken), key=size):
        kernel = run.uses[key].kernel
        for origin in origins_of(run, key):
            # Another stage is another vendor, whose figures mean something else.
            slots[origin, kernel.name, kernel.stage].append(key)
    return slots
