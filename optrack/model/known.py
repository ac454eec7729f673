"""Known issues: case patterns tied to a ticket."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from optrack.model.cases import Case, glob_matches, is_glob
from optrack.model.node_patterns import Node, parse_node_pattern
from optrack.model.results import PASSING, Result
from optrack.model.runs import now
from optrack.model.stack import Stack, version_key

#: Starts a pattern that is a regular expression over the whole case id.
REGEX_PREFIX = "re:"
#: How a pattern reaches beyond what it was written for: to other cases, to other device models, to a case's first
#: failure whatever that is, and to further kinds of failure in a case that it covers already.
Reach = Literal["cases", "devices", "failures", "kinds"]
OF_A_SKIP_LIST: frozenset[Reach] = frozenset({"cases", "devices", "failures"})


class KnownShift(NamedTuple):
    """A number that a pattern was written for, as it was and as it became."""

    case: str
    #: The key of the run that showed it.
    run: str
    measure: str
    before: float
    after: float


class Opening(NamedTuple):
    """What a pattern was written for, when it was added or last reopened."""

    #: In microseconds.
    at: int = 0
    #: Each failure as its case, the key of its run, and its observation's text.
    failures: tuple[tuple[str, str, str], ...] = ()
    #: A wildcard widens the cases, --device the devices, and --kind the failures and their kinds.
    wide: frozenset[Reach] = frozenset()
    #: By key, the description of each of those runs that is not in the log, being incomplete.
    runs: tuple[tuple[str, str], ...] = ()
    shifts: tuple[KnownShift, ...] = ()


@dataclass(frozen=True)
class KnownIssue:
    """One pattern of a ticket: failing cases that a check lets pass because of it."""

    pattern: str
    issue: str
    #: The failure kinds (or `crash`, `timeout`) that it covers; empty for any.
    symptoms: tuple[str, ...] = ()
    #: A device type, or a part of the model's name.
    device: str | None = None
    #: It holds where this stack field lies from `low` to `high`, both included.
    stack_field: str | None = None
    low: str | None = None
    high: str | None = None
    note: str | None = None
    id: int = 0
    created: str = field(default_factory=now)
    #: When it was added or last reopened.
    opened: str = field(default_factory=now)
    owner: str | None = None
    #: Hosts that opened it without knowing of each other each keep their own.
    openings: tuple[Opening, ...] = field(default=(Opening(wide=OF_A_SKIP_LIST),), compare=False, repr=False)
    #: Its names in the log. It has several once like patterns have become one.
    uids: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def is_literal(self) -> bool:
        return not is_glob(self.pattern) and not self.pattern.startswith(REGEX_PREFIX)

    @property
    def has_wildcard(self) -> bool:
        test = self.is_literal and parse_node_pattern(self.pattern)
        return not self.is_literal or bool(test and test.regex is not None)

    @cached_property
    def written_for(self) -> frozenset[Case]:
        """The cases that were failing when it was opened."""
        return frozenset(Case(case) for opening in self.openings for case, *_ in opening.failures)

    @property
    def shifts(self) -> list[KnownShift]:
        return [each for opening in self.openings for each in opening.shifts]

    @property
    def covers_nothing(self) -> bool:
        return not any(opening.failures or opening.shifts or "failures" in opening.wide for opening in self.openings)

    @property
    def shorter_paths(self) -> list[str]:
        """Of a Python file: how a log names it when it cannot be loaded, if pytest started further down."""
        parts = self.pattern.split("/") if self.pattern.endswith(".py") and self.is_literal else []
        return ["/".join(parts[start:]) for start in range(1, len(parts))]

    @property
    def prefix(self) -> str:
        """Every case that it names starts with this."""
        unanchored = self.pattern.startswith(REGEX_PREFIX) or parse_node_pattern(self.pattern) or self.shorter_paths
        return "" if unanchored else re.split(r"[*?]", self.pattern)[0]

    def names(self, case: Case) -> bool:
        if self.pattern.startswith(REGEX_PREFIX):
            return re.fullmatch(self.pattern.removeprefix(REGEX_PREFIX), case) is not None
        if test := parse_node_pattern(self.pattern):
            return test.names(case)
        return any(glob_matches(self.pattern, name) for name in case.enclosing_names) or case in self.shorter_paths

    def holds_on_device(self, stack: Stack) -> bool:
        device = (self.device or "").lower()
        return device == stack.get("device") or device in (stack.get("device_name") or "").lower()

    def covers_symptom(self, symptom: str) -> bool:
        """One that names no kind of failure covers all."""
        # Format 2 marked a vanished case by the pass that it had been.
        vanished = symptom in ("skip", "unloaded") and not PASSING.isdisjoint(self.symptoms)
        return not self.symptoms or symptom in self.symptoms or vanished

    def covers(self, result: Result, stack: Stack) -> bool:
        return self.names(result.where) and self.covers_symptom(result.symptom) and self.holds_on(stack)

    def holds_on(self, stack: Stack) -> bool:
        if not self.holds_on_device(stack):
            return False
        if not self.stack_field:
            return True
        # An unknown version cannot be shown to lie in the range.
        version = version_key(stack.get(self.stack_field) or "")
        low, high = version_key(self.low or ""), version_key(self.high or "")
        return bool(version) and version >= low and version[: len(high)] <= high

    def describe_limits(self) -> str:
        versions = self.stack_field and f"{self.stack_field} {self.low or ''}..{self.high or ''}"
        # A pass is marked only when it is flaky or, in an older database, has gone missing.
        names = {"skip": "vanished", **dict.fromkeys(PASSING, "vanished or flaky")}
        symptoms = ["no failure yet"] if self.covers_nothing else dict.fromkeys(names.get(s, s) for s in self.symptoms)
        return ", ".join(filter(None, ["/".join(symptoms), self.device, versions]))


def joined(notes: Iterable[str | None]) -> str | None:
    """Several patterns' notes as one text. Each stays whole, and is left out only if another holds all of it."""
    distinct = list(dict.fromkeys(filter(None, notes)))
    longer = [note for note in distinct if "; " in note]
    own = (note for note in distinct if not any(note != other and f"; {note}; " in f"; {other}; " for other in longer))
    return "; ".join(own) or None


