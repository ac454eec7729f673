"""Pairs the kernels of two runs: by hash, then by case and name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.kernels import Kernel


class KernelUse(NamedTuple):
    kernel: Kernel
    #: The run's cases that it serves.
    cases: list[Case]


class RunKernels(NamedTuple):
    #: By the kernel's own id.
    uses: Mapping[Case, KernelUse]
    #: The cases whose kernels are known, or that went wrong, each with whether it went wrong.
    ran: Mapping[Case, bool]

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
    if len(olds) < len(base.uses) or len(news) < len(new.uses):
        for case, old, key in _by_case_and_name(base, new):
            if old not in olds or key not in news:
                pairs.setdefault((old, key), []).append(case)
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


def _hash(key: Case) -> str:
    return key.rpartition("@")[2]


def _by_case_and_name(base: RunKernels, new: RunKernels) -> Iterator[tuple[Case, Case, Case]]:
    olds = _slots(base)
    for slot, keys in _slots(new).items():
        gone = olds.get(slot, [])
        staying = {*map(_hash, gone)} & {*map(_hash, keys)}
        # Autotuning gives one name to several kernels. Taken in order of size, they show the least difference.
        for old, key in zip(*([k for k in side if _hash(k) not in staying] for side in (gone, keys)), strict=False):
            yield slot[0] or key, old, key


def _slots(run: RunKernels) -> dict[tuple[Case, str, str], list[Case]]:
    def size(key: Case) -> tuple[bool, int, Case]:
        stats = run.uses[key].kernel.stats
        return stats is None, (stats and stats.code_bytes) or 0, key

    slots = defaultdict(list)
    for key in sorted(run.uses, key=size):
        kernel, cases = run.uses[key]
        for case in cases:
            # Another stage is another vendor, whose figures mean something else.
            # In a recompile each kernel is its own case, whose name moves with its hash.
            slots[Case("") if case == key else case, kernel.name, kernel.stage].append(key)
    return slots
