"""Toggles: how they are written, and how two sets of them differ."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optrack.model.errors import InputError
from optrack.model.stack import Changes

#: How an unset variable is spelled in --matrix, and shown.
UNSET = "@unset"

#: Toggles that later versions replaced with several. A version ignores the names that it does not have.
SUCCESSORS = {"TRITON_INTEL_PREDICATED": ("TRITON_INTEL_PREDICATED_LOAD", "TRITON_INTEL_PREDICATED_STORE")}


def successors(env: Mapping[str, str | None]) -> dict[str, str]:
    """What else to set, so that a toggle works under its later names too. One that is set or unset stays so."""
    values = ((new, env.get(old)) for old, names in SUCCESSORS.items() for new in names if new not in env)
    return {name: value for name, value in values if value is not None}


def no_effect(name: str, reason: str) -> str:
    """The warning by which a run, of any release, has on record that nothing reads a toggle."""
    return f"{name} has no effect: {reason}"


def unread_toggle(warning: str) -> str | None:
    match = re.match(no_effect(r"(\w+)", ""), warning)
    return match and match[1]


def without_unread(changes: Changes, old_warnings: Sequence[str], new_warnings: Sequence[str]) -> Changes:
    """Where nothing reads a toggle, it is as good as unset."""
    old_unread, new_unread = (
        {f"env.{name}" for name in map(unread_toggle, each) if name} for each in (old_warnings, new_warnings)
    )
    return {
        name: (old, new)
        for name, (old, new) in changes.items()
        if (None if name in old_unread else old) != (None if name in new_unread else new)
    }


def parse_assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_][\w.]*", name):
        raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
    return name, value


def show_value(value: str | None) -> str:
    return "unset" if value is None else value or '""'


@dataclass(frozen=True)
class Variant:
    #: None is a variable that was unset on purpose, which equals one that was never set.
    env: Mapping[str, str | None] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)

    def toggles(self) -> dict[str, str]:
        """Every value that is set, as `env.NAME` or `config.name`."""
        env = {f"env.{name}": value for name, value in self.env.items() if value is not None}
        return env | {f"config.{name}": value for name, value in self.config.items()}

    @property
    def key(self) -> str:
        return json.dumps(self.toggles(), sort_keys=True)

    def changes_to(self, new: "Variant") -> Changes:
        before, after = self.toggles(), new.toggles()
        pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def overlaid(self, other: "Variant") -> "Variant":
        return Variant({**self.env, **other.env}, {**self.config, **other.config})

    def with_toggle(self, name: str, value: str) -> "Variant":
        """An overlay cannot say that a config value is unset, so here the old one is taken out."""
        kept = {key: old for key, old in self.config.items() if key not in toggle(name, "").config}
        return Variant(self.env, kept).overlaid(toggle(name, value))

    def value_of(self, name: str) -> str:
        """As `with_toggle` takes it."""
        value = self.config.get(name.removeprefix("config.")) if "." in name else self.env.get(name)
        return UNSET if value is None else value

    def describe(self) -> str:
        toggles = sorted(self.toggles().items())
        return " ".join(f"{name.partition('.')[2]}={show_value(value)}" for name, value in toggles) or "no toggles"


def toggle(name: str, value: str) -> Variant:
    """`config.NAME`, or any name with a dot, is Inductor's config; the others are variables."""
    if "." not in name:
        return Variant({name: None if value == UNSET else value})
    return Variant(config={} if value == UNSET else {name.removeprefix("config."): value})
