"""A host that times the binaries that timed runs have kept. It builds nothing."""

from collections.abc import Mapping
from dataclasses import replace

from optrack.model.launches import METADATA, TIMED, Launch
from optrack.model.results import Attempt
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache, LocalHost
from optrack.runner.replay.host import details_of, setup_for
from optrack.runner.target import Target

#: A launch of a timed run, with its contents.
Kept = tuple[Launch, Mapping[str, bytes]]


def _details(launch: Launch, contents: Mapping[str, bytes]) -> dict[str, object]:
    return details_of(launch, {**contents, METADATA: contents[TIMED[METADATA]]}, contents[TIMED["binary"]])


class Stopwatch(LocalHost):
    def __init__(self, target: Target, found: Detected | None = None) -> None:
        """`found` saves looking at the stack again."""
        super().__init__(replace(target, stage="binary"), 1, found)
        self._setup = setup_for(self.found.device, "binary")

    def time(self, kept: Kept, rival: Kept | None, timeout: float) -> Attempt:
        """In turns with the rival, if today's driver loads that."""
        request = {"case": kept[0].case, "step": "compare", **_details(*kept)}
        request |= {"rival": _details(*rival)} if rival else {}
        return self.attempt(0, Cache("stopwatch"), request, timeout).attempt
