"""One HTML page that needs nothing else. It reads in full without scripts, which only add the filters."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from optrack.compare.grid import Cell, place_of
from optrack.compare.standing import Standing
from optrack.model.flips import Flip
from optrack.model.stack import FIELDS, short_value
from optrack.model.text import listing, plural, printable
from optrack.present import effects, known, plots, statistics
from optrack.present.markdown_syntax import is_url
from optrack.present.reports.outline import Report, runs_of, sections
from optrack.present.review import Review
from optrack.present.runs import subject_of
from optrack.present.sections import gaps_views, standing_row

#: For each comparison, so that a browser still opens the page when a driver breaks everything.
MOST_ROWS = 5_000
MOST_CLUSTERS = 200
MOST_KERNELS, MOST_EFFECTS, MOST_CASES_OF_AN_EFFECT = 30, 50, 100
MOST_PLOTS_OF_CASES, MOST_SUITES = 20, 100
MOST_TICKETS, MOST_CASES_OF_A_TICKET = 200, 50
#: The tone of a map's cell, and what it means.
TONES = {
    "blocking": "regression",
    "known": "known issue",
    "fixed": "fixed",
    "failing": "standing failure",
    "other": "flaky, drift or other change",
    "passing": "passes",
    "idle": "skipped or expected to fail",
}


class Row(NamedTuple):
    case: str
    change: str
    symptom: str
    cells: Sequence[str]
    ticket: str | None = None


def _flip_row(review: Review, flip: Flip) -> Row:
    return Row(flip.case, flip.change, flip.subject.symptom, review.row(flip).cells)


def _standing_row(review: Review, failure: Standing) -> Row:
    row = standing_row(failure, review.new, review.records.detail(failure.result))
    ticket = failure.known.issue if failure.known else None
    return Row(row.case, "standing", failure.result.symptom, (row.outcome, row.summary, row.history), ticket)


def _rows_for_each(sizes: Sequence[int]) -> int:
    """The most rows that each table may have, for all of them to stay within the limit."""
    left = MOST_ROWS
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return share
        left -= size
    return MOST_ROWS


def _tone(cell: Cell, flips: Sequence[Flip]) -> str:
    holds = {
        "blocking": any(flip.blocking for flip in flips),
        "known": any(flip.alarming for flip in flips),
        "fixed": cell.changes["fixed"],
        "failing": cell.bad,
        "other": flips or cell.flaky,
        "passing": cell.worst in ("pass", "xpass"),
    }
    return next((tone for tone, true in holds.items() if true), "idle")


def _map(review: Review) -> dict[str, Any]:
    whole = review.records.grid
    flips: dict[tuple[str, str], list[Flip]] = {place: [] for place in whole.cells}
    for flip in review.flips:
        flips[place_of(flip.case)].append(flip)
    troubled = whole.troubled_ops()
    tones = {place: _tone(cell, flips[place]) for place, cell in whole.cells.items()}
    return {"grid": whole, "tones": tones, "troubled": troubled, "quiet": sorted({*whole.ops} - {*troubled})}


def _view(review: Review) -> dict[str, Any]:
    base, new = review.base, review.new
    outline = {title: (all_[:MOST_CLUSTERS], all_[MOST_CLUSTERS:]) for title, all_ in sections(review).items() if all_}
    shown = [details for clusters, _ in outline.values() for details in clusters]
    most = _rows_for_each(
        [*(len(details.flips) for details in shown), len(review.standing), len(review.comparison.unproven)]
    )
    standing = [_standing_row(review, failure) for failure in review.standing[:most]]
    gaps = [
        (view, [Row(gap.subject, view.state, view.state, [gap.reason]) for gap in view.gaps[:most]])
        for view in gaps_views(review)
    ]
    stack = [(name, *(short_value(name, run.stack[name]) for run in (base, new))) for name in FIELDS]
    return {
        "review": review,
        "subject": subject_of(review.new),
        "runs": runs_of(review),
        "stack": [row for row in stack if row[1:] != ("unknown", "unknown")],
        "sections": [
            (
                title,
                [(details, [_flip_row(review, flip) for flip in details.flips[:most]]) for details in clusters],
                [len(details.flips) for details in hidden],
            )
            for title, (clusters, hidden) in outline.items()
        ],
        "numbers": review.numbers and (review.numbers, MOST_PLOTS_OF_CASES, MOST_SUITES),
        "standing": standing,
        "gaps": gaps,
        "kernels": review.kernels and statistics.brief(review.kernels, MOST_KERNELS),
        "every_kernel": [*map(statistics.row, review.kernels.kernels[:MOST_ROWS])] if review.kernels else [],
        "effects": review.effects
        and (effects.headline(review.records.touched), review.effects, MOST_EFFECTS, MOST_CASES_OF_AN_EFFECT),
        "map": _map(review),
    }


def render(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__ or "", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        plural=plural, listing=listing, place_of=place_of, is_url=is_url, tones=TONES, plots=plots, report=report
    )
    style, script = (files(__package__ or "").joinpath(f"assets/page.{e}").read_text("utf-8") for e in ("css", "js"))
    # The page's policy lets no other script run, should some text ever get past the escaping.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    views = [_view(review) for review in report.worst_first]
    page = environment.get_template("page.html")
    tickets = [(ticket, known.facts(ticket, MOST_CASES_OF_A_TICKET)) for ticket in report.tickets[:MOST_TICKETS]]
    return page.render(views=views, tickets=tickets, style=style, script=script, script_hash=script_hash) + "\n"
