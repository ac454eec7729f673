"""How a stored run was started, and what its workflow noted: all that a resume or a rerun needs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from optrack.model.launches import Quick
from optrack.model.run_spec import Aim, Pace
from optrack.model.selection import Covers


@dataclass(frozen=True)
class Shard:
    """One part of a run that was merged from shards."""

    uid: str
    #: As "K/N".
    shard: str
    complete: bool
    host: str | None = None
    coverage: str | None = None
    confirmation: str | None = None
    quick: Quick | None = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(Aim, Pace):
    #: The folders that a suite ran in and names its tests from.
    cwd: str | None = None
    root: str | None = None
    stack_name: str | None = None
    #: The set of optrack.toml that it was run for.
    set_name: str | None = None
    #: Variables that say where things are, such as CXX, and so are no part of the variant.
    places: Mapping[str, str | None] = field(default_factory=dict)
    #: The suite's own variables that came from the shell.
    ambient: tuple[str, ...] = ()
    #: What its workers imported: a hash for each file outside site-packages, and a version for each distribution.
    imported: Mapping[str, str] = field(default_factory=dict)
    #: By host: its PCI ids, kernel drivers, /dev/dri and boot parameters, for bug reports.
    machines: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    #: The search that it is a step of.
    bisection: str | None = None
    #: One `check` command: an id that its runs share, how many they are, and what else it was told.
    command: str | None = None
    command_runs: int = 1
    reports: tuple[str, ...] = ()
    confirm: int | None = None
    accept: bool = False
    force: bool = False
    #: The uid of a check's baseline, and whether the user named it.
    baseline: str | None = None
    baseline_given: bool = False
    quick: Quick | None = None
    #: What was asked for and could not be checked, each with the reason.
    gaps: Mapping[str, str] = field(default_factory=dict)
    #: Where a graph went wrong, those of Inductor's kernels that no longer do as in the baseline's launches.
    wrong_kernels: tuple[str, ...] = ()
    #: What the user declared an import to have selected.
    covers: Covers | None = None

    #: Sentences on how much it covered, and on how its flips were confirmed.
    coverage: str | None = None
    confirmation: str | None = None
    shards: tuple[Shard, ...] = ()

    def to_json(self) -> dict[str, Any]:
        defaults = asdict(RunOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "RunOptions":
        known = {name: data[name] for name in _NAMES.intersection(data)}
        known |= {name: tuple(data.get(name, ())) for name in _TUPLES}
        shards = tuple(Shard(**_with_quick(shard)) for shard in data.get("shards", ()))
        return cls(**{**_with_quick(known), "shards": shards})


def _with_quick(data: Mapping[str, Any]) -> dict[str, Any]:
    return {**data, "quick": Quick(**data["quick"]) if data.get("quick") else None}


_NAMES = frozenset(each.name for each in fields(RunOptions))
_TUPLES = [each.name for each in fields(RunOptions) if each.default == ()]
