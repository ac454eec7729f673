"""A review, as the terminal shows it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from optrack import Database
from optrack.cli.out import COLOURS, heading, print_repro, say, say_command, table, verdict_colour
from optrack.compare.standing import Standing
from optrack.model.errors import EXIT_OK
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.present import effects, plots, statistics
from optrack.present.numbers import NumbersView
from optrack.present.results import result_row
from optrack.present.review import Review
from optrack.present.sections import ClusterView, cluster_views, gaps_views

MOST_CLUSTERS = 20
MOST_CASES = 10
#: Of a ticket, whose other cases `known show` has.
MOST_KNOWN = 3
MOST_KERNELS = 30
MOST_SUITES, MOST_EFFECTS = 12, 8


def print_review(review: Review, everything: bool = False, before_verdict: Callable[[], None] = lambda: None) -> None:
    comparison = review.comparison
    say(f"{comparison.base.title} → {comparison.new.title} on {describe_stack(comparison.new.stack)}", bold=True)
    for line in review.changes or ["no recorded difference in stack or toggles"]:
        say(line, indent=2)
    say(review.coverage)
    for note in review.notes:
        say(f"note: {note}", "yellow")
    if review.numbers:
        _print_numbers(review.numbers, everything)

    views = cluster_views(review)
    shown = views if everything else views[:MOST_CLUSTERS]
    for view in sorted(shown, key=lambda view: view.group.known is not None):
        _print_cluster(view, everything)
    if hidden := views[len(shown) :]:
        heading(f"+{plural(sum(len(view.flips) for view in hidden), 'more flip')}; --all-flips shows every one")
    for gaps in gaps_views(review):
        heading(gaps.title, "yellow" if gaps.withholds_verdict else None)
        _folded([gap[:2] for gap in gaps.gaps[: None if everything else MOST_CASES]], len(gaps.gaps))
        say(gaps.advice, indent=2)
    if everything and comparison.lone_failures:
        heading("Failing, and not compared")
        table([""] * 3, [result_row(r, review.records.detail(r)) for r in comparison.lone_failures], indent=2)
    for fixed in review.fixed_issues:
        heading(f"Known issue {fixed.issue.issue} passes since {fixed.since}", "green")
        say(listing(fixed.cases), indent=2)
    if review.effects:
        _print_effects(review, everything)
    if review.kernels:
        brief = statistics.brief(review.kernels, MOST_KERNELS)
        heading(brief.headline)
        if brief.rows:
            table([""] * 4, brief.rows, indent=2)
        for line in brief.lines:
            say(line, indent=2)
    before_verdict()
    in_doubt = comparison.exit_code == EXIT_OK and review.failed_checks
    heading(review.verdict, "yellow" if in_doubt else verdict_colour(comparison.exit_code))


def _print_numbers(numbers: NumbersView, everything: bool) -> None:
    heading(numbers.headline)
    if numbers.speeds:
        most = None if everything else MOST_SUITES
        table([""] * 4, numbers.table(most_suites=most), indent=2)
        for marks, meaning in plots.mark_lines(numbers.past):
            say(f"{marks}  {meaning}", indent=2)
        say(numbers.legend(most), indent=2)
    for sentence in numbers.sentences():
        say(sentence, "yellow" if sentence == numbers.suspect else None, indent=2)


def _print_effects(review: Review, everything: bool) -> None:
    heading(effects.headline(review.records.touched))
    shown = review.effects[: None if everything else MOST_EFFECTS]
    for view in shown:
        say(view.title, "yellow" if view.effect.drifted else None, indent=2)
        for line in view.lines:
            say(line, {"-": "red", "+": "green"}.get(line[0]), indent=4)
        rows = view.rows[: None if everything else MOST_CASES // 2]
        if rows:
            table(["", ""], rows, indent=4)
        if others := [*(case for case, _ in view.rows[len(rows) :]), *view.others]:
            say("also " * bool(rows) + listing(others, len(others) if everything else 3), indent=4)
    if hidden := review.effects[len(shown) :]:
        cases = plural(sum(len(view.effect.cases) for view in hidden), "case")
        say(f"+{plural(len(hidden), 'other change')} in {cases} (--all-flips lists them)", indent=2)


def _folded(rows: Sequence[Sequence[object]], total: int) -> None:
    table([""] * len(rows[0]), rows, indent=2)
    if len(rows) < total:
        say(f"+{plural(total - len(rows), 'other case')} (--all-flips lists them)", indent=2)


def _print_cluster(view: ClusterView, everything: bool) -> None:
    group = view.group
    title = group.title + (f" [{'; '.join(view.traits)}]" if view.traits else "")
    if group.known:
        heading(f"Known, {group.known.issue}: {title}")
    else:
        heading(title, "red" if group.blocking else COLOURS.get(group.change) if group.change != "changed" else None)
    shown = group.flips if everything else group.flips[: MOST_KNOWN if group.known else MOST_CASES]
    _folded([(flip.case, *view.review.row(flip).cells) for flip in shown], len(group.flips))
    if view.attribution:
        say(view.attribution.sentence, indent=2)
        if view.attribution.next_run:
            say_command("settle:", view.attribution.next_run, 2)
    for line in filter(None, [*view.finding_lines, view.reopening]):
        say(line, indent=2)
    print_repro(view.commands, 2)


def print_standing(db: Database, run: Run, failures: Sequence[Standing], everything: bool) -> None:
    by_issue: dict[str, list[Standing]] = defaultdict(list)
    for failure in failures:
        by_issue[failure.known.issue if failure.known else ""].append(failure)
    for issue, members in sorted(by_issue.items()):
        heading(plural(len(members), "standing failure") + (f", known as {issue}" if issue else ""))
        shown = members if everything else members[: MOST_KNOWN if issue else 3 * MOST_CASES]
        _folded(db.views.standing_rows(run, shown), len(members))
