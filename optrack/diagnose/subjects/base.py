"""What a diagnosis can do with a case, whichever kind of thing that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from optrack.backends.tools import written_whole
from optrack.compare.failure_facts import FailureFacts
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.replayer import Replayer, WrongLaunch
from optrack.model.errors import OptrackError
from optrack.model.kernels import Kernel
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.selection import Selection, Selector
from optrack.present.bug_report import Reproducer
from optrack.runner.llvm import Triton
from optrack.runner.request import Request
from optrack.runner.target import Target
from optrack.store import interned, kernels
from optrack.store.database import Db


class Unoptimized(NamedTuple):
    """A kernel on its way to LLVM."""

    name: str
    #: Its .ttgir or .ttir, in a folder of its own.
    file: Path
    metadata: Mapping[str, Any]


class Swap(NamedTuple):
    kernel: Unoptimized
    #: The LLVM module to use, and the metadata that goes with it.
    module: Path
    metadata: Mapping[str, Any]


def write_script(file: Path, lines: Sequence[str]) -> None:
    with written_whole(file) as draft:
        draft.write_text("\n".join(["#!/bin/sh", 'cd "$(dirname "$0")" || exit', *lines, ""]), encoding="utf-8")
        draft.chmod(0o755)


@dataclass
class Subject(ABC):
    """A case as one run had it. It keeps what it finds out, so that the steps of a diagnosis share that."""

    #: What it is, as an engine's traits name it.
    kind: ClassVar[str]
    db: Db
    facts: FailureFacts
    #: The run whose command makes the case.
    run: Run
    #: Gives the request that makes a stored run again.
    request_of: Callable[[Run], Request]

    @property
    def result(self) -> Result:
        return self.facts.result

    # Attempting it

    @cached_property
    def request(self) -> Request:
        return self.request_of(self.run)

    def aimed(self, **changes: Any) -> "Subject":
        """The same case on another target, where nothing has been found out yet."""
        other = replace(self)
        other.request = self.request.aimed_at(replace(self.request.target, **changes))
        return other

    def alone(self) -> Request:
        request, case = self.request, self.result.where
        if (op := case.opinfo) and self.run.traits.opinfo:
            samples = () if op.sample is None else ((op.sample, op.sample),)
            selection = Selection((Selector(op.op, (op.dtype,), samples),))
        else:
            selection = Selection(patterns=(case,))
        return Request(request.target, selection, jobs=request.jobs, timeout=request.timeout)

    # Its parts, by which it is crossed and reduced

    def kernels(self) -> list[tuple[Kernel, bytes | None]]:
        """Each with its module, if that was kept. Those that got no binary come first."""
        return [(each, interned.text(self.db, each.input_hash)) for each in kernels.of_result(self.db, self.result)]

    @abstractmethod
    def _launch_pairs(self) -> list[LaunchPair]: ...

    @cached_property
    def launch_pairs(self) -> list[LaunchPair]:
        """In the order of their launching. Raises NoVerdict, with the reason, where there is none."""
        return self._launch_pairs()

    @cached_property
    def replayer(self) -> Replayer:
        return Replayer(self.request)

    @cached_property
    def _first_wrong(self) -> WrongLaunch | OptrackError | None:
        try:
            pairs = self.launch_pairs
            return self.replayer.first_wrong(pairs)
        except OptrackError as error:
            return error

    @property
    def has_replayed(self) -> bool:
        return "_first_wrong" in vars(self)

    def wrong_launch(self) -> WrongLaunch | None:
        """The first that goes wrong on today's stack. It is looked for once, even if that ends in an error."""
        if isinstance(self._first_wrong, OptrackError):
            raise self._first_wrong
        return self._first_wrong

    # Giving it other modules

    @staticmethod
    def watched(target: Target, folder: Path) -> Target:
        """One whose run leaves in the folder whatever `unoptimized` needs there."""
        return target

    @abstractmethod
    def unoptimized(self, folder: Path, triton: Triton) -> list[Unoptimized]:
        """Its kernels, written into the folder."""

    @abstractmethod
    def with_modules(self, swaps: Sequence[Swap], triton: Triton) -> Target:
        """One that runs it with these modules. Raises InputError if one cannot be used."""

    def took_effect(self, swaps: Sequence[Swap]) -> bool:
        """Whether the run that has just ended used one of them."""
        return True

    # Writing it out

    @abstractmethod
    def write_reproducer(self, folder: Path) -> Reproducer:
        """Writes what shows the failure without optrack, and tries it."""
