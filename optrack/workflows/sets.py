"""Turns the sets of optrack.toml into requests. A set stands for the options of one command."""

from dataclasses import fields, replace

from optrack.config.settings import Settings
from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM
from optrack.model.options import Options
from optrack.runner.op_samples import SMOKE_NAME
from optrack.runner.request import Request
from optrack.workflows.requests import requests_from

_CHOOSE_ENGINE = ("pytest", "lit", "script", "recompile", "replay", "engine")
_CHOOSE_CASES = ("cases", "ops", "everything")
_UNSET = Options()


def _given(options: Options) -> dict[str, object]:
    values = ((each.name, getattr(options, each.name)) for each in fields(options))
    return {name: value for name, value in values if value != getattr(_UNSET, name)}


def _names(options: Options, settings: Settings) -> list[str]:
    if options.set_name:
        return [options.set_name] if options.set_name in settings.sets else options.set_name.split(",")
    return [] if _given(options).keys() & {*_CHOOSE_ENGINE, *_CHOOSE_CASES} else list(settings.default_sets)


def _of_set(name: str, options: Options, settings: Settings, quick: bool) -> list[Request]:
    """What is given on the command line overrides the set's own."""
    settings.require("set", name, {SMOKE_NAME: (), **settings.sets})
    own, given = settings.set_options.get(name, _UNSET), _given(replace(options, set_name=None))
    is_opinfo = not _given(own).keys() & set(_CHOOSE_ENGINE)
    if not is_opinfo and given.keys() & set(_CHOOSE_ENGINE):
        raise InputError(
            f"The set {name} says what it runs, so leave out --set or the option that names another suite."
        )
    merged = {"env": {**own.env, **options.env}, "config": {**own.config, **options.config}}
    chosen = replace(own, **given | merged, set_name=name if is_opinfo else None)  # type: ignore[arg-type]
    try:
        requests = requests_from(chosen, settings, quick and not chosen.results)
    except InputError as error:
        raise (error if own == _UNSET else InputError(f"In the set {name}: {error}")) from None
    # An entry of a set that matches nothing leaves the check unproven, and is no mistake of today's.
    strict = is_opinfo or bool(options.cases)
    return [replace(r, strict=r.strict and strict, stored=replace(r.stored, set_name=name)) for r in requests]


def requests_of_sets(options: Options, settings: Settings, quick: bool = False) -> list[Request]:
    if not (names := list(dict.fromkeys(_names(options, settings)))):
        return requests_from(options, settings, quick)
    if names[1:] and _given(options).keys() & {*_CHOOSE_CASES, "args"}:
        raise InputError("Cases and arguments after -- go with one set at a time.")
    # --dtype and --sample narrow the OpInfo sets, and the others have nothing that they could choose.
    narrowed = [name for name in names if settings.sets.get(name, True)] if options.dtypes or options.samples else []
    own = {name: settings.set_options.get(name, _UNSET) for name in narrowed or names}
    # So --tool and --arch are for the sets that call a vendor's compiler themselves.
    building = [
        n for n, each in own.items() if each.recompile or (options.device or each.device or settings.device) == XPU_SIM
    ]
    given = {name: options if name in (building or own) else replace(options, tool=None, arch=None) for name in own}
    return [request for name in own for request in _of_set(name, given[name], settings, quick)]
