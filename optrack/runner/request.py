"""All that a user can ask of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from optrack.config.settings import NamedStack, Settings
from optrack.model.errors import InputError
from optrack.model.repro import environment_of
from optrack.model.results import Attempt, Result
from optrack.model.runs import Purpose, Run
from optrack.model.secrets import HIDDEN
from optrack.model.selection import Selection
from optrack.model.variant import SUITE_VARIABLES, Variant
from optrack.runner.schedule import parse_shard
from optrack.runner.target import Target, shell_toggles

Keep = Literal["auto", "all", "bad", "none"]
DEFAULT_TIMEOUT = 300.0


class Progress(Protocol):
    """Whoever shows a run's progress."""

    def note(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def begin(self, title: str, total: int) -> None: ...
    def advance(self, attempt: Attempt, result: Result) -> None: ...
    def end(self) -> None: ...


@dataclass(frozen=True)
class Request:
    target: Target
    selection: Selection
    #: Whether a case that is not there is a mistake, or only worth a warning.
    strict: bool = True
    label: str | None = None
    purpose: Purpose = "run"
    jobs: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    repeat: int = 1
    shard: tuple[int, int] | None = None
    budget: float | None = None
    scheduler: str | None = None
    keep: Keep = "auto"
    #: None is on for a GPU and off for the CPU, where it saves little.
    reuse: bool | None = False
    bisection: str | None = None
    #: It is one of several named stacks that one command runs.
    side_by_side: bool = False
    #: What a workflow wants stored among the run's options.
    extras: Mapping[str, Any] = field(default_factory=dict)

    def options(self) -> dict[str, Any]:
        own = {
            **{"jobs": self.jobs, "timeout": self.timeout, "repeat": self.repeat, "keep": self.keep},
            "shard": self.shard and "/".join(map(str, self.shard)),
            **{"budget": self.budget, "scheduler": self.scheduler, "bisection": self.bisection},
            **{"side_by_side": self.side_by_side, **self.extras},
        }
        return self.target.options() | {name: value for name, value in own.items() if value}

    def aimed_at(self, target: Target) -> "Request":
        return replace(self, target=target)


def request_of(run: Run, settings: Settings) -> Request:
    """The request that made a stored run, whatever toggles today's shell has."""
    if run.engine == "import":
        raise InputError(
            f"{run.title} was imported, so it cannot be run again as it was; start one with `optrack run`."
        )
    options, stack = run.options, NamedStack()
    if name := options.get("stack_name"):
        settings.require("stack", name, settings.stacks)
        stack = settings.stacks[name]
    target = Target(
        engine=run.engine,
        path=options.get("path"),
        args=tuple(options.get("args", ())),
        cwd=cwd if Path(cwd := options.get("cwd", "")).is_absolute() and Path(cwd).is_dir() else str(Path.cwd()),
        device=options["device"] if ":" in options.get("device", "") else run.stack["device"] or "auto",
        python=options.get("python"),
        stack=stack,
        given=Variant(
            {**dict.fromkeys(SUITE_VARIABLES.get(run.engine, ())), **environment_of(run)}, run.variant.config
        ),
        inherited={name: value for name, value in shell_toggles().items() if run.variant.env.get(name) == HIDDEN},
        overrides=options.get("overrides", {}),
    )
    return Request(
        target,
        run.selection,
        shard=parse_shard(options["shard"]) if "shard" in options else None,
        reuse=bool(options.get("reuse")),
        **{
            name: options[name]
            for name in ("jobs", "timeout", "repeat", "keep", "budget", "scheduler")
            if name in options
        },
    )
