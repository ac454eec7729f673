"""What a search found out about a failure, and what is kept of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from optrack.model.cases import Case
from optrack.model.runs import now
from optrack.model.stack import Stack, stack_changes
from optrack.model.variant import Variant

#: What was asked, in the order in which a ticket gives the answers. `layer` is the answer of crossing a launch's two
#: sides, and `opinion` that of replaying it on a CPU. `dumps` is what IGC's own dumps show.
Question = Literal["stack", "commit", "number", "inductor", "pass", "dumps", "layer", "opinion", "toggle"]


@dataclass(frozen=True)
class Finding:
    """What a search found: the culprit, or None if there is none, and a sentence that says so."""

    culprit: str | int | list[str] | None
    sentence: str
    #: The IR diff across a pass.
    diff: str = field(default="", kw_only=True)
    #: The settings under which the case was seen to pass, as `K=V` or `K=@unset`.
    workaround: str | None = field(default=None, kw_only=True)
    #: The uid of the good run, for an answer that holds only against that run.
    base: str | None = field(default=None, kw_only=True)
    #: The number that was followed, or `bits`. None for the outcome.
    measure: str | None = field(default=None, kw_only=True)
    #: Where there was more than one step, the culprits of the others.
    also: Sequence[str | int | list[str]] = field(default_factory=list, kw_only=True)


@dataclass(frozen=True)
class SavedFinding:
    """A finding, with the failure that it is about."""

    case: Case
    question: Question
    finding: Finding
    symptom: str
    #: Every stack on which the search saw that failure, as `seen_on` gives it.
    stacks: tuple[Stack, ...]
    created: str = field(default_factory=now)


def seen_on(stack: Stack, variant: Variant) -> Stack:
    """The stack, with the toggles as one more field."""
    return {**stack, "toggles": variant.key}


def was_seen(saved: SavedFinding, stack: Stack, variant: Variant) -> bool:
    return any(
        not stack_changes(each, stack) and each.get("toggles", variant.key) == variant.key for each in saved.stacks
    )


@dataclass(frozen=True)
class Diagnosis:
    """What is known of one failure."""

    case: Case
    findings: Sequence[SavedFinding]
    #: Each step that gave no answer, with the reason.
    unanswered: Sequence[str]
    #: None where none was asked for, or none could be written.
    ticket: Path | None = None
