"""A run: one stack, one variant, a planned set of cases."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

from optrack.model.cases import Case
from optrack.model.results import BAD, OUTCOMES
from optrack.model.run_options import RunOptions
from optrack.model.selection import Selection
from optrack.model.stack import LAYER_OF, Changes, Stack, import_changes, short_value, stack_changes
from optrack.model.text import digest, hex_digest
from optrack.model.traits import Traits, engine_named
from optrack.model.variant import Variant, show_value, without_unread

Purpose = Literal["run", "check", "trial", "bisect", "follow-up"]
#: Runs that only answer a question. They are never `latest` or a baseline, and no later verdict rests on them.
SIDE_PURPOSES = ("trial", "bisect", "follow-up")


def days_ago(days: float) -> str:
    return (datetime.now(timezone.utc) - timedelta(days)).strftime("%Y-%m-%dT%H:%M:%SZ")


def now() -> str:
    return days_ago(0)


def folder_name(folder: PurePath) -> str:
    """Each host has a checkout somewhere else, and Jenkins numbers the workspaces of jobs that overlap."""
    return re.sub(r"@\d+$", "", folder.name)


@dataclass(frozen=True)
class Run:
    """A planned set of cases on one stack under one variant, with the counts of their outcomes."""

    stack: Stack
    engine: str
    variant: Variant = field(default_factory=Variant)
    selection: Selection = field(default_factory=Selection)
    id: int = 0
    #: Names the run in every database that it is merged into.
    uid: str = ""
    label: str | None = None
    purpose: Purpose = "run"
    complete: bool = False
    #: In UTC, as `now` writes it. Runs are ordered by it, so an import takes its place in history.
    started: str = field(default_factory=now)
    options: RunOptions = field(default_factory=RunOptions)
    warnings: tuple[str, ...] = ()
    #: Why it stopped short.
    stopped: str | None = None
    planned: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)
    #: It has been accepted, and that was not revoked. It is the baseline until another is accepted in its place.
    accepted: bool = False
    is_baseline: bool = False
    note: str | None = None

    @property
    def traits(self) -> Traits:
        return engine_named(self.engine).traits

    @property
    def carrier(self) -> Case | None:
        """The case whose execution yields all the others, as a script yields its graphs."""
        return Case(f"{PurePath(self.options.path or '').name}::main") if self.traits.yields_cases else None

    def covers(self, case: str) -> bool:
        """Whether its selection asked for the case. To ask for a script is to ask for all that it yields."""
        return self.selection.covers(case) or (self.carrier is not None and self.selection.covers(self.carrier))

    @property
    def is_check(self) -> bool:
        """It was made by `check`, perhaps as a trial."""
        return self.purpose == "check" or (self.purpose == "trial" and self.options.command is not None)

    @property
    def status(self) -> str:
        return "complete" if self.complete else "incomplete"

    @property
    def order(self) -> tuple[str, int]:
        return self.started, self.id

    @property
    def finished_cases(self) -> int:
        return sum(self.counts.values())

    @property
    def bad_cases(self) -> int:
        return sum(self.counts.get(outcome, 0) for outcome in BAD)

    @property
    def title(self) -> str:
        name = f"run {self.id}" if self.id else f"a pruned run of {self.started[:10]}"
        return name + (f" ({self.label})" if self.label else "")

    @cached_property
    def setting(self) -> tuple[str | None, str | None, str]:
        """The device model and the variant. A suite's own variables count only when they were given on purpose."""
        env = {name: value for name, value in self.variant.env.items() if name not in self.options.ambient}
        return self.stack["device"], self.stack["device_name"], Variant(env, self.variant.config).key

    @property
    def lane(self) -> str | None:
        """The name of its stack, if several were run side by side: each then has a history of its own."""
        return self.options.stack_name if self.options.side_by_side else None

    @property
    def baseline_key(self) -> tuple[str | None, ...]:
        """Runs share a baseline when they have the same device model, variant and set."""
        return *self.setting, self.selection.key, self.options.shard, self.lane

    def shares_setting(self, other: "Run") -> bool:
        return self.setting == other.setting and other.lane in (None, self.options.stack_name or other.lane)

    def can_be_baseline_of(self, run: "Run") -> bool:
        """A shard can also be held against a run of the whole set."""
        return self.baseline_key[:4] == run.baseline_key[:4] and self.options.shard in (None, run.options.shard)

    @property
    def suite(self) -> tuple[str, ...]:
        """Runs of one suite share their cases' expectations.

        A script, a kernel and a launch have plain names, so their namesakes from another folder are other suites.
        """
        if self.traits.args_make_suite:
            # A program has other cases when its results are read.
            args = (*self.options.args, *(["--results"] if self.options.results else []))
            return self.engine, folder_name(PurePath(self.options.path or "").parent), *args
        sources = (name for name in self.selection.patterns if name.startswith("from "))
        return ("opinfo",) if self.traits.opinfo else (self.engine, *sources)

    @property
    def key(self) -> str:
        """Its name in the log. Hosts that each join the same shards give the run another uid, and the same key."""
        shards = sorted(shard.uid for shard in self.options.shards if shard.complete)
        return f"shards-{hex_digest(digest(' '.join(shards)))}" if shards else self.uid

    def with_options(self, **changes: Any) -> "Run":
        return replace(self, options=replace(self.options, **changes))

    def describe_setting(self) -> str:
        """What tells it from the other runs of its command."""
        of_lab = f"set {self.options.set_name}" if self.options.set_name else None
        return ", ".join(filter(None, [of_lab, self.options.architecture, self.variant.describe()]))

    def describe_counts(self) -> str:
        counts = [f"{self.counts[outcome]:,} {outcome}" for outcome in OUTCOMES if self.counts.get(outcome)]
        return ", ".join(counts) or "no results"

    @property
    def is_empty_shard(self) -> bool:
        """An architecture may have too few kernels for every shard to get one."""
        return bool(self.options.shard and self.options.only_arch and not self.planned)

    def why_no_verdict(self) -> str | None:
        if not self.complete:
            reason = f": {self.stopped}" if self.stopped else ""
            return f"{self.title} is incomplete ({self.finished_cases:,} of {self.planned:,} cases){reason}"
        if self.is_empty_shard:
            return None
        replayed = self.options.quick and self.options.quick.same
        if self.finished_cases == self.counts.get("skip", 0) and not replayed:
            return f"{self.title} " + ("skipped every case" if self.finished_cases else "ran no case")
        return None


