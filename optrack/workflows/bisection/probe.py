"""A probe says how the case fares at one point of a search. An axis says which points to try."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from optrack.model.cases import EXIT_CASE
from optrack.model.errors import NoVerdict
from optrack.model.progress import Progress
from optrack.model.results import PASSING
from optrack.model.stack import stack_changes
from optrack.runner.opening import open_hosts
from optrack.runner.request import Request
from optrack.store import interned, results, runs
from optrack.store.database import open_for_reading
from optrack.workflows.run import perform

PASS, UNTESTABLE = "pass", "untestable"


@dataclass(frozen=True)
class Step:
    """How the case fared at one point of a bisection."""

    name: str
    #: `pass`, the symptom of its failure, or `untestable`.
    state: str
    run: int | None = None
    attempts: int = 0
    bad_attempts: int = 0
    note: str = ""


class Probe(Protocol):
    def measure(self, name: str, request: Request) -> Step:
        """Makes `request.repeat` attempts. Raises InputError where the point cannot be tried."""

    def still_holds(self, step: Step, request: Request) -> bool:
        """Whether a step that an interrupted search measured would be the same point today."""

    def log_of(self, step: Step) -> str: ...


@dataclass(frozen=True)
class RunProbe:
    """Measures a point by an ordinary stored run, with whichever engine the request has."""

    db_path: Path
    progress: Progress

    def measure(self, name: str, request: Request) -> Step:
        run = perform(self.db_path, replace(request, purpose="bisect", reuse=False), self.progress)
        if run.stopped == "interrupted":
            raise KeyboardInterrupt
        if not run.complete:
            raise NoVerdict(f"The search stopped at {name}: {run.stopped}")
        with open_for_reading(self.db_path) as db:
            # The search is for this case, and a worker that ends badly at every step would hide its answer.
            found = [result for result in results.of_run(db, run.id) if result.case != EXIT_CASE]
        failing = [result for result in found if result.outcome not in (*PASSING, "skip")]
        if not failing:
            state = PASS if any(result.outcome in PASSING for result in found) else UNTESTABLE
            return Step(name, state, run.id, request.repeat, note="" if state == PASS else "skipped")
        worst = max(failing, key=lambda result: result.bad_attempts)
        return Step(name, worst.symptom, run.id, worst.attempts, worst.bad_attempts or worst.attempts)

    def still_holds(self, step: Step, request: Request) -> bool:
        with open_for_reading(self.db_path) as db, open_hosts(request) as hosts:
            stored = {run.id: run for run in runs.listed(db, with_bisect_steps=True)}.get(step.run or 0)
            return stored is not None and not stack_changes(stored.stack, hosts[0].found.stack)

    def log_of(self, step: Step) -> str:
        with open_for_reading(self.db_path) as db:
            return "\n".join(interned.log(db, result) for result in results.of_run(db, step.run or 0))
