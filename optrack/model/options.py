"""What a user asks of a run, through the API or the command line."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from os import PathLike
from typing import Literal, NamedTuple

from optrack.model.errors import InputError
from optrack.model.run_spec import AimFlags, PaceFlags, flag, flags_of

Place = str | PathLike[str]
FromStage = Literal["source", "ttir", "llir", "spv", "ptx", "binary"]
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
class Options(PaceFlags, AimFlags[Place]):
    """Each field is a flag of `optrack run`. What is left out comes from optrack.toml, or has that flag's default."""

    cases: Sequence[str] = ()
    #: What follows `--`.
    args: Sequence[str] = ()
    ops: Sequence[str] = flag("--op GLOB", "An op or a glob of ops.", "selection", ())
    dtypes: Sequence[str] = flag("--dtype D", "Default: float16/32/64, int32/64 and bool.", "selection", ())
    samples: Sequence[str] = flag("--sample 7|0-3", "Sample indices. Default: all.", "selection", ())
    set_name: str | None = flag("--set NAME", "A set from optrack.toml, or smoke.", "selection")
    everything: bool = flag("--all", "Every op.", "selection", False)

    pytorch_dir: Place | None = flag("--pytorch-dir DIR", "Run this PyTorch checkout's own OpInfo test file.")
    pytest: Place | None = flag("--pytest PATH", "Run a pytest suite; its arguments follow --.")
    lit: Place | None = flag("--lit PATH", "Run a lit suite; its arguments follow --.")
    script: Place | None = flag("--script FILE", "Run a Python program as one case; its arguments follow --.")
    recompile: int | Place | None = flag(
        "--recompile RUN|DIR", "Build a run's or a folder's kernels again, with no GPU."
    )
    replay: int | Place | None = flag("--replay RUN|DIR", "Make a run's or a folder's recorded launches again.")
    engine: Mapping[str, Place] = flag("--engine NAME=PATH", "Run any engine by its name.", default={})
    from_stage: FromStage | None = flag(
        "--from", "What a recompile or a replay starts from. Default: spv or ptx.", choices=FromStage
    )

    #: There is one run for each combination of a named stack, a named variant and the matrix's values.
    on: Sequence[str] = flag("--on NAME", "A named stack from optrack.toml.", default=())
    variants: Sequence[str] = flag("--variant NAME", "A named variant from optrack.toml.", default=())
    matrix: Mapping[str, Sequence[str]] = flag("--matrix K=a,b", "One run for each value; @unset unsets.", "run", {})
    stack: Mapping[str, str] = flag("--stack FIELD=V", "Override a detected stack field.", default={})
    config: Mapping[str, str] = flag("--config K=V", "Set a value of torch._inductor.config.", default={})
    #: None unsets a variable.
    env: Mapping[str, str | None] = flag("--env K=V", "Set a variable.", default={})

    label: str | None = flag("--label L", "A name for the run.", "pace")
    follow_up: bool = False
    timeout: float | None = flag("--timeout SECONDS", "For one case [300].", "pace")
    repeat: int | None = flag("--repeat N", "Attempts a case, each recompiled.", "pace")
    budget: str | None = flag("--budget 10m", "Cover the most ops and kernels in this time.", "run")
    reuse: bool | None = flag("--reuse/--no-reuse", "Reuse Inductor's generated code [on for GPUs].", "run")
    record: bool | None = flag("--record/--no-record", "Save Triton launches [on for GPU checks and scripts].", "run")
    time: bool = flag("--time", "Time each launch of a replay, or each kernel of a script's graphs.", "pace", False)

    def __post_init__(self) -> None:
        """A script's values have not been through the command line's checks, and may be numbers where it has text."""
        for name in (each.name for each in fields(self) if each.default_factory is dict):
            if not isinstance(given := getattr(self, name), Mapping) or not all(isinstance(key, str) for key in given):
                raise InputError(f"{name} takes a dictionary whose keys are strings.")
        for name in (each.name for each in fields(self) if each.default == ()):
            object.__setattr__(self, name, as_words(getattr(self, name)))
        for name in ("engine", "config", "stack"):
            object.__setattr__(self, name, as_text(getattr(self, name)))
        object.__setattr__(self, "matrix", {name: as_words(values) for name, values in self.matrix.items()})
        for name in (each.name for each in fields(self) if each.name in RANGES):
            check_number(name, getattr(self, name))
        for name in (*self.env, *self.matrix):
            if not name or "=" in name:
                raise InputError(f"{name!r} is not a variable's name.")
        if empty := [name for name, values in self.matrix.items() if not values]:
            raise InputError(f"The matrix has no value for {empty[0]}.")
        for each, spelled in flags_of(self):
            choices = dict.fromkeys([*spelled.choices, each.default])
            if spelled.choices and (value := getattr(self, each.name)) not in list(choices):
                raise InputError(f"{each.name} takes one of {', '.join(map(str, choices))}, not {value!r}.")
