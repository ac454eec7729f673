"""A ticket in words, as the terminal, the reports and the TUI show it."""

from typing import NamedTuple

from optrack.compare.standing import describe_since
from optrack.compare.tickets import DeviceState, Ticket
from optrack.model.known import KnownIssue
from optrack.model.runs import Run, describe_change, possible_causes
from optrack.model.stack import describe_stack
from optrack.model.text import first_line, listing, plural

NO_FAILURE = "no failure of it is stored"
ANY_FAILURE = "any failure"
_NO_PASS = "no earlier pass is stored for that device model and variant"
TICKET_HEADER = ("id", "cases", "issue", "limited to", "owner", "state", "note")
PATTERN_HEADER = ("id", "pattern", "limited to", "note")


class TicketRow(NamedTuple):
    """A ticket in one line, under `TICKET_HEADER`."""

    id: str
    cases: str
    issue: str
    limits: str
    owner: str
    state: str
    note: str


def limits(ticket: Ticket) -> list[str]:
    """Those of each pattern. Empty if none has any."""
    described = dict.fromkeys(pattern.describe_limits() for pattern in ticket.patterns)
    return [text or ANY_FAILURE for text in described] if any(described) else []


def row(ticket: Ticket) -> TicketRow:
    patterns = list(dict.fromkeys(pattern.pattern for pattern in ticket.patterns))
    hit = [state for state in ticket.devices if state.state != "never failed"]
    return TicketRow(
        str(ticket.id),
        listing(patterns, 1),
        ticket.issue,
        listing(limits(ticket), 1),
        ticket.owner or "",
        "; ".join(f"{place(state)}: {describe_state(state)}" for state in hit) or NO_FAILURE,
        first_line(ticket.note or "", 80),
    )


def place(state: DeviceState) -> str:
    """The device model, and what else sets these runs apart from its others."""
    run = state.since
    if state.state == "never failed":
        return state.device
    toggles = f" under {run.variant.describe()}" if run.variant.toggles() else ""
    return state.device + (f" with {run.lane}" if run.lane else "") + toggles


def describe_state(state: DeviceState) -> str:
    since = describe_since(state.before, state.since) if state.before else state.since.title
    some = len(state.failing) < len(state.cases)
    share = f", {len(state.failing):,} of {plural(len(state.cases), 'case')}" if some else ""
    return {
        "came back": f"came back in {since}{share}",
        "failing": f"still failing{share}",
        "passing": f"passes since {since}, but was flaky, or had other inputs or an older stack",
        "fixed": f"fixed in {since}",
        "never failed": "never failed",
    }[state.state]


def state_line(state: DeviceState) -> str:
    last = state.last_run
    return f"{place(state)}: {describe_state(state)}; last ran in {last.title}, {last.started[:10]}"


def _when_and_where(run: Run | None) -> str | None:
    return f"{run.title}, {run.started[:10]}: {describe_stack(run.stack)}" if run else None


def facts(ticket: Ticket, most_cases: int = 4) -> dict[str, list[str]]:
    """All that is said of a ticket, as the lines under each heading. A heading with nothing to say is left out."""
    good, bad = ticket.last_good, ticket.first_bad
    changes = (
        [describe_change(name, *pair) for name, pair in possible_causes(good, bad).items()] if good and bad else []
    )
    cases = list(map(str, ticket.cases)) or list(dict.fromkeys(pattern.pattern for pattern in ticket.patterns))
    answers = [(saved.finding.culprit is not None, saved.finding.sentence) for saved in ticket.findings]
    lines: dict[str, list[str | None]] = {
        "owner": [ticket.owner],
        "note": [ticket.note],
        "state": [*map(state_line, ticket.devices)] or [NO_FAILURE],
        "cases": [listing(cases, most_cases)],
        "first bad": [_when_and_where(bad)],
        "last good": [_when_and_where(good) or (_NO_PASS if bad else None)],
        "changed": [*changes],
        "culprit": [sentence for found, sentence in answers if found],
        "searched": [sentence for found, sentence in answers if not found],
        "workaround": [*ticket.workarounds],
    }
    return {name: said for name, texts in lines.items() if (said := list(dict.fromkeys(filter(None, texts))))}


def pattern_row(ticket: Ticket, pattern: KnownIssue) -> tuple[str, str, str, str]:
    """Under `PATTERN_HEADER`. A note that the whole ticket has is not repeated."""
    note = "" if pattern.note == ticket.note else pattern.note or ""
    return str(pattern.id), pattern.pattern, pattern.describe_limits() or ANY_FAILURE, note
