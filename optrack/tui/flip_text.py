"""A review's header, and the detail of a flip or a cluster."""

from optrack import Database
from optrack.compare import explain
from optrack.compare.clusters import Cluster
from optrack.compare.history import case_history
from optrack.model.errors import EXIT_BAD, EXIT_OK
from optrack.model.flips import Flip
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.present import statistics
from optrack.present.review import Review
from optrack.tui.result_text import brief_findings, differences, evidence, fact, facts, outcome, repro
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, state_of, tile

#: Past this many cases, looking for what they share would keep the detail waiting.
_MOST_FOR_TRAITS = 2_000
#: How many runs on either side of the new one the detail shows.
_HISTORY = 10
_MOST_FINDINGS = 10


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


def _why(review: Review, flip: Flip, *others: Flip) -> list[Line]:
    base, new = review.base, review.new
    attribution = None if flip.change == "flaky" else review.attribution(flip, *others)
    sentences = [attribution.sentence] if attribution else []
    if flip.before and flip.after and (flip.before.kernels_id or flip.after.kernels_id or flip.inputs_differ):
        sentences.append(explain.sentence(review.db, base, new, flip.before, flip.after))
    bullets = [[("• ", "dim"), (sentence, "")] for sentence in sentences]
    if attribution and attribution.next_run:
        bullets += [[("• ", "dim"), ("This run would settle it:", "")], [("  ", ""), (attribution.next_run, "dim")]]
    return [[], [("Why", "accent bold")], *bullets] if bullets else []


def _history(review: Review, case: str) -> Line:
    history = case_history(review.db, case)
    end = max((n for n, (run, _) in enumerate(history) if run.id == review.new.id), default=len(history))
    shown = history[max(0, end - _HISTORY) : end + _HISTORY]
    signs = [tile(state_of(result), SIGNS[state_of(result)][0]) for _, result in shown]
    return [(f"runs {shown[0][0].id} to {shown[-1][0].id}  ", "dim"), *signs, ("", "")] if shown else []


def describe_flip(db: Database, review: Review, flip: Flip, *others: Flip) -> list[Paragraph]:
    """The other members of its cluster have a say in the attribution, and their findings are shown too."""
    base, new, subject = review.base, review.new, flip.subject
    run = new if subject is flip.after else base
    row, details = review.row(flip), db.details(run, subject)
    # What the base run saw must not read as the present state.
    when = "" if run is new else f" before{' the fix' * (flip.change == 'fixed')}, in {base.title}"
    said, known = evidence(details, when), facts(db, run, subject, details)
    heading: list[Line] = [[(f"As it was in {base.title}", "accent bold")]] if when and not said else []
    found = review.findings(flip, *others)[:_MOST_FINDINGS]
    return [
        [outcome(flip.before, row.before), (" → ", "dim"), outcome(flip.after, row.after)],
        *([[(row.summary, "")]] if row.summary else []),
        _history(review, flip.case),
        *brief_findings(found, with_case=any(saved.case != subject.where for saved in found)),
        *_why(review, flip, *others),
        *said,
        *([[], *heading, *known] if known else []),
        *repro(new if flip.after else base, subject),
    ]


def describe_cluster(db: Database, review: Review, group: Cluster) -> list[Paragraph]:
    first, cases = group.flips[0], [flip.case for flip in group.flips]
    traits = review.traits(group) if len(cases) <= _MOST_FOR_TRAITS else []
    values = {
        "known": group.known and " ".join(filter(None, [group.known.issue, group.known.note])),
        "shared": "; ".join(traits),
        "in": listing(list(dict.fromkeys(case.partition(":")[0] for case in cases)), 8),
    }
    return [
        [(group.title, f"bold {style_of_cluster(group)}")],
        *(fact(name, value, 7) for name, value in values.items() if value),
        [],
        [("The first: ", "dim"), (first.case, "bold")],
        *describe_flip(db, review, *group.flips),
    ]
