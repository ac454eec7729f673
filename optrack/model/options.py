"""What a user asks of a run, through the API or the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from optrack.model.run_options import Keep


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
    #: What follows `--`.
    args: Sequence[str] = ()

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

    def __post_init__(self) -> None:
        # A lone string is a sequence too, of letters.
        for name in ("cases", "ops", "dtypes", "samples", "args", "on", "variants"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
