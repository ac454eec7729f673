"""All that a user can ask of one run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from optrack.config.settings import NamedStack, Settings
from optrack.model.errors import InputError
from optrack.model.repro import environment_of
from optrack.model.run_options import RunOptions
from optrack.model.run_spec import Aim, Pace, values_of
from optrack.model.runs import Purpose, Run
from optrack.model.secrets import HIDDEN
from optrack.model.selection import Selection
from optrack.model.variant import Variant
from optrack.runner.target import Target, shell_toggles


@dataclass(frozen=True)
class Request(Pace):
    target: Target
    selection: Selection
    #: Whether a case that is not there is a mistake, or only worth a warning.
    strict: bool = True
    label: str | None = None
    purpose: Purpose = "run"
    #: What its workflow wants stored with the run.
    stored: RunOptions = field(default_factory=RunOptions)

    def options(self) -> RunOptions:
        """As a run stores it."""
        return self.target.options(replace(self.stored, **values_of(Pace, self)))

    def aimed_at(self, target: Target) -> "Request":
        return replace(self, target=target)


def request_of(run: Run, settings: Settings) -> Request:
    """The request that made a stored run, whatever toggles today's shell has."""
    if run.traits.imported:
        raise InputError(
            f"{run.title} was imported, so it cannot be run again as it was; start one with `optrack run`."
        )
    options = run.options
    target = replace(
        Target(**values_of(Aim, options)),
        engine=run.engine,
        args=settings.secrets.args.get(options.args, options.args),
        cwd=options.cwd if options.cwd and Path(options.cwd).is_dir() else str(Path.cwd()),
        device=options.device if options.device and ":" in options.device else run.stack["device"] or "auto",
        database=settings.db,
        stack=settings.named_stack(options.stack_name) if options.stack_name else NamedStack(),
        given=settings.secrets.put_back(
            Variant({**dict.fromkeys(run.traits.variables), **environment_of(run)}, run.variant.config)
        ),
        inherited={name: value for name, value in shell_toggles().items() if run.variant.env.get(name) == HIDDEN},
    )
    return Request(target, run.selection, **values_of(Pace, options))
