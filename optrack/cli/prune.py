import re
import sys

import click

from optrack import Database, PrunePlan, PrunePolicy, Run
from optrack.cli.out import Messages, db_option, emit_json, json_option, say, table
from optrack.model.errors import InputError
from optrack.model.text import plural
from optrack.present.documents import run_document

DEFAULT_DAYS = PrunePolicy.days
_DAYS_IN = {"h": 1 / 24, "d": 1, "": 1, "w": 7, "y": 365}


def _days(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,3}) ?([hdwy]?)|([0-9]{4})d?", text.strip())):
        raise InputError(f"--older-than takes hours, days, weeks or years, as in 12h, 90d, 26w or 1y, not {text!r}.")
    return int(match[1] or match[3]) * _DAYS_IN[match[2] or ""]


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 100_000 else f"{count / 1e3:.1f} kB"


def _launches(count: int) -> str:
    return plural(count, "recorded launch", "recorded launches")


def _describe(plan: PrunePlan) -> str:
    launches = f", with {_launches(sum(plan.launches.values()))}" if plan.launches else ""
    texts = f"{plural(plan.texts, 'kernel text or log', 'kernel texts and logs')} ({_size(plan.text_bytes)})"
    if plan.dropped:
        cases = sum(run.finished_cases for run in plan.dropped)
        return f"{plural(len(plan.dropped), 'run')} with {plural(cases, 'result')}, and {texts}{launches}"
    texts = f"{plural(plan.texts, 'kernel text')} ({_size(plan.text_bytes)})"
    return f"{texts} of {plural(len(plan.old), 'old run')}{launches}"


def _print_plan(plan: PrunePlan) -> None:
    def fate(run: Run) -> str:
        launches = f" and its {_launches(plan.launches[run.id])}" if run.id in plan.launches else ""
        return ("drop the run" if plan.dropped else "drop its kernel texts") + launches

    fates = [(run, fate(run)) for run in plan.old if not plan.is_empty] + [
        (run, f"keep: {why}") for run, why in plan.kept
    ]
    if fates:
        fates.sort(key=lambda entry: entry[0].order)
        rows = [(run.id, run.label, run.started[:10], run.describe_counts(), what) for run, what in fates]
        table(("run", "label", "date", "results", "plan"), rows)
    say("Nothing to prune." if plan.is_empty else f"Would drop {_describe(plan)}.")


@click.command()
@click.option("--older-than", metavar="AGE", help=f"Such as 26w. Default: {DEFAULT_DAYS}d, or any with --keep-last.")
@click.option("--keep-last", type=click.IntRange(0), metavar="N", help="Spare the newest N runs. Default: 1.")
@click.option("--runs", "whole_runs", is_flag=True, help="Drop the old runs altogether, not only their kernel texts.")
@click.option("--old-baselines", is_flag=True, help="Do not spare baselines that a later one has replaced.")
@click.option("--run", "named", metavar="RUN", multiple=True, help="Drop this run, whatever its age, and no other.")
@click.option("--force", is_flag=True, help="With --run: also if a known issue or an unfinished run needs it.")
@click.option("-y", "--yes", is_flag=True, help="Drop without asking.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would go.")
@db_option
@json_option
def prune_command(
    older_than: str | None,
    keep_last: int | None,
    whole_runs: bool,
    old_baselines: bool,
    named: tuple[str, ...],
    force: bool,
    yes: bool,
    dry_run: bool,
    db: Database,
    as_json: bool,
) -> None:
    """Drop the kernel texts and recordings of old runs, or the runs themselves, after saying what would go.

    Baselines and the evidence for known issues are kept. Off a terminal, nothing goes without --yes.
    """
    if named and (older_than is not None or keep_last is not None or old_baselines):
        raise InputError("--run names what goes, so it takes no --older-than, --keep-last or --old-baselines.")
    if force and not named:
        raise InputError("--force goes with --run.")
    days = _days(older_than) if older_than is not None else DEFAULT_DAYS if keep_last is None else 0
    ids = tuple(db.get_run(name).id for name in named)
    spared = 1 if keep_last is None else keep_last
    plan = db.plan_pruning(PrunePolicy(days, spared, whole_runs, old_baselines, ids, force))
    if not as_json:
        _print_plan(plan)
    may_ask = sys.stdin.isatty() and not as_json
    agreed = not (plan.is_empty or dry_run) and (yes or (may_ask and click.confirm("Go ahead?", err=True)))
    if agreed:
        plan, before, after = db.prune(plan, progress=Messages())
        if not as_json:
            say(f"Dropped {_describe(plan)}. The file went from {_size(before)} to {_size(after)}.")
    elif not (as_json or plan.is_empty):
        say("Nothing was changed; --yes drops them.")
    if as_json:
        document = {
            "done": agreed,
            "runs": [run_document(run) for run in plan.dropped],
            "old": [run.id for run in plan.old],
            "kept": [{"id": run.id, "reason": why} for run, why in plan.kept],
            "texts": plan.texts,
            "text_bytes": plan.text_bytes,
            "launches": sum(plan.launches.values()),
        }
        emit_json(document)
