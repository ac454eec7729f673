"""Makes a known issue from what the user typed."""

import re
from dataclasses import replace

from optrack.model.cases import OpCase, parse_test_name
from optrack.model.errors import InputError
from optrack.model.known import REGEX_PREFIX, KnownIssue
from optrack.model.node_patterns import parse_node_pattern
from optrack.model.pasted import parse_pasted, resolve_op
from optrack.model.secrets import mask_id
from optrack.model.stack import check_field, version_key
from optrack.store import results, runs
from optrack.store.database import Db

_RECENT_RUNS = 20


def _pattern(db: Db, text: str) -> str:
    test = parse_node_pattern(text)
    if text.startswith(REGEX_PREFIX) or (test and test.regex is not None):
        try:
            re.compile(test.regex if test and test.regex is not None else text.removeprefix(REGEX_PREFIX))
        except re.error as error:
            raise InputError(f"{text!r} is not a regular expression: {error}.") from error
        return text
    if parse_test_name(text):
        selector = parse_pasted(text)
        return str(OpCase(selector.op, selector.dtypes[0], selector.samples[0][0] if selector.samples else None))
    op, colon, rest = text.partition(":")
    if "/" in text or "::" in text or op.endswith(".py"):
        return text
    op = op.replace(".", "_") if colon or op.startswith(("nn.", "linalg.", "special.", "fft.", "masked.")) else op
    return (resolve_op(op, results.op_names(db)) or op) + colon + rest


def new_issue(
    db: Db, pattern: str, ticket: str, device: str | None = None, versions: str | None = None, note: str | None = None
) -> KnownIssue:
    if not pattern.strip() or not ticket.strip():
        raise InputError("A known issue needs a case pattern and a ticket.")
    issue = KnownIssue(_pattern(db, mask_id(pattern.strip())), ticket.strip(), device=device, note=note)
    if versions is None:
        return issue
    name, _, bounds = versions.partition("=")
    low, dots, high = bounds.partition("..")
    high = high if dots else low
    if not (low or high) or not all(version_key(bound) for bound in (low, high) if bound):
        raise InputError(f"--versions takes FIELD=LOW..HIGH, such as agama=1146..1222 or igc=..2.27, not {versions!r}.")
    if name.endswith(("_commit", "_build", "_edits")):
        raise InputError(f"{name} is a hash and has no order; give a range of a version field such as driver or igc.")
    if high and version_key(low)[: len(version_key(high))] > version_key(high):
        raise InputError(f"The range {bounds} is empty: {low} is above {high}.")
    return replace(issue, stack_field=check_field(name), low=low or None, high=high or None)


def symptoms_seen(db: Db, issue: KnownIssue) -> tuple[str, ...]:
    """How the issue's cases failed when they last did. Tied to these, it cannot hide a different failure."""
    for run in reversed(runs.listed(db)[-_RECENT_RUNS:]):
        if issue.holds_on(run.stack):
            symptoms = {r.symptom for r in results.troubled(db, run.id) if r.bad and issue.names(r.case)}
            if symptoms:
                return tuple(sorted(symptoms))
    return ()
