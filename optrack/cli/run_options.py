"""The options that `run`, `check`, `bisect`, `list` and `doctor` share."""

from collections.abc import Callable
from dataclasses import Field
from typing import Any, TypeVar

import click

from optrack import InputError, Options
from optrack.model.options import RANGES
from optrack.model.run_spec import Flag, Group, flags_of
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


def _option(field: Field[Any], flag: Flag) -> Callable[[Any], Any]:
    value = flag.spelling.split()[len(flag.names) :]
    details: dict[str, Any] = {"metavar": value[0]} if value else {"is_flag": not flag.choices}
    if field.default == () or field.default_factory is dict:
        details["multiple"] = True
    else:
        details["default"] = field.default
    if flag.choices or field.name in RANGES:
        details["type"] = click.Choice(flag.choices) if flag.choices else number_type(field.name)
    return click.option(*flag.names, field.name, help=flag.help, **details)


def _group(group: Group) -> Callable[[Function], Function]:
    return _together(*(_option(field, flag) for field, flag in flags_of(Options) if flag.group == group))


selection_options = _together(click.argument("cases", nargs=-1), _group("selection"))
target_options = _together(
    _group("target"), click.option("--unset", metavar="K", multiple=True, help="Unset a variable.")
)
pace_options = _group("pace")
run_options = _together(selection_options, target_options, pace_options, _group("run"))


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
