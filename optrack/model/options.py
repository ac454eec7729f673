"""What a user asks of a run, through the API or the command line."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike
from typing import NamedTuple, get_args

from optrack.model.errors import InputError
from optrack.model.launches import ReplayStage
from optrack.model.run_options import Keep

_UNITS = {"h": 3600, "m": 60, "s": 1, "": 1}


class Bounds(NamedTuple):
    """The numbers that an option takes."""

    #: Without a unit, it counts something, and takes whole numbers only.
    unit: str | None
    least: float
    most: float

    def refusal(self, value: object) -> str | None:
        """What is wrong with the value, to follow the option's name."""
        is_number = isinstance(value, Real if self.unit else Integral) and not isinstance(value, bool)
        # NaN fails every comparison.
        if is_number and self.least <= value <= self.most:  # type: ignore[operator]
            return None
        # Python refuses to print a whole number of thousands of digits.
        shown = "one this large" if isinstance(value, int) and value.bit_length() > 128 else reprlib.repr(value)
        kind = f"a number of {self.unit}" if self.unit else "a whole number"
        return f"must be {kind} from {self.least:,} to {self.most:,}, not {shown}."


#: For the command line, the API and optrack.toml alike.
RANGES = {
    "jobs": Bounds(None, 1, 1024),
    "repeat": Bounds(None, 1, 10_000),
    "confirm": Bounds(None, 1, 1000),
    "keep_last": Bounds(None, 0, 1_000_000_000),
    "timeout": Bounds("seconds", 0.001, 10_000_000),
    "days": Bounds("days", 0, 365_000),
    "percent": Bounds("percent", 0, 1_000_000),
}


def check_number(name: str, value: object) -> None:
    """None stands for an option that was left out."""
    if value is not None and (refusal := RANGES[name].refusal(value)):
        raise InputError(f"{name} {refusal}")


def as_words(given: object) -> tuple[str, ...]:
    """A lone value is a list of one, though a string is a sequence too, of letters."""
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def parse_duration(text: str) -> float:
    part = r"([0-9]{1,9}(?:\.[0-9]{1,20})?)([hms]|$)"
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or not seconds:
        raise InputError(f"A budget is a time such as 90s, 10m or 1h30m, not {text!r}.")
    return seconds


def as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is a flag of `optrack run`. What is left out comes from optrack.toml, or has that flag's default."""

    cases: Sequence[str] = ()
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    samples: Sequence[str] = ()
    #: --set and --all.
    set_name: str | None = None
    everything: bool = False
    shard: str | None = None

    pytorch_dir: str | PathLike[str] | None = None
    pytest: str | PathLike[str] | None = None
    lit: str | PathLike[str] | None = None
    script: str | PathLike[str] | None = None
    #: The path for any engine, by that engine's name.
    engine: Mapping[str, str | PathLike[str]] = field(default_factory=dict)
    #: What follows `--`.
    args: Sequence[str] = ()
    #: A run's name, a folder of kernels or one kernel's file.
    recompile: int | str | PathLike[str] | None = None
    tool: str | PathLike[str] | None = None
    arch: str | None = None
    #: A run's name or a folder of launches, and --from.
    replay: int | str | PathLike[str] | None = None
    from_stage: ReplayStage | None = None
    time: bool = False

    device: str | None = None
    python: str | PathLike[str] | None = None
    #: Named stacks and variants of optrack.toml: one run for each combination.
    on: Sequence[str] = ()
    variants: Sequence[str] = ()
    #: None unsets a variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    matrix: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Fields of the stack, in place of those that are detected.
    stack: Mapping[str, str] = field(default_factory=dict)

    label: str | None = None
    follow_up: bool = False
    jobs: int | None = None
    timeout: float | None = None
    repeat: int | None = None
    budget: str | None = None
    scheduler: str | None = None
    keep: Keep = "auto"
    #: None reuses generated code on a GPU only.
    reuse: bool | None = None
    #: None records launches in a check and in a script's run, on a GPU.
    record: bool | None = None

    def __post_init__(self) -> None:
        """A script's values have not been through the command line's checks, and may be numbers where it has text."""
        for name in ("engine", "env", "config", "matrix", "stack"):
            if not isinstance(given := getattr(self, name), Mapping) or not all(isinstance(key, str) for key in given):
                raise InputError(f"{name} takes a dictionary whose keys are strings.")
        for name in ("cases", "ops", "dtypes", "samples", "args", "on", "variants"):
            object.__setattr__(self, name, as_words(getattr(self, name)))
        for name in ("engine", "config", "stack"):
            object.__setattr__(self, name, as_text(getattr(self, name)))
        object.__setattr__(self, "matrix", {name: as_words(values) for name, values in self.matrix.items()})
        for name in ("jobs", "timeout", "repeat"):
            check_number(name, getattr(self, name))
        for name in (*self.env, *self.matrix):
            if not name or "=" in name:
                raise InputError(f"{name!r} is not a variable's name.")
        if empty := [name for name, values in self.matrix.items() if not values]:
            raise InputError(f"The matrix has no value for {empty[0]}.")
        for name, choices in (("keep", get_args(Keep)), ("from_stage", (*get_args(ReplayStage), None))):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} takes one of {', '.join(map(str, choices))}, not {value!r}.")