def joined_owners(owners: Iterable[str | None]) -> str | None:
    return joined(name for owner in filter(None, owners) for name in owner.split("; "))


class KnownIndex:
    """Finds a case's issues without trying each of a long skip list."""

    def __init__(self, issues: Iterable[KnownIssue]) -> None:
        self._literal: dict[str, list[KnownIssue]] = {}
        #: Each with a text that all its cases contain, which is far quicker to look for than the pattern.
        self._wild: list[tuple[str, KnownIssue]] = []
        #: By function and literal parameters, since the path before them has several spellings.
        self._by_test: dict[tuple[str, str], list[KnownIssue]] = {}
        self._by_shorter_path: dict[str, list[KnownIssue]] = {}
        for issue in issues:
            for path in issue.shorter_paths:
                self._by_shorter_path.setdefault(path, []).append(issue)
            if not issue.pattern.startswith(REGEX_PREFIX) and (test := parse_node_pattern(issue.pattern)):
                self._by_test.setdefault((test.node.function, test.node.parameters), []).append(issue)
            elif issue.is_literal:
                self._literal.setdefault(issue.pattern, []).append(issue)
            else:
                parts = [""] if issue.pattern.startswith(REGEX_PREFIX) else re.split(r"[*?]", issue.pattern)
                self._wild.append((next(filter(None, reversed(parts)), ""), issue))

    def _by_test_name(self, case: Case) -> list[KnownIssue]:
        node = Node.parse(case)
        keys = dict.fromkeys([(node.function, node.parameters), (node.function, ""), (node.template, "")])
        return [issue for key in keys for issue in self._by_test.get(key, ())]

    def naming(self, case: Case) -> list[KnownIssue]:
        literal = self._literal and [i for name in case.enclosing_names for i in self._literal.get(name, ())]
        tests = [issue for issue in self._by_test_name(case) if issue.names(case)] if self._by_test else []
        files = self._by_shorter_path.get(case, ())
        wild = [issue for part, issue in self._wild if part in case and issue.names(case)]
        return [*tests, *literal, *files, *wild]

    def covering(self, result: Result) -> KnownIssue | None:
        return next(
            (issue for issue in self.naming(result.where) if issue.covers_symptom(result.symptom)),
            None,
        )
