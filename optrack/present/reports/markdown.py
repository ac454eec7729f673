"""Markdown to paste into an issue. Detail is given up, step by step, until it fits GitHub's limit."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from optrack.compare.tickets import Ticket
from optrack.model.text import clipped, first_line, listing, plural
from optrack.present import effects, known, plots, statistics
from optrack.present.markdown_syntax import GITHUB_LIMIT, code, fenced, inline, link, table
from optrack.present.numbers import NumbersView
from optrack.present.reports.outline import Report, runs_of, sections
from optrack.present.review import Review
from optrack.present.runs import subject_of
from optrack.present.sections import ClusterView, GapsView, gaps_views, standing_row

#: Leaves room for a few lines of the sender's own.
LIMIT = GITHUB_LIMIT - 2_000
_CUT_SHORT = "**Cut short to fit GitHub's limit.** The HTML and CSV reports hold the rest."


class Amount(NamedTuple):
    clusters: int
    cases: int
    message_length: int


_LEVELS = (Amount(30, 20, 1_500), Amount(20, 5, 600), Amount(10, 3, 0), Amount(3, 1, 0), Amount(0, 0, 0))


def _prose(text: str) -> str:
    return inline(first_line(" ".join(text.split()), 500))


def _name(text: str) -> str:
    return code(first_line(text, 300)) if text.strip() else ""


def _more(shown: int, total: int, noun: str) -> list[str]:
    return [f"+{plural(total - shown, f'more {noun}')}"] if total > shown else []


def _bullets(lines: Sequence[str], most: int) -> list[str]:
    return ["\n".join(f"- {line}" for line in [*lines[:most], *_more(most, len(lines), "line")])] if lines else []


def _cluster(report: Report, details: ClusterView, amount: Amount) -> Iterator[str]:
    review, group = details.review, details.group
    traits = f" ({'; '.join(details.traits)})" if details.traits else ""
    yield f"**{_prose(group.title + traits)}**" + (f" {link(group.known.issue)}" if group.known else "")
    shown = map(review.row, group.flips[: amount.cases])
    rows = [(_name(row.case), row.before, row.after, row.first_diff or "", _prose(row.summary)) for row in shown]
    yield table(("Case", "Before", "After", "First diff", "Detail"), rows)
    yield from _more(amount.cases, len(group.flips), "case")
    if details.attribution:
        yield _prose(details.attribution.sentence)
        if details.attribution.next_run:
            yield "This run would settle it:\n\n" + fenced(details.attribution.next_run, "sh")
    yield from _bullets(list(map(_prose, details.finding_lines)), amount.cases)
    drafts = [f"A ticket for {_name(case)} is in {_name(path)}" for case, path in report.drafts_of(details)]
    yield from _bullets(drafts, amount.cases)
    if details.reopening:
        yield _prose(details.reopening)
    if group.blocking and details.message and amount.message_length:
        yield fenced(clipped(details.message, amount.message_length), "text")
    if group.blocking and details.commands:
        yield fenced("\n".join(details.commands), "sh")


def _gaps(view: GapsView, amount: Amount) -> Iterator[str]:
    rows = [(_name(gap.subject), _prose(gap.reason)) for gap in view.gaps[: 3 * amount.cases]]
    if rows:
        yield table(("What", "Why"), rows)
    yield from _more(len(rows), len(view.gaps), "gap")
    yield _prose(view.advice)


def _standing(review: Review, amount: Amount) -> Iterator[str]:
    rows = []
    for failure in review.standing[: 3 * amount.cases]:
        row = standing_row(failure, review.new, review.records.detail(failure.result))
        ticket = link(failure.known.issue) if failure.known else ""
        rows.append((_name(row.case), row.outcome, _prose(row.history), ticket, _prose(row.summary)))
    if rows:
        yield table(("Case", "Outcome", "History", "Known issue", "Detail"), rows)
    yield from _more(len(rows), len(review.standing), "case")


def _tickets(tickets: Sequence[Ticket], amount: Amount) -> Iterator[str]:
    for ticket in tickets[: amount.clusters]:
        yield f"**Known issue {ticket.id}** {link(ticket.issue)}"
        facts = known.facts(ticket, amount.cases).items()
        yield from _bullets([f"{name}: {_prose(line)}" for name, lines in facts for line in lines], 10 + amount.cases)
    yield from _more(amount.clusters, len(tickets), "ticket")


def _numbers(numbers: NumbersView, amount: Amount) -> Iterator[str]:
    if numbers.speeds:
        listed = numbers.table(amount.cases // 2, amount.clusters)
        rows = [
            (code(plot), change, "↳ " * name.startswith(" ") + _name(name.strip()), _prose(detail))
            for plot, change, name, detail in listed
        ]
        rows += [(code(marks), "", "", _prose(meaning)) for marks, meaning in plots.mark_lines(numbers.past)]
        yield table(("History", "Change", "Suite or case", "Detail"), rows)
        yield numbers.legend(amount.clusters)
    yield from map(_prose, numbers.sentences())


def _effects(views: Sequence[effects.EffectView], amount: Amount) -> Iterator[str]:
    for view in views[: amount.clusters // 2]:
        yield f"**{_prose(view.title)}**"
        if view.lines and amount.message_length:
            yield fenced("\n".join(view.lines), "diff")
        rows = view.rows[: amount.cases // 2]
        yield from _bullets([f"{_name(case)} {_prose(said)}" for case, said in rows], len(rows))
        if others := [*(case for case, _ in view.rows[len(rows) :]), *view.others]:
            named = [*map(_name, others[: amount.cases // 4 + 1])]
            yield "Also " * bool(rows) + " ".join([", ".join(named), *_more(len(named), len(others), "case")])
    yield from _more(amount.clusters // 2, len(views), "change")


def _kernels(brief: statistics.Brief) -> Iterator[str]:
    yield _prose(brief.headline)
    if brief.rows:
        rows = [(row.change, _name(row.kernel), _prose(row.summary), _name(row.cases)) for row in brief.rows]
        yield table(statistics.KERNEL_HEADER, rows)
    yield from _bullets([_prose(line) for line in brief.lines], len(brief.lines))


def _review(
    report: Report, review: Review, clusters: dict[str, list[ClusterView]], amount: Amount, level: str
) -> Iterator[str]:
    most_lines = 10 + amount.clusters
    yield f"{_prose(runs_of(review))}: {_prose(subject_of(review.new))}. {review.coverage}."
    yield f"{level} What changed"
    yield from _bullets([_name(line) for line in review.changes] or ["Nothing that is recorded."], most_lines)
    yield from ("> " + line for line in [*map(_prose, review.notes[:most_lines])])
    yield from _more(most_lines, len(review.notes), "note")
    if review.numbers:
        yield f"{level} {review.numbers.headline}"
        yield from _numbers(review.numbers, amount)
    fixed = [
        f"Known issue {link(m.issue.issue)} passes since {_prose(m.since)}: {_name(listing(m.cases))}"
        for m in review.fixed_issues
    ]
    for title, members in clusters.items():
        extra = _bullets(fixed, most_lines) if title == "Fixes" else []
        if members or extra:
            yield f"{level} {title}"
        for details in members[: amount.clusters]:
            yield from _cluster(report, details, amount)
        if hidden := members[amount.clusters :]:
            cases = sum(len(details.group.flips) for details in hidden)
            yield f"+{plural(len(hidden), 'more cluster')} with {plural(cases, 'case')}"
        yield from extra
        for gaps in gaps_views(review) if title == "Regressions" else ():
            yield f"{level} {gaps.section}"
            yield from _gaps(gaps, amount)
    if review.effects:
        yield f"{level} {effects.headline(review.records.touched)}"
        yield from _effects(review.effects, amount)
    if review.kernels:
        yield f"{level} Kernel statistics"
        yield from _kernels(statistics.brief(review.kernels, 2 * amount.cases))
    if review.standing:
        yield f"{level} Standing failures"
        yield from _standing(review, amount)


def _blocks(report: Report, outlines: list[dict[str, list[ClusterView]]], amount: Amount) -> Iterator[str]:
    yield f"## {_prose(report.verdict)}"
    several = len(report.reviews) + len(report.gaps) > 1
    if several:
        lines = [f"{_prose(subject_of(review.new))}: **{_prose(review.verdict)}**" for review in report.worst_first]
        yield from _bullets([*(f"**NO VERDICT:** {_prose(gap)}" for gap in report.gaps), *lines], 40)
    for review, clusters in zip(report.worst_first, outlines, strict=True):
        if several:
            yield f"### {_prose(review.verdict)}"
        yield from _review(report, review, clusters, amount, "####" if several else "###")
    if report.tickets:
        yield "### Tickets"
        yield from _tickets(report.tickets, amount)


def render(report: Report) -> str:
    outlines = [sections(review) for review in report.worst_first]
    for amount in _LEVELS:
        blocks = list(_blocks(report, outlines, amount))
        # Bytes are never fewer than characters, however GitHub counts those.
        ends = list(accumulate(len(block.encode()) + 2 for block in blocks))
        if ends[-1] <= LIMIT:
            return "\n\n".join(blocks) + "\n"
    fitting = [block for block, end in zip(blocks, ends, strict=True) if end < LIMIT - len(_CUT_SHORT)]
    return "\n\n".join([*fitting, _CUT_SHORT]) + "\n"
