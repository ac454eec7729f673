"""A review, as the terminal shows it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from optrack import Database
from optrack.cli.out import COLOURS, heading, print_repro, say, say_command, table
from optrack.compare.clusters import Cluster
from optrack.compare.standing import Standing
from optrack.model.errors import EXIT_BAD, EXIT_OK
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.present import statistics
from optrack.present.review import Review, outcome_word, summarise

MOST_CLUSTERS = 20
MOST_CASES = 10
#: Of a ticket, whose other cases `known show` has.
MOST_KNOWN = 3
MOST_KERNELS = 30


def print_review(review: Review, everything: bool = False, before_verdict: Callable[[], None] = lambda: None) -> None:
    comparison = review.comparison
    say(f"{comparison.base.title} → {comparison.new.title} on {describe_stack(comparison.new.stack)}", bold=True)
    for line in review.changes or ["no recorded difference in stack or toggles"]:
        say(line, indent=2)
    say(review.coverage)
    for note in review.notes:
        say(f"note: {note}", "yellow")

    clusters = review.clusters if everything else review.clusters[:MOST_CLUSTERS]
    for group in sorted(clusters, key=lambda group: group.known is not None):
        _print_cluster(review, group, everything)
    if hidden := review.clusters[len(clusters) :]:
        heading(f"+{plural(sum(len(group.flips) for group in hidden), 'more flip')}; --all-flips shows every one")
    if everything and comparison.lone_failures:
        heading("Failing, and not compared")
        table(
            [""] * 3, [(r.case, outcome_word(r), summarise(review.db, r)) for r in comparison.lone_failures], indent=2
        )
    for fixed in review.fixed_issues:
        heading(f"Known issue {fixed.issue.issue} passes since {fixed.since}", "green")
        say(listing(fixed.cases), indent=2)
    if review.kernels:
        brief = statistics.brief(review.kernels, MOST_KERNELS)
        heading(brief.headline)
        if brief.rows:
            table([""] * 4, brief.rows, indent=2)
        for line in brief.lines:
            say(line, indent=2)
    before_verdict()
    colours = {EXIT_OK: "yellow" if review.failed_checks else "green", EXIT_BAD: "red"}
    heading(review.verdict, colours.get(comparison.exit_code, "yellow"))


def _print_cluster(review: Review, group: Cluster, everything: bool) -> None:
    traits = review.traits(group)
    title = group.title + (f" [{'; '.join(traits)}]" if traits else "")
    if group.known:
        heading(f"Known, {group.known.issue}: {title}")
    else:
        heading(title, "red" if group.blocking else COLOURS.get(group.change) if group.change != "changed" else None)
    shown = group.flips if everything else group.flips[: MOST_KNOWN if group.known else MOST_CASES]
    rows = [(flip.case, *review.row(flip).cells) for flip in shown]
    table([""] * 4, rows, indent=2)
    if len(shown) < len(group.flips):
        say(f"+{plural(len(group.flips) - len(shown), 'other case')} (--all-flips lists them)", indent=2)
    first = group.flips[0]
    if group.change != "flaky" and review.changes:
        attribution = review.attribution(*group.flips)
        say(attribution.sentence, indent=2)
        if attribution.next_run:
            say_command("settle:", attribution.next_run, 2)
    for line in review.finding_lines(*group.flips):
        say(line, indent=2)
    if first.lapsed:
        whole = " --all" * any(flip.lapsed != first.lapsed for flip in group.flips)
        say(f"If this is still that issue, reopen it: optrack known reopen {first.lapsed.id}{whole}", indent=2)
    if first.after and first.after.bad:
        print_repro(review.new, first.case, first.after.sample)


def print_standing(db: Database, run: Run, failures: Sequence[Standing], everything: bool) -> None:
    by_issue: dict[str, list[Standing]] = defaultdict(list)
    for failure in failures:
        by_issue[failure.known.issue if failure.known else ""].append(failure)
    for issue, members in sorted(by_issue.items()):
        heading(plural(len(members), "standing failure") + (f", known as {issue}" if issue else ""))
        shown = members if everything else members[: MOST_KNOWN if issue else 3 * MOST_CASES]
        rows = [
            (s.result.case, outcome_word(s.result), s.describe_last_pass(run), summarise(db.store, s.result))
            for s in shown
        ]
        table([""] * 4, rows, indent=2)
        if len(shown) < len(members):
            say(f"+{len(members) - len(shown):,} more (--all-flips lists them)", indent=2)
