"""optrack: what did this commit, driver or toggle break, and which layer did it? The API is in docs/api.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optrack.api import Database
    from optrack.compare.attribution import Attribution
    from optrack.compare.clusters import Cluster
    from optrack.compare.explain import Explanation
    from optrack.compare.history import ResultDetails
    from optrack.compare.standing import FixedIssue, Standing
    from optrack.compare.statistics import KernelComparison, KernelListing
    from optrack.compare.tickets import DeviceState, Ticket
    from optrack.diagnose.bisection.commits import Commits
    from optrack.diagnose.bisection.inductor import Inductor
    from optrack.diagnose.bisection.ordered import Range, Stacks
    from optrack.diagnose.bisection.passes import Passes
    from optrack.diagnose.bisection.search import Axis, Bisection, Search
    from optrack.diagnose.bisection.step import Step
    from optrack.diagnose.bisection.toggles import Toggles
    from optrack.diagnose.bisection.wheels import Wheels
    from optrack.diagnose.bundle import Bundle
    from optrack.model.cases import Case, OpCase
    from optrack.model.errors import InputError, NoVerdict, OptrackError
    from optrack.model.findings import Diagnosis, Finding, SavedFinding
    from optrack.model.flips import Flip
    from optrack.model.known import KnownIssue
    from optrack.model.options import Options
    from optrack.model.progress import Progress
    from optrack.model.reduction import Reduction
    from optrack.model.results import Attempt, Result
    from optrack.model.runs import Run
    from optrack.present.review import FlipRow, Review
    from optrack.runner.discovery import Discovery
    from optrack.runner.doctor import Health
    from optrack.workflows.accept import Revoked, UncoveredRegressions
    from optrack.workflows.check import Check, CheckSummary
    from optrack.workflows.importing import Imported
    from optrack.workflows.known_issues import ImportedIssues
    from optrack.workflows.merging import Merged
    from optrack.workflows.pruning import Pruned, PrunePlan, PrunePolicy
    from optrack.workflows.run import RunSummary
    from optrack.workflows.skip_list import SkipList
    from optrack.workflows.verifying import Verification, Verified

__all__ = [
    "Attempt", "Attribution", "Axis", "Bisection", "Bundle", "Case", "Check", "CheckSummary", "Cluster", "Commits",
    "Database", "DeviceState", "Diagnosis", "Discovery", "Explanation", "Finding", "FixedIssue", "Flip", "FlipRow",
    "Health", "Imported", "ImportedIssues", "Inductor", "InputError", "KernelComparison", "KernelListing", "KnownIssue",
    "Merged", "NoVerdict", "OpCase", "Options", "OptrackError", "Passes", "Progress", "PrunePlan", "PrunePolicy",
    "Pruned", "Range", "Reduction", "Result", "ResultDetails", "Review", "Revoked", "Run", "RunSummary", "SavedFinding",
    "Search", "SkipList", "Stacks", "Standing", "Step", "Ticket", "Toggles", "UncoveredRegressions", "Wheels",
    "Verification", "Verified",
]  # fmt: skip

#: Searched in order, the lightest first, when a name is first used: `optrack --help` must not wait for any of them.
_MODULES = (
    *(f"model.{name}" for name in ("errors", "cases", "results", "options", "progress", "runs", "known", "flips")),
    *("model.findings", "model.reduction", "compare.statistics", "compare.tickets"),
    *("present.review", "api", "compare.history", "compare.explain"),
    *(f"workflows.{name}" for name in ("accept", "pruning", "run", "check", "importing")),
    *(f"diagnose.bisection.{name}" for name in ("search", "toggles", "ordered", "commits", "inductor", "passes")),
    "diagnose.bisection.wheels",
    *(f"workflows.{name}" for name in ("known_issues", "skip_list", "merging", "verifying")),
    *("diagnose.bundle", "runner.discovery", "runner.doctor"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module in _MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"optrack.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'optrack' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
