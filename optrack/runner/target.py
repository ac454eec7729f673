"""What a run is aimed at, and the environment that this gives on one host."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from optrack.backends.variables import is_place, toggles_in
from optrack.config.settings import NamedStack
from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM
from optrack.model.run_options import RunOptions
from optrack.model.run_spec import Aim, values_of
from optrack.model.secrets import (
    HIDDEN,
    is_masked,
    is_secret,
    mask,
    mask_arguments,
    mask_id,
    mask_values,
    secrets_in,
    shell_secrets,
)
from optrack.model.traits import Traits, engine_named
from optrack.model.variant import Variant, successors
from optrack.runner.sim_environment import simulation_variables

SAMPLE_INDEX = "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX"
#: These would cut down or reshape what PyTorch's test helpers run, behind the plan's back.
_SELECTORS = (
    *(SAMPLE_INDEX, "PYTORCH_TEST_RANGE_START", "PYTORCH_TEST_RANGE_END"),
    *("PYTORCH_TESTING_DEVICE_ONLY_FOR", "PYTORCH_TESTING_DEVICE_EXCEPT_FOR"),
)
_SETUP_SECONDS = 300


def shell_toggles() -> dict[str, str]:
    return toggles_in(os.environ)


@dataclass(frozen=True, kw_only=True)
class Target(Aim):
    engine: str = "builtin"
    device: str = "auto"
    cwd: str = field(default_factory=os.getcwd)
    #: It holds the run whose kernels or launches are the cases.
    database: str | None = None
    stack: NamedStack = field(default_factory=NamedStack)
    #: What the user gave: toggles, and places such as CXX.
    given: Variant = field(default_factory=Variant)
    #: The toggles of the shell that started the run. They go to every host, in place of its own.
    inherited: Mapping[str, str] = field(default_factory=shell_toggles)

    @property
    def traits(self) -> Traits:
        return engine_named(self.engine).traits

    @property
    def is_simulated(self) -> bool:
        """A recompile runs nothing, whichever device is set."""
        return self.device == XPU_SIM and self.traits.subject != "kernel"

    @property
    def masked_args(self) -> tuple[str, ...]:
        return tuple(mask_arguments(self.args, shell_secrets() | secrets_in(self.given.env)))

    def under(self, variant: Variant) -> "Target":
        return replace(self, given=self.given.overlaid(variant))

    def options(self, others: RunOptions) -> RunOptions:
        """Fills in its part; the toggles are kept as the run's variant."""
        return replace(
            replace(others, **values_of(Aim, self)),
            path=self.path and mask_id(self.path),
            args=self.masked_args,
            cwd=None if self.traits.opinfo else self.cwd,
            stack_name=self.stack.name,
            places=mask_values({name: value for name, value in self.given.env.items() if is_place(name)}),
            overrides={name: mask(value) for name, value in self.overrides.items()},
        )


def _sourced(script: str, env: dict[str, str]) -> dict[str, str]:
    # With its arguments cleared, since a sourced script such as oneAPI's takes them for its own.
    command = ["bash", "-c", 'script=$1; set --; source "$script" >&2 && env -0', "bash", script]
    logging.getLogger(__name__).debug("sourcing %s", script)
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SETUP_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"The set-up script {script} did not end within {_SETUP_SECONDS} s.") from error
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise InputError(f"The set-up script {script} failed with status {done.returncode}: {said}")
    return dict(os.fsdecode(entry).partition("=")[::2] for entry in done.stdout.split(b"\0") if entry)


def _require_secrets(target: Target, env: Mapping[str, str]) -> None:
    """A rerun's command holds `<secret>` where the first run had one. A variable's then comes from the shell."""
    if lacking := [name for name, value in target.given.env.items() if value == HIDDEN and name not in env]:
        raise InputError(f"{' and '.join(lacking)} held a secret, which was not stored. Set it in your shell again.")
    masked = [f"--config {name}" for name, value in target.given.config.items() if value == HIDDEN]
    for previous, argument in zip(("", *target.args), target.args, strict=False):
        masked += [f"{previous} {argument}" if argument == HIDDEN else argument] if is_masked(argument) else []
    if masked:
        raise InputError(f"`{masked[0]}` held a secret, which was not stored. Give it again with the real value.")


def environment(target: Target) -> dict[str, str]:
    """Later ones win: this host's shell, the set-up script, the named stack, what was given."""
    own = shell_toggles()
    env = {name: value for name, value in os.environ.items() if name not in own}
    env.update(target.inherited)
    if target.stack.setup:
        env = _sourced(target.stack.setup, env)
    env.update(target.stack.env)
    _require_secrets(target, env)
    merged = {**env, **{name: value for name, value in target.given.env.items() if value != HIDDEN}}
    merged |= successors(merged)
    env = {name: value for name, value in merged.items() if value is not None and name not in _SELECTORS}
    for folder in target.stack.library_path:
        if not Path(folder).is_dir():
            raise InputError(f"The library path {folder} of the stack {target.stack.name} is not a folder.")
    if target.stack.library_path:
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [*target.stack.library_path, env.get("LD_LIBRARY_PATH")]))
    return env | simulation_variables(target.arch, env) if target.is_simulated else env


def variant_of(target: Target, env: Mapping[str, str]) -> Variant:
    of_suite = target.traits.variables
    inherited = toggles_in(env) | {name: env[name] for name in of_suite if name in env}
    # What optrack has set on the user's behalf does not choose a baseline.
    implied = successors({**target.inherited, **target.stack.env, **target.given.env})
    inherited = {name: value for name, value in inherited.items() if implied.get(name) != value}
    given = {name: value for name, value in target.given.env.items() if not is_place(name) and name not in _SELECTORS}
    return Variant(
        mask_values({**inherited, **given}),
        {name: HIDDEN if is_secret(name, value) else value for name, value in target.given.config.items()},
    )


def python_of(target: Target, env: Mapping[str, str]) -> str:
    name = target.python or target.stack.python
    if name is None:
        return sys.executable
    # A virtual environment's folder will do. Links stay as they are: a link is what makes it that environment.
    found = shutil.which(os.path.join(name, "bin", "python") if os.path.isdir(name) else name, path=env.get("PATH"))
    if found is None:
        raise InputError(f"The Python under test, {name}, is not an executable file.")
    return os.path.abspath(found)
