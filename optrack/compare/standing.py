"""Failures that stand in a run whether or not they flipped, and known issues that have stopped failing."""

from dataclasses import dataclass

from optrack.compare.precedents import issues_on
from optrack.model.cases import Case
from optrack.model.flips import inputs_differ
from optrack.model.known import KnownIndex, KnownIssue
from optrack.model.results import Result
from optrack.model.runs import Run, possible_causes
from optrack.model.stack import LAYER_OF, short_value, stack_changes
from optrack.store import known, results, runs
from optrack.store.database import Db

_TELLING_FIELDS = ("driver", "agama", "igc", "triton_commit", "triton", "torch_commit", "torch", "compiler")


@dataclass(frozen=True)
class Standing:
    """A case that is bad or flaky in the new run, and did not flip."""

    result: Result
    known: KnownIssue | None
    last_passed: Run | None

    def describe_last_pass(self, run: Run) -> str:
        """With the fields in which that stack differs from this run's."""
        if (then := self.last_passed) is None:
            return "no pass in earlier runs like this"
        values = [f"{name} {short_value(name, old)}" for name, (old, _) in stack_changes(then.stack, run.stack).items()]
        return f"last passed in run {then.id} on {', '.join(values) or 'the same stack'}"


@dataclass(frozen=True)
class FixedIssue:
    """A known issue whose cases now pass."""

    #: The first of the ticket's patterns that names one of them.
    issue: KnownIssue
    cases: list[Case]
    #: Such as "driver 1.6.33578+15 (run 12)".
    since: str


def _earlier_like(db: Db, run: Run) -> list[Run]:
    """The earlier runs on this device model under this variant, newest first."""
    earlier = (other for other in reversed(runs.listed(db)) if other.order < run.order)
    return [other for other in earlier if other.purpose != "follow-up" and run.shares_setting(other)]


def standing_failures(db: Db, run: Run, leaving_out: set[str]) -> list[Standing]:
    failing = [result for result in results.troubled(db, run.id) if result.case not in leaving_out]
    earlier = {other.id: other for other in _earlier_like(db, run)}
    passes = results.last_passes(db, (result.case for result in failing), list(earlier))
    issues = issues_on(db, run)
    return [Standing(result, issues.covering(result), earlier.get(passes.get(result.case, 0))) for result in failing]


def fixed_issues(db: Db, run: Run) -> list[FixedIssue]:
    """Known issues with cases that failed in earlier runs like this one and now pass."""
    on_device = [issue for issue in known.listed(db) if issue.holds_on_device(run.stack)]
    if not on_device:
        return []
    index = KnownIndex(on_device)
    # Read by the patterns' fixed beginnings, since most of a large run has nothing to do with any issue.
    prefixes = {issue.prefix for issue in on_device}
    named = (r for prefix in ({""} if "" in prefixes else prefixes) for r in results.starting_with(db, run.id, prefix))
    passing = {result.case: result for result in named if result.clean_pass and index.naming(result.case)}
    first_pass = dict.fromkeys(passing, run)
    fixed: dict[tuple[str, str], FixedIssue] = {}
    for earlier in _earlier_like(db, run):
        if not first_pass:
            break
        for result in results.of_cases(db, earlier.id, first_pass):
            if result.clean_pass:
                first_pass[result.case] = earlier
            elif result.outcome != "skip":
                since = describe_since(earlier, first_pass.pop(result.case))
                # Neither luck nor other inputs are a fix.
                is_fix = not result.flaky and not inputs_differ(result, passing[result.case])
                if is_fix and (issue := index.covering(result)):
                    fixed.setdefault((issue.issue, since), FixedIssue(issue, [], since)).cases.append(result.case)
    return list(fixed.values())


def describe_since(before: Run, run: Run) -> str:
    """The run in which something turned, by what was new in its stack."""
    changes = {name: pair for name, pair in possible_causes(before, run).items() if name in LAYER_OF}
    fields = [name for name in _TELLING_FIELDS if name in changes] or list(changes)
    values = ", ".join(f"{name} {short_value(name, changes[name][1])}" for name in fields)
    return f"{values} (run {run.id})" if values else f"run {run.id}, on an unchanged stack"


def troubled_results(db: Db, run: Run) -> list[Result]:
    """Those that are bad or flaky."""
    return results.troubled(db, run.id)
