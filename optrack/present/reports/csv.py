"""CSV: a row for each flip, each gap, each standing failure, and each suite's mean."""

import csv
import io
from collections.abc import Iterator

from optrack.model.results import Detail, Result
from optrack.model.shifts import Shift
from optrack.model.text import printable
from optrack.present.numbers import NumbersView
from optrack.present.reports.outline import Report
from optrack.present.review import Review
from optrack.present.sections import gaps_views

COLUMNS = (
    *("case", "change", "before", "after", "blocking", "known", "first_diff", "kind", "op", "dtype", "sample"),
    *("attempts", "bad_attempts", "error_ratio", "mismatch_count", "mismatch_total", "max_abs", "max_rel"),
    *("base_run", "new_run", "variant", "cause", "message", "since", "found_in"),
    *("measure", "expected", "measured", "percent_worse", "device"),
)
Row = dict[str, object]


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # A spreadsheet would run such a cell as a formula.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _about(result: Result, detail: Detail, cause: str) -> Row:
    op, dtype, sample = result.case.opinfo or (None, None, None)
    return {
        **{name: getattr(result, name) for name in ("case", "kind", "attempts", "bad_attempts", "error_ratio")},
        **dict(zip(("mismatch_count", "mismatch_total", "max_abs", "max_rel"), detail.mismatch or (), strict=False)),
        "op": op,
        "dtype": dtype,
        "sample": result.sample if sample is None else sample,
        "cause": cause,
        "message": detail.message,
    }


def _number(shift: Shift) -> Row:
    figures = {"expected": shift.before, "measured": shift.after, "percent_worse": round(shift.percent, 2)}
    return {"measure": shift.measure, **figures}


def _numbers(numbers: NumbersView) -> Iterator[Row]:
    for suite in numbers.suites:
        said = {"message": suite.detail, "cause": numbers.suspect}
        yield {"case": suite.name, "change": "geometric mean", "percent_worse": round(suite.percent, 2), **said}
    for remark in numbers.remarks:
        yield from ({"case": case, "change": "moved", "blocking": False, **_number(s)} for case, s in remark.shifts)


def _rows(review: Review) -> Iterator[Row]:
    comparison = review.comparison
    runs: Row = {
        "base_run": comparison.base.id,
        "new_run": comparison.new.id,
        "variant": comparison.new.variant.describe(),
    }
    runs["device"] = comparison.new.stack["device_name"]
    if reason := comparison.why_no_verdict():
        yield {**runs, "change": "no verdict", "message": reason}
    for view in gaps_views(review):
        yield from ({**runs, "case": gap.subject, "change": view.state, "message": gap.reason} for gap in view.gaps)
    yield from ({**runs, **row} for row in _numbers(review.numbers))
    entries: list[tuple[Result, Row]] = []
    for flip in comparison.flips:
        row: Row = {
            "change": flip.change,
            "before": flip.before and flip.before.outcome,
            "after": flip.after and flip.after.outcome,
            "blocking": flip.blocking,
            "known": flip.known and flip.known.issue,
            "first_diff": review.first_diffs[flip.case],
            "since": flip.since and flip.since.title,
            "found_in": flip.found_in and flip.found_in.title,
            **(_number(flip.shift) if flip.shift else {}),
        }
        entries.append((flip.subject, row))
    entries += [
        (r, {"change": "not compared", "after": r.outcome, "blocking": False}) for r in comparison.lone_failures
    ]
    for failure in review.standing:
        row = {"change": "standing", "after": failure.result.outcome, "blocking": False}
        entries.append((failure.result, {**row, "known": failure.known and failure.known.issue}))
    details = review.records.details(result for result, _ in entries)
    causes = review.records.causes(result for result, _ in entries)
    for result, row in entries:
        yield {**runs, **row, **_about(result, details[result.detail_id], causes[result.cause_id])}


def render(report: Report) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    gaps: list[Row] = [{"change": "no verdict", "message": gap} for gap in report.gaps]
    for rows in (gaps, *map(_rows, report.reviews)):
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
