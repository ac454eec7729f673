"""Makes single launches on a run's stack, and stores nothing."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from optrack.diagnose.launch_pairs import LaunchPair
from optrack.kernels import launch_folder
from optrack.kernels.launch_folder import Flaw
from optrack.model.errors import InputError
from optrack.model.results import BAD, Attempt
from optrack.model.selection import Selection
from optrack.model.stack import Stack
from optrack.model.variant import Variant
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache
from optrack.runner.replay.host import ReplayHost
from optrack.runner.replay.route import as_replay
from optrack.runner.replay.sources import LaunchToReplay
from optrack.runner.request import Request


class WrongLaunch(NamedTuple):
    pair: LaunchPair
    #: Of its bad side, just now.
    attempt: Attempt


class Replayer:
    def __init__(self, request: Request) -> None:
        """`request` is that of a test or of a replay."""
        target = request.target
        if target.traits.subject != "launch":
            target = replace(as_replay(target, target.device != "cpu"), stage=None)
        target = replace(target, given=Variant(target.given.env), overrides={}, timed=False)
        self._request = Request(target, Selection(), jobs=request.jobs, timeout=request.timeout)
        #: The stack, once a launch has been made. Looking at it takes longer than the launch.
        self.found: Detected | None = None

    @property
    def stack(self) -> Stack:
        return self.found.stack if self.found else {}

    @contextmanager
    def request_for(self, source: LaunchToReplay, stage: str | None = None) -> Iterator[Request]:
        """One that replays this launch alone."""
        with tempfile.TemporaryDirectory(prefix="optrack-") as name:
            try:
                launch_folder.write(Path(name, "launch"), source.launch, source.read())
            except Flaw as error:
                raise InputError(f"Cannot replay {source.origin}: {error}.") from error
            target = replace(self._request.target, path=str(Path(name, "launch")), stage=stage)
            yield self._request.aimed_at(replace(target, tool=None) if stage == "binary" else target)

    @contextmanager
    def host_for(self, source: LaunchToReplay, stage: str | None) -> Iterator[tuple[ReplayHost, Request]]:
        with self.request_for(source, stage) as request, closing(ReplayHost(request.target, 1, self.found)) as host:
            self.found = self.found or host.found
            if host.found.problems:
                raise InputError("\n".join(host.found.problems))
            yield host, request

    def attempt(self, source: LaunchToReplay, stage: str | None = None) -> Attempt:
        with self.host_for(source, stage) as (host, request):
            return host.attempt(0, Cache("single"), {"case": next(iter(host.sources))}, request.timeout).attempt

    def first_wrong(self, pairs: Sequence[LaunchPair]) -> WrongLaunch | None:
        """A launch whose threads race may fail on any stack, so it counts only if no other fails."""
        racing = None
        # A model makes dozens of launches before the wrong one, and each replay takes seconds.
        for pair in sorted(pairs, key=lambda pair: pair.recorded_alike):
            if (attempt := self.attempt(pair.bad, pair.stage)).outcome in BAD:
                if not attempt.output_varies:
                    return WrongLaunch(pair, attempt)
                racing = racing or WrongLaunch(pair, attempt)
        return racing
