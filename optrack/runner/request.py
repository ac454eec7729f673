"""All that a user can ask of one run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from optrack.config.settings import NamedStack, Settings
from optrack.model.errors import InputError
from optrack.model.repro import environment_of
from optrack.model.run_options import DEFAULT_TIMEOUT, Keep, RunOptions
from optrack.model.runs import Purpose, Run
from optrack.model.secrets import HIDDEN
from optrack.model.selection import Selection
from optrack.model.variant import Variant
from optrack.runner.schedule import parse_shard
from optrack.runner.target import Target, shell_toggles

_STORED_AS_THEY_ARE = ("jobs", "timeout", "repeat", "keep", "budget", "scheduler")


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
    #: None is on for a check and for a script, on a GPU whose launches can be replayed.
    record: bool | None = False
    #: It is one of several named stacks that one command runs.
    side_by_side: bool = False
    #: What its workflow wants stored with the run.
    stored: RunOptions = field(default_factory=RunOptions)

    def options(self) -> RunOptions:
        same = {name: getattr(self, name) for name in (*_STORED_AS_THEY_ARE, "side_by_side")}
        shard = "/".join(map(str, self.shard)) if self.shard else None
        same |= {"reuse": bool(self.reuse), "record": bool(self.record)}
        return self.target.options(replace(self.stored, shard=shard, **same))

    def aimed_at(self, target: Target) -> "Request":
        return replace(self, target=target)


def request_of(run: Run, settings: Settings) -> Request:
    """The request that made a stored run, whatever toggles today's shell has."""
    if run.traits.imported:
        raise InputError(
            f"{run.title} was imported, so it cannot be run again as it was; start one with `optrack run`."
        )
    options, stack = run.options, NamedStack()
    if name := options.stack_name:
        settings.require("stack", name, settings.stacks)
        stack = settings.stacks[name]
    target = Target(
        engine=run.engine,
        path=options.path,
        args=settings.secrets.args.get(options.args, options.args),
        cwd=options.cwd if options.cwd and Path(options.cwd).is_dir() else str(Path.cwd()),
        device=options.device if options.device and ":" in options.device else run.stack["device"] or "auto",
        python=options.python,
        tool=options.tool,
        arch=options.arch,
        only_arch=options.only_arch,
        stage=options.stage,
        timed=options.timed,
        database=settings.db,
        stack=stack,
        given=settings.secrets.put_back(
            Variant({**dict.fromkeys(run.traits.variables), **environment_of(run)}, run.variant.config)
        ),
        inherited={name: value for name, value in shell_toggles().items() if run.variant.env.get(name) == HIDDEN},
        overrides=options.overrides,
    )
    return Request(
        target,
        run.selection,
        shard=parse_shard(options.shard) if options.shard else None,
        reuse=options.reuse,
        record=options.record,
        **{name: getattr(options, name) for name in _STORED_AS_THEY_ARE},
    )
