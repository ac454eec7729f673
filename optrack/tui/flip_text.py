"""A review's header, and the detail of a flip or a cluster."""

from optrack.analysis import explain
from optrack.analysis.clusters import Cluster
from optrack.analysis.review import Review
from optrack.model.errors import EXIT_BAD, EXIT_OK
from optrack.model.flips import Flip
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.text import listing
from optrack.tui.look import SIGNS, Line, Paragraph
from optrack.tui.result_text import differences, evidence, fact, facts, outcome, repro

#: Past this many cases, looking for what they share would keep the detail waiting.
_MOST_FOR_TRAITS = 2_000


def pair_header(base: Run | None, new: Run) -> list[Line]:
    before = f"{base.title}{' baseline' * base.accepted}" if base else "no base"
    runs = [(before, "bold"), (" → ", "dim"), (f"{new.title}  ", "bold"), (describe_stack(new.stack), "dim")]
    return [[*runs, ("", "")], [(differences(base, new) if base else new.variant.describe(), "accent")]]


def verdict(review: Review) -> list[Line]:
    style = {EXIT_OK: "good", EXIT_BAD: "bad"}.get(review.comparison.exit_code, "warn")
    line = [(f" {review.verdict} ", f"bold {style} {style}-fill"), (f"  {review.coverage}", "dim")]
    # The verdict's reason can be long, and only the last span wraps.
    lines = [line] if len(review.verdict) < 40 else [line[:1], [(review.coverage, "dim")]]
    return lines + [[("note: ", "warn"), (note, "")] for note in review.notes]


def style_of_cluster(group: Cluster) -> str:
    style = SIGNS[group.change][1]
    return "bad" if group.blocking else "dim" if group.known or style == "bad" else style


def _why(review: Review, flip: Flip) -> list[Line]:
    base, new = review.comparison.base, review.comparison.new
    attribution = None if flip.change == "flaky" else review.attribution(flip)
    sentences = [attribution.sentence] if attribution else []
    if flip.before and flip.after and (flip.before.kernels_id or flip.after.kernels_id or flip.inputs_differ):
        sentences.append(explain.sentence(review.db, base, new, flip.before, flip.after))
    bullets = [[("• ", "dim"), (sentence, "")] for sentence in sentences]
    if attribution and attribution.next_run:
        bullets += [[("• ", "dim"), ("This run would settle it:", "")], [("  ", ""), (attribution.next_run, "dim")]]
    return [[], [("Why", "accent bold")], *bullets] if bullets else []


def describe_flip(review: Review, flip: Flip) -> list[Paragraph]:
    base, new, subject = review.comparison.base, review.comparison.new, flip.subject
    run = new if subject is flip.after else base
    return [
        [outcome(flip.before), (" → ", "dim"), outcome(flip.after)],
        *([[(summary, "")]] if (summary := review.summary(flip)) else []),
        *_why(review, flip),
        *evidence(review.db, subject),
        *([[], *known] if (known := facts(review.db, run, subject)) else []),
        *repro(new if flip.after else base, subject),
    ]


def describe_cluster(review: Review, group: Cluster) -> list[Paragraph]:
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
        *describe_flip(review, first),
    ]
