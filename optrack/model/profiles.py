"""The time that each kernel of a graph took, and what each has lost between two runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.measures import median
from optrack.model.timings import SHORTEST, TimeChange, Timing


class KernelTime(NamedTuple):
    #: A library's kernel goes by its op and shapes.
    name: str
    #: How often one call of the graph launches it, and the microseconds of all those launches, in each of some calls.
    calls: int
    samples: Sequence[float]
    #: The autotuner's block sizes, or the name of the kernel that the library chose.
    choice: str | None = None
    #: As Triton reports them.
    registers: int | None = None
    spills: int | None = None

    @property
    def microseconds(self) -> float:
        return median(self.samples)


class Loss(NamedTuple):
    """One kernel in two runs. A side is None where that run had no such kernel."""

    graph: Case
    before: KernelTime | None
    after: KernelTime | None

    @property
    def name(self) -> str:
        return next(side.name for side in (self.after, self.before) if side)

    @property
    def microseconds(self) -> float:
        return (self.after.microseconds if self.after else 0.0) - (self.before.microseconds if self.before else 0.0)

    @property
    def is_real(self) -> bool:
        """By the rule for a launch's time, and by more than a launch can tell."""
        if abs(self.microseconds) < SHORTEST or not (self.before and self.after):
            return abs(self.microseconds) >= SHORTEST
        return TimeChange(self.graph, self.graph, Timing(self.before.samples), Timing(self.after.samples)).unconfirmed


def losses(graph: Case, before: Sequence[KernelTime], after: Sequence[KernelTime]) -> list[Loss]:
    """Inductor numbers its kernels, so after a change in the graph they are paired without their numbers."""
    found, left = [], list(before)
    keys: list[Callable[[str], str]] = [str, lambda name: re.sub(r"_\d+$", "", name)]
    for key in keys:
        alike, unpaired = defaultdict[str, list[KernelTime]](list), []
        for each in left:
            alike[key(each.name)].append(each)
        for each in after:
            if olds := alike[key(each.name)]:
                found.append(Loss(graph, olds.pop(0), each))
            else:
                unpaired.append(each)
        left, after = [each for olds in alike.values() for each in olds], unpaired
    return [*found, *(Loss(graph, each, None) for each in left), *(Loss(graph, None, each) for each in after)]
