"""A review's header, and the detail of a flip or a cluster."""

from optrack import Database
from optrack.compare.clusters import Cluster
from optrack.model.errors import EXIT_BAD, EXIT_OK
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.model.verdict import Gap
from optrack.present import effects, statistics
from optrack.present.review import Review
from optrack.present.sections import ClusterView, FlipsView, GapsView
from optrack.tui.plot_text import history_of_shift
from optrack.tui.result_text import brief_findings, diff_line, differences, evidence, fact, facts, outcome, repro
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, state_of, tile

#: Past this many cases, looking for what they share would keep the detail waiting.
_MOST_FOR_TRAITS = 2_000
#: How many runs on either side of the new one the detail shows.
_HISTORY = 10
_MOST_NAMED = 20


def header(base: Run | None, new: Run, *verdict: Line) -> list[Line]:
    """The verdict comes before the differences, which can be too many for a small terminal."""
    before = f"{base.title}{' baseline' * base.is_baseline}" if base else "no base"
    runs = [(before, "bold"), (" → ", "dim"), (f"{new.title}  ", "bold"), (describe_stack(new.stack), "dim")]
    return [[*runs, ("", "")], *verdict, [(differences(base, new) if base else new.variant.describe(), "accent")]]


def verdict_of(review: Review) -> Span:
    style = {EXIT_OK: "warn" if review.failed_checks else "good", EXIT_BAD: "bad"}.get(review.exit_code, "warn")
    return f" {review.verdict} ", f"bold {style} {style}-fill"


def review_header(review: Review) -> list[Line]:
    comparison = review.comparison
    line = [verdict_of(review), (f"  {review.coverage}", "dim")]
    # The verdict's reason can be long, and only the last span wraps.
    verdict = [line] if len(review.verdict) < 48 else [line[:1], [(review.coverage, "dim")]]
    if review.kernels:
        slower = review.kernels.speeds["slower"]
        timed = f"; {plural(slower, 'launch', 'launches')} slower" if slower else ""
        verdict.append([("Press s for ", "dim"), (statistics.headline(review.kernels) + timed, "")])
    return header(comparison.base, comparison.new, *verdict) + [[("note: ", "warn"), (n, "")] for n in review.notes]


def style_of_cluster(group: Cluster) -> str:
    style = SIGNS[group.change][1]
    return "bad" if group.blocking else "dim" if group.known or style == "bad" else style


def moved_by(shift: Shift) -> str:
    return f"{100 * (shift.after / shift.before - 1):+,.1f}%" if shift.before else ""


def style_of_gaps(view: GapsView) -> str:
    return "warn" if view.withholds_verdict else "dim"


def _why(db: Database, view: FlipsView, base: Run, new: Run) -> list[Line]:
    flip, attribution = view.flips[0], view.attribution
    sentences = [attribution.sentence] if attribution else []
    if flip.before and flip.after and (flip.before.kernels_id or flip.after.kernels_id or flip.inputs_differ):
        sentences.append(db.views.first_difference(base, new, flip.before, flip.after))
    bullets = [[("• ", "dim"), (sentence, "")] for sentence in filter(None, [*sentences, view.reopening])]
    if attribution and attribution.next_run:
        bullets += [[("• ", "dim"), ("This run would settle it:", "")], [("  ", ""), (attribution.next_run, "dim")]]
    return [[], [("Why", "accent bold")], *bullets] if bullets else []


def _history(db: Database, case: str, new: Run) -> Line:
    history = db.views.history(case)
    end = max((n for n, (run, _) in enumerate(history) if run.id == new.id), default=len(history))
    shown = history[max(0, end - _HISTORY) : end + _HISTORY]
    signs = [tile(state_of(result), SIGNS[state_of(result)][0]) for _, result in shown]
    return [(f"runs {shown[0][0].id} to {shown[-1][0].id}  ", "dim"), *signs, ("", "")] if shown else []


def describe_flip(db: Database, view: FlipsView) -> list[Paragraph]:
    """The first of these. The others have a say in the attribution, and their findings are shown too."""
    review, flip = view.review, view.flips[0]
    base, new, subject = flip.since or review.base, flip.found_in or review.new, flip.subject
    run = new if subject is flip.after else base
    row, recorded = review.row(flip), db.views.result(run, subject)
    # What another run saw must not read as the present state.
    when = "" if run is review.new else f" before{' the fix' * (flip.change == 'fixed')}, in {run.title}"
    said, known = evidence(recorded.details, when), facts(subject, recorded)
    heading: list[Line] = [[(f"As it was in {run.title}", "accent bold")]] if when and not said else []
    return [
        [outcome(flip.before, row.before), (" → ", "dim"), outcome(flip.after, row.after)],
        *([[(row.summary, "")]] if row.summary else []),
        *(history_of_shift(review.numbers, flip) or [_history(db, flip.case, review.new)]),
        *brief_findings(view.findings, with_case=any(saved.case != subject.where for saved in view.findings)),
        *_why(db, view, base, new),
        *said,
        *([[], *heading, *known] if known else []),
        *repro(review.new if flip.after else review.base, subject),
    ]


def describe_cluster(db: Database, view: ClusterView) -> list[Paragraph]:
    group, cases = view.group, [flip.case for flip in view.flips]
    values = {
        "known": group.known and " ".join(filter(None, [group.known.issue, group.known.note])),
        "shared": "; ".join(view.traits if len(cases) <= _MOST_FOR_TRAITS else []),
        "in": listing(list(dict.fromkeys(case.partition(":")[0] for case in cases)), 8),
    }
    return [
        [(group.title, f"bold {style_of_cluster(group)}")],
        *(fact(name, value, 7) for name, value in values.items() if value),
        [],
        [("The first: ", "dim"), (cases[0], "bold")],
        *describe_flip(db, view),
    ]


def describe_effects(review: Review) -> list[Paragraph]:
    lines: list[Paragraph] = [[(effects.headline(review.records.touched), "bold")]]
    for view in review.effects:
        lines += [[], [(view.title, "warn bold" if view.rows else "accent bold")], *map(diff_line, view.lines)]
        lines += [[(f"{case}  ", ""), (said, "dim")] for case, said in view.rows[:_MOST_NAMED]]
        if others := [*(case for case, _ in view.rows[_MOST_NAMED:]), *view.others]:
            lines.append([("also " * bool(view.rows) + listing(others, _MOST_NAMED), "dim")])
    return lines


def describe_gap(db: Database, view: GapsView, gap: Gap, new: Run) -> list[Paragraph]:
    return [
        [(view.title, f"bold {style_of_gaps(view)}")],
        [(view.advice, "")],
        [],
        [(gap.subject, "bold")],
        [(gap.reason, "")],
        _history(db, gap.subject, new),
    ]
