"""What is said about a run: its pass rates, its recording, a quick check, and why it has no verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optrack.model.launches import UNSEEN, Quick
from optrack.model.results import PASSING
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.model.variant import show_value
from optrack.present.results import summarise
from optrack.store import interned, launches, results, runs
from optrack.store.database import Db


class PassRates(NamedTuple):
    """The two pass rates of Intel's reports."""

    passed: int
    total: int
    #: Passed over total, and the same with expected failures left out of the total. None when that total is 0.
    rate: float | None
    rate_without_xfail: float | None


def pass_rates(counts: Mapping[str, int]) -> PassRates:
    passed, total = sum(counts.get(outcome, 0) for outcome in PASSING), sum(counts.values())
    expected_to_pass = total - counts.get("xfail", 0)
    return PassRates(
        passed, total, passed / total if total else None, passed / expected_to_pass if expected_to_pass else None
    )


def rates_by_suite(db: Db, run: Run) -> dict[str, PassRates]:
    return {suite: pass_rates(counts) for suite, counts in runs.counts_by_suite(db, run.id).items()}


def percent(rate: float | None) -> str:
    """Never rounds one failure in 75,000 up to 100%."""
    if rate is None:
        return "-"
    return "100%" if rate == 1 else f"{min(rate, 0.9999):.2%}"


_NO_LIMITS = "The limits on kernels were applied only to the cases that ran in full."
_FRONT_END = "A replay from TTIR does not go through Triton's front end or its launcher."


def _launches(count: int) -> str:
    return plural(count, "launch", "launches")


def recording_note(db: Db, run: Run) -> str | None:
    if not run.options.record:
        return None
    recorded, cases, left_out = launches.totals(db, run.id)
    unseen = left_out.pop(UNSEEN, 0)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    note = f"{run.title} holds {_launches(recorded)}, from {cases:,} of its {plural(run.finished_cases, 'case')}."
    note += f" Not recorded: {reasons}." if reasons else ""
    note += f" {plural(unseen, 'case')} may have launched kernels out of optrack's sight." if unseen else ""
    if wrong := run.options.wrong_kernels:
        note += f" Given the baseline's inputs, these kernels go wrong: {listing(wrong, 3)}."
    return note


def drift_note(db: Db, run: Run) -> str | None:
    drifted = launches.drifted(db, run.id) if run.traits.subject == "launch" else 0
    return f"{_launches(drifted)} gave other bits than the recording, within the tolerance." if drifted else None


def quick_notes(run: Run, has_limits: bool) -> list[str]:
    # One that stopped in its replay has nothing to tell yet.
    if not (quick := run.options.quick) or quick == Quick():
        return []
    partly = f" ({quick.partly:,} of them replayed only in part)" if quick.partly else ""
    unseen = f", or the {plural(quick.unseen, 'case')} with no Triton launch to replay" if quick.unseen else ""
    failed = f"{_launches(quick.failed)} failed in the replay, which `optrack runs` lists as a follow-up."
    troubled = f"{plural(quick.troubled, 'case')} did not run again after being bad or flaky in the baseline."
    return [
        f"The quick check replayed {_launches(quick.launches)}, which vouched for {plural(quick.same, 'case')}{partly}."
        " Any other case with a Triton kernel ran in full.",
        f"A replay cannot see the kernels of eager and of libraries{unseen}.",
        *([_FRONT_END] if run.options.stage == "ttir" else []),
        *([failed] if quick.failed else []),
        *([troubled] if quick.troubled else []),
        *([_NO_LIMITS] if has_limits and not quick.held_to_limits else []),
    ]


def advice_on(db: Db, run: Run) -> str | None:
    """Why the run has no verdict, and what to do about it."""
    reason = run.why_no_verdict()
    if reason and not run.complete:
        return f"No verdict: {reason}\nFinish it with `optrack run --resume {run.id}`."
    skipped = results.of_run(db, run.id) if reason else []
    why = f" The first says: {summarise(skipped[0], interned.detail(db, skipped[0]))}" if skipped else ""
    return reason and f"No verdict: {reason}.{why}"


def subject_of(run: Run) -> str:
    """Tells one review of a report, or one line of a case's history, from the others."""
    return f"{run.describe_setting()} on {run.options.stack_name or describe_stack(run.stack)}"


def variant_names(made: Sequence[Run]) -> list[str]:
    """Each run by what sets it apart from the others."""
    points = [{**run.options.places, **run.variant.toggles(), "on": run.options.stack_name} for run in made]
    points = [{**p, "arch": run.options.architecture} for run, p in zip(made, points, strict=True)]
    axes = [name for name in sorted(set().union(*points)) if len({point.get(name) for point in points}) > 1]
    return [
        " ".join(f"{name.split('.', 1)[-1]}={show_value(point.get(name))}" for name in axes) or run.title
        for run, point in zip(made, points, strict=True)
    ]
