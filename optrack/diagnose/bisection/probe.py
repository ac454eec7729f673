"""A probe says how the case fares at one point of a search. An axis says which points to try."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from optrack.diagnose.bisection.gauges import Gauge
from optrack.diagnose.bisection.step import PASS, Step
from optrack.model.errors import NoVerdict
from optrack.model.progress import Progress
from optrack.model.runs import Run
from optrack.model.stack import stack_changes
from optrack.runner.detect.stack import Detected
from optrack.runner.planning import find_cases, open_hosts
from optrack.runner.replay.host import ReplayHost
from optrack.runner.request import Request
from optrack.runner.session import session_on
from optrack.store import interned, results, runs
from optrack.store.database import open_for_reading
from optrack.workflows.run import perform, run_plan


class Probe(Protocol):
    #: An axis sets it once it knows that no further point changes the stack.
    one_stack: bool

    def measure(self, name: str, request: Request, gauge: Gauge) -> Step:
        """Makes `request.repeat` attempts. Raises InputError where the point cannot be tried."""

    def still_holds(self, step: Step, request: Request) -> bool:
        """Whether a step that an interrupted search measured would be the same point today."""

    def log_of(self, step: Step) -> str: ...


@dataclass
class RunProbe:
    """Measures a point by an ordinary stored run, with whichever engine the request has."""

    db_path: Path
    progress: Progress
    one_stack: bool = False
    #: A replay then looks at the stack only once, since that takes longer than the launch.
    found: Detected | None = None

    def _perform(self, request: Request) -> Run:
        if not (self.one_stack and request.target.traits.subject == "launch"):
            return perform(self.db_path, request, self.progress)
        with (
            closing(ReplayHost(request.target, request.jobs, self.found)) as host,
            session_on([host], self.db_path, request, self.progress) as session,
        ):
            self.found = host.found
            run_plan(session)
            return session.run

    def measure(self, name: str, request: Request, gauge: Gauge) -> Step:
        run = self._perform(replace(request, purpose="bisect", reuse=False))
        if run.stopped == "interrupted":
            raise KeyboardInterrupt
        if not run.complete:
            raise NoVerdict(f"The search stopped at {name}: {run.stopped}")
        with open_for_reading(self.db_path) as db:
            return gauge.read(db, Step(name, PASS, run.id, request.repeat))

    def still_holds(self, step: Step, request: Request) -> bool:
        with open_for_reading(self.db_path) as db, open_hosts(request) as hosts:
            stored = {run.id: run for run in runs.listed(db, with_bisect_steps=True)}.get(step.run or 0)
            if stored is None or stack_changes(stored.stack, hosts[0].found.stack):
                return False
            # A suite's files are part of the stack. A folder's show in the ids of its kernels and launches.
            by_content = request.target.traits.from_stored
            return not by_content or set(find_cases(hosts[0], request).cases) == set(runs.found(db, stored.id))

    def log_of(self, step: Step) -> str:
        with open_for_reading(self.db_path) as db:
            return "\n".join(interned.log(db, result) for result in results.of_run(db, step.run or 0))
