"""What a run showed of a case, in a form that outlives the run and means the same in every database."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.lanes import lane_of
from optrack.model.results import Mismatch, Result
from optrack.model.runs import Run
from optrack.model.stack import LAYERS, version_key

_RESULT_FIELDS = ("outcome", "kind", "flaky", "attempts", "bad_attempts", "order_dependent", "sample")
_ERROR = re.compile(r"[\w.]*?(\w*(?:Error|Exception|Exit))\b|assert\b")
_ERROR_CODE = re.compile(r"\b(?:[A-Z]{2,4}_RESULT_\w+|0x7[0-9a-f]{7})\b")
_WORD = re.compile(r"\b(?:[^\W\d]{2,}|0x7[0-9a-f]{7})\b")
#: The layers that can be rolled back. Two hosts of one lab may well differ in the others.
_UPGRADED = ("torch", "triton", "driver", "oneapi", "igc", "ptxas", "compiler")
_PRE_RELEASE = re.compile(r"(?<=\d)\.?(?:dev|a|b|rc)(?=\d)")
_HASHES = ("_commit", "_edits", "_build")
HASH_FIELDS = tuple(name for layer in _UPGRADED for name in LAYERS[layer] if name.endswith(_HASHES))


class Failure(NamedTuple):
    """One bad attempt."""

    symptom: str
    mismatch: Mismatch | None = None
    #: "NaNs" or "infinities", where the wrong elements include them.
    nonfinite: str | None = None
    #: It ran in a process of its own.
    alone: bool = False
    #: Empty where it is unknown, or says no more than the symptom.
    cause: str = ""

    @property
    def error(self) -> tuple[str, ...]:
        """The type of the exception, and the driver's codes."""
        named = _ERROR.match(self.cause)
        return (named[1] or "AssertionError" if named else ""), *_ERROR_CODE.findall(self.cause)

    def is_same_error(self, other: "Failure") -> bool:
        known = self.cause and other.cause
        return self.symptom == other.symptom and (not known or self.error == other.error)

    def has_same_words(self, other: "Failure") -> bool:
        """Figures move from run to run, and a log's summary cuts a message short."""
        if not (self.is_same_error(other) and self.cause and other.cause):
            return self.is_same_error(other)
        (mine, my_all), (theirs, their_all) = self._words(), other._words()
        return (mine <= theirs or not their_all) and (theirs <= mine or not my_all)

    def _words(self) -> tuple[set[str], bool]:
        """And whether they are all of the message."""
        named, whole = _ERROR.match(self.cause), not self.cause.endswith("...")
        words = _WORD.findall(self.cause[named.end() if named and named[1] else 0 :])
        return set(words if whole else words[:-1]), whole


class Observation(NamedTuple):
    """A case's result in one run, with each distinct way in which an attempt went wrong."""

    result: Result
    failures: tuple[Failure, ...] = ()
    #: The hash of its inputs, where that is known.
    inputs: int | None = None

    @property
    def is_absent(self) -> bool:
        return self.result.outcome == "skip"

    @property
    def ways(self) -> tuple[Failure, ...]:
        """An expected failure, a pass on a retry and an absence have no bad attempt, and go by their outcome."""
        return self.failures or (Failure(self.result.symptom),)

    def has_other_inputs(self, other: "Observation") -> bool:
        return None not in (self.inputs, other.inputs) and self.inputs != other.inputs

    def to_text(self) -> str:
        result = [getattr(self.result, name) for name in _RESULT_FIELDS]
        return json.dumps([[int(each) if each in (True, False) else each for each in result], *self[1:]])

    @classmethod
    def from_text(cls, case: str, text: str) -> "Observation":
        result, failures, inputs = json.loads(text)
        ways = (Failure(symptom, figures and Mismatch(*figures), *rest) for symptom, figures, *rest in failures)
        return cls(Result(Case(case), **dict(zip(_RESULT_FIELDS, result, strict=True))), tuple(ways), inputs)


#: One attempt that passed, on the inputs that the case has always had. It is the same for every case.
PASSED = Observation(Result(Case(""), "pass"))


def absent(case: Case, unloaded: bool = False) -> Observation:
    """A test is `unloaded` while its file fails to load, which is another failure than its being gone."""
    return Observation(Result(case, "skip"), (Failure("unloaded"),) * unloaded)


class Line(NamedTuple):
    """Runs in one line follow each other: what one shows of a case bears on the next."""

    device: str | None
    model: str | None
    variant: str
    #: The stack's name, where several are checked side by side.
    lane: str | None
    #: Which program it is, and the arguments that may change what a test does.
    arguments: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """A complete run as the log keeps it, also after the run itself has been pruned."""

    run: Run
    #: Its row in the log, and its name in every database.
    id: int = 0
    key: str = ""
    #: When it came into the log, in microseconds.
    logged: int = 0
    #: A bit for each case that it ran, by the case's id in this database.
    ran: bytes = b""
    #: A hash has no order of its own, so this says when the log first saw each, and each stack's name.
    first_seen: Mapping[str, tuple[str, int]] = field(default_factory=dict)

    @cached_property
    def line(self) -> Line:
        return Line(*self.run.setting, self.run.lane, (*self.run.suite[1:], *lane_of(self.run).arguments))

    @property
    def order(self) -> tuple[str, int]:
        return self.run.started, self.logged

    @cached_property
    def cases(self) -> int:
        """`ran` as a number, for set operations."""
        return int.from_bytes(self.ran, "little")

    @cached_property
    def passed(self) -> "Sighting":
        return Sighting(self, PASSED)

    def saw_as_much_as(self, other: "LoggedRun") -> bool:
        """Whether it had the company in which the other's cases, or its workers' exits, went wrong."""
        mine, theirs = self.run, other.run
        same_part = mine.selection.key == theirs.selection.key and mine.options.shard in (None, theirs.options.shard)
        left_none_out = same_part and not (mine.options.budget or mine.options.quick)
        return left_none_out or (other.cases != 0 and not other.cases & ~self.cases)

    def follows(self, other: "LoggedRun") -> bool:
        """Whether what the other showed bears on it. A named stack starts from those before it that are no newer."""
        if (self.line[:3], self.line.arguments) != (other.line[:3], other.line.arguments):
            return False
        mine, theirs = self.run.options.stack_name, other.run.options.stack_name
        if mine == theirs:
            return True
        if mine and theirs and other.order > self.first_seen.get(mine, self.order):
            return False
        return not (self.run.lane and other.run.lane) and not self.rolled_back_from(other)

    def rolled_back_from(self, other: "LoggedRun") -> dict[str, str | None]:
        """For each layer of its stack that is older than the other's, the field that shows it."""
        older = {}
        for layer in _UPGRADED:
            ranks = ((name, self._rank(name, self), self._rank(name, other)) for name in LAYERS[layer])
            differing = ((name, mine < theirs) for name, mine, theirs in ranks if mine and theirs and mine != theirs)
            name, is_older = next(differing, ("", False))
            if is_older:
                older[name] = self.run.stack[name]
        return older

    def _rank(self, name: str, of: "LoggedRun") -> tuple[object, ...]:
        if not (value := of.run.stack.get(name)):
            return ()
        if name in HASH_FIELDS:
            return self.first_seen.get(value, of.order)
        release, *early = _PRE_RELEASE.split(re.sub(r"git[0-9a-f]+", "", value), maxsplit=1)
        return version_key(release), not early, version_key("".join(early))


class Sighting(NamedTuple):
    logged: LoggedRun
    seen: Observation
