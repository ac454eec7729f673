"""Makes recorded launches again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from optrack.engines.base import Engine, bundle_command
from optrack.model.runs import Run
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.host import Host
    from optrack.runner.target import Target


class Replay(Engine):
    traits = Traits(option="replay", subject="launch")
    needs = ("numpy",)

    def open_host(self, target: Target, jobs: int | None, cases: int = 0) -> Host:
        from optrack.runner.replay.host import ReplayHost

        return ReplayHost(target, jobs)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        return bundle_command(run, case, "the launch, and a script that replays it")
