"""The options that `run`, `check`, `bisect`, `list` and `doctor` share."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from optrack import InputError, Options
from optrack.model.launches import ReplayStage
from optrack.model.options import RANGES
from optrack.model.run_options import Keep
from optrack.model.stack import parse_overrides
from optrack.model.variant import parse_assignment

Function = TypeVar("Function", bound=Callable[..., Any])


class SuiteCommand(click.Command):
    """Keeps what follows `--` for pytest, lit or a script, apart from the cases."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["args"] = tuple(args[cut + 1 :])
        return rest


def number_type(name: str) -> click.FloatRange | click.IntRange:
    """The range of this option, for click to show and check. Only `check_number` refuses NaN."""
    unit, least, most = RANGES[name]
    return click.FloatRange(least, most) if unit else click.IntRange(int(least), int(most))


def _together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def apply(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


selection_options = _together(
    click.argument("cases", nargs=-1),
    click.option("--op", "ops", metavar="GLOB", multiple=True, help="An op or a glob of ops."),
    click.option("--dtype", "dtypes", metavar="D", multiple=True, help="Default: float16/32/64, int32/64 and bool."),
    click.option("--sample", "samples", metavar="7|0-3", multiple=True, help="Sample indices. Default: all."),
    click.option("--set", "set_name", metavar="NAME", help="A set from optrack.toml, or smoke."),
    click.option("--all", "everything", is_flag=True, help="Every op."),
    click.option("--shard", metavar="K/N", help="Only part K of N; `optrack merge` joins the parts."),
)
target_options = _together(
    click.option("--device", metavar="auto|cpu|cuda[:N]|xpu[:N]", help="Default: auto. A replay also takes opencl."),
    click.option("--python", metavar="PATH", help="The Python under test. Default: optrack's own."),
    click.option("--on", metavar="NAME", multiple=True, help="A named stack from optrack.toml."),
    click.option("--pytorch-dir", metavar="DIR", help="Run this PyTorch checkout's own OpInfo test file."),
    click.option("--pytest", metavar="PATH", help="Run a pytest suite; its arguments follow --."),
    click.option("--lit", metavar="PATH", help="Run a lit suite; its arguments follow --."),
    click.option("--script", metavar="FILE", help="Run a Python program as one case; its arguments follow --."),
    click.option("--recompile", metavar="RUN|DIR", help="Build a run's or a folder's kernels again, with no GPU."),
    click.option("--replay", metavar="RUN|DIR", help="Make a run's or a folder's recorded launches again."),
    click.option("--engine", metavar="NAME=PATH", multiple=True, help="Run any engine by its name."),
    click.option(
        "--from",
        "from_stage",
        type=click.Choice(get_args(ReplayStage)),
        help="What a replay builds kernels from. Default: spv or ptx.",
    ),
    click.option("--tool", metavar="PATH", help="The ocloc or ptxas for --recompile or --replay."),
    click.option("--arch", metavar="ARCH", help="What to build for, as pvc or pvc,dg2. Default: each kernel's own."),
    click.option("--env", metavar="K=V", multiple=True, help="Set a variable."),
    click.option("--unset", metavar="K", multiple=True, help="Unset a variable."),
    click.option("--config", metavar="K=V", multiple=True, help="Set a value of torch._inductor.config."),
    click.option("--variant", "variants", metavar="NAME", multiple=True, help="A named variant from optrack.toml."),
    click.option("--stack", metavar="FIELD=V", multiple=True, help="Override a detected stack field."),
)
pace_options = _together(
    click.option("--label", metavar="L", help="A name for the run."),
    click.option("-j", "--jobs", type=number_type("jobs"), metavar="N", help="Workers on each host."),
    click.option("--timeout", type=number_type("timeout"), metavar="SECONDS", help="For one case [300]."),
    click.option("--repeat", type=number_type("repeat"), metavar="N", help="Attempts a case, each recompiled."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
    click.option(
        "--keep", type=click.Choice(get_args(Keep)), default="auto", help="Whose kernel texts to keep [auto]."
    ),
)
run_options = _together(
    selection_options,
    target_options,
    click.option("--matrix", metavar="K=a,b", multiple=True, help="One run for each value; @unset unsets."),
    pace_options,
    click.option("--budget", metavar="10m", help="Cover the most ops and kernels in this time."),
    click.option("--reuse/--no-reuse", default=None, help="Reuse Inductor's generated code [on for GPUs]."),
    click.option("--record/--no-record", default=None, help="Save Triton launches [on for GPU checks and scripts]."),
    click.option("--time", is_flag=True, help="Time each launch of a replay, for `optrack kernels`."),
)


def options_from(flags: dict[str, Any]) -> Options:
    """Reads the flags that hold NAME=VALUE. The others are the fields of `Options` as they are."""
    env: dict[str, str | None] = dict(parse_assignment(text, "--env") for text in flags.pop("env"))
    for name in (unset := flags.pop("unset")):
        if "=" in name or name in env:
            raise InputError(f"--unset takes the name of a variable that --env does not set, not {name!r}.")
    matrix: dict[str, list[str]] = {}
    for name, values in (parse_assignment(axis, "--matrix") for axis in flags.pop("matrix", ())):
        matrix.setdefault(name, []).extend(values.split(","))
    config = dict(parse_assignment(text, "--config") for text in flags.pop("config"))
    stack = parse_overrides(flags.pop("stack"))
    engine = dict(parse_assignment(text, "--engine") for text in flags.pop("engine"))
    return Options(engine=engine, env=env | dict.fromkeys(unset), matrix=matrix, config=config, stack=stack, **flags)