def baseline_among(accepted: Sequence[Run], run: Run) -> Run | None:
    """The last of these with the run's device model, variant and set."""
    fitting = [other for other in reversed(accepted) if other.can_be_baseline_of(run)]
    return next(filter(run.shares_setting, fitting), next(iter(fitting), None))


def run_changes(base: Run, new: Run) -> Changes:
    changes = stack_changes(base.stack, new.stack) | base.variant.changes_to(new.variant)
    changes |= import_changes(base.options.imported, new.options.imported)
    if base.engine != new.engine:
        changes["engine"] = (base.engine, new.engine)
    return changes


def possible_causes(base: Run, new: Run) -> Changes:
    """The changes that can reach a test. A GPU's compilers and runtime take no part in a run on the CPU."""
    changes = without_unread(run_changes(base, new), base.warnings, new.warnings)
    # A lit suite on the CPU may well be IGC's own.
    if (
        any(run.traits.starts_programs for run in (base, new))
        or not base.stack["device"] == new.stack["device"] == "cpu"
    ):
        return changes
    stated = {name for run in (base, new) for name in run.options.overrides}
    idle = {name for name, layer in LAYER_OF.items() if layer in ("igc", "ptxas")}
    idle |= {"agama", "runtime", "level_zero"} - stated
    return {name: values for name, values in changes.items() if name not in idle}


def describe_change(name: str, old: str | None, new: str | None) -> str:
    scope, _, toggle = name.partition(".")
    if scope == "import":
        return f"{toggle}: {old} → {new}"
    if toggle:
        return f"{'toggle' if scope == 'env' else 'config'} {toggle}: {show_value(old)} → {show_value(new)}"
    return f"{name}: {short_value(name, old)} → {short_value(name, new)}"
