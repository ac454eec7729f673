"""Turns options, with optrack.toml behind them, into requests."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from optrack.config.settings import NamedStack, Settings
from optrack.engines import BUILTIN, CHECKOUT, ENGINES, Engine
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import OPENCL, XPU_SIM
from optrack.model.options import Options, parse_duration
from optrack.model.pasted import parse_pasted, parse_pasted_words
from optrack.model.run_spec import DEFAULT_TIMEOUT, AimFlags, PaceFlags, values_of
from optrack.model.selection import Selection, Selector, parse_dtypes, parse_samples
from optrack.model.stack import check_field
from optrack.model.variant import Variant
from optrack.runner.detect.devices import check_device
from optrack.runner.op_samples import SMOKE, SMOKE_NAME
from optrack.runner.request import Request
from optrack.runner.schedule import parse_shard
from optrack.runner.target import SAMPLE_INDEX, Target
from optrack.store import runs
from optrack.store.database import open_for_reading
from optrack.workflows.architectures import by_architecture

MOST_VARIANTS = 256
_OPINFO_ONLY = {"ops": "--op", "dtypes": "--dtype", "samples": "--sample", "set_name": "--set"}


def _matrix(base: Variant, axes: Mapping[str, Sequence[str]]) -> list[Variant]:
    values = {name: list(dict.fromkeys(listed)) for name, listed in axes.items()}
    if (size := math.prod(map(len, values.values()))) > MOST_VARIANTS:
        raise InputError(f"The matrix has {size:,} variants; the limit is {MOST_VARIANTS}.")
    variants = [base]
    for name, choices in values.items():
        variants = [variant.with_toggle(name, value) for variant in variants for value in choices]
    return variants


def _selection(options: Options, settings: Settings, opinfo: bool) -> tuple[Selection, bool]:
    """And whether it was typed, so that a case that is not there is a mistake."""
    if not opinfo:
        if flags := [flag for name, flag in _OPINFO_ONLY.items() if getattr(options, name)]:
            stored = "kernels" if options.recompile else "launches" if options.replay else None
            others = f"Name the {stored}." if stored else "Name a suite's tests, or filter them after --."
            raise InputError(f"{flags[0]} chooses OpInfo cases. {others}")
        return Selection(patterns=tuple(options.cases)), True
    typed = [*parse_pasted_words(options.cases), *map(parse_pasted, options.ops)]
    dtypes = parse_dtypes(",".join(options.dtypes)) if options.dtypes else ()
    # A pasted repro line leaves its index in the environment.
    pasted_index = os.environ.get(SAMPLE_INDEX) if typed else None
    wanted = options.samples or ([pasted_index] if pasted_index else [])
    samples = parse_samples(",".join(wanted)) if wanted else ()
    typed += [Selector("*")] if options.everything else []
    name = options.set_name or (None if typed else settings.default_set or SMOKE_NAME)
    sets = {SMOKE_NAME: SMOKE, **settings.sets}
    if name:
        settings.require("set", name, sets)
    saved = [narrowed for s in sets.get(name or "", ()) if (narrowed := _narrowed(s, dtypes, samples))]
    if name and not saved and not typed:
        raise InputError(f"The set {name} has no case of that dtype and sample. --all chooses from every op.")
    filled = [replace(s, dtypes=s.dtypes or dtypes, samples=s.samples or samples) for s in typed]
    return Selection((*filled, *saved), name=None if typed or dtypes or samples else name), not name


def _narrowed(selector: Selector, dtypes: tuple[str, ...], samples: tuple[tuple[int, int], ...]) -> Selector | None:
    """In a set, --dtype and --sample filter."""
    if dtypes and selector.dtypes:
        dtypes = tuple(dtype for dtype in selector.dtypes if dtype in dtypes)
        if not dtypes:
            return None
    if samples and selector.samples:
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a, b in itertools.product(samples, selector.samples))
        samples = tuple((low, high) for low, high in overlaps if low <= high)
        if not samples:
            return None
    return replace(selector, dtypes=dtypes or selector.dtypes, samples=samples or selector.samples)


def _run_or_folder(engine: str, name: str, options: Options, settings: Settings) -> str:
    """An absolute path, or a run's uid, which still names that run when `latest` has moved on."""
    path = os.path.abspath(os.path.expanduser(name))
    if os.sep in name or name in (".", ".."):
        if not options.scheduler and not os.path.exists(path):
            raise InputError(f"{path} does not exist.")
        return path
    with open_for_reading(Path(str(settings.db))) as db:
        try:
            run = runs.by_uid(db, name) or runs.resolve(db, name)
        except (InputError, NoVerdict) as error:
            if name and os.path.exists(path):
                return path
            if isinstance(error, NoVerdict):
                raise
            raise InputError(f"--{engine} takes a run or a folder, and there is no folder {name!r}. {error}") from error
    if os.path.exists(path):
        raise InputError(
            f"{name} is both {run.title} and a path. Write ./{name} for the path, or {run.uid} for the run."
        )
    if options.scheduler:
        raise InputError(f"A run's kernels are in this machine's database, so --scheduler can {engine} only a folder.")
    return run.uid


def _engine(options: Options, settings: Settings) -> tuple[Engine, str | None]:
    named = {name: engine for name, engine in ENGINES.items() if not engine.traits.imported and engine is not BUILTIN}
    if unknown := [name for name in options.engine if name not in named]:
        raise InputError(f"--engine takes one of {', '.join(named)}, not {unknown[0]!r}.")
    paths = [(name, getattr(options, engine.traits.option)) for name, engine in named.items() if engine.traits.option]
    given = [(named[name], str(path)) for name, path in (*paths, *options.engine.items()) if path is not None]
    if len(given) > 1:
        raise InputError("Choose one of --pytorch-dir, --pytest, --lit, --script, --recompile and --replay.")
    engine, path = given[0] if given else (BUILTIN if settings.pytorch_dir is None else CHECKOUT, settings.pytorch_dir)
    if options.args and not engine.traits.takes_args:
        raise InputError("Arguments after -- are for --pytest, --lit or --script.")
    simulated = (options.device or settings.device) == XPU_SIM
    if simulated and not (engine.traits.launches_kernels or engine.traits.from_stored):
        raise InputError(
            f"--device {XPU_SIM} cannot go with --{engine.name}, whose cases do not run Triton in a worker."
        )
    if options.arch is not None and engine.traits.subject == "launch" and not simulated:
        raise InputError("--arch cannot go with --replay, which builds for the device that it runs on.")
    if options.tool_options is not None and engine.traits.subject != "kernel":
        raise InputError("--options goes with --recompile.")
    if engine.traits.from_stored:
        return engine, _run_or_folder(engine.name, str(path), options, settings)
    if (options.tool is not None or options.arch is not None) and not simulated:
        raise InputError(
            f"--tool and --arch go with --recompile or --device {XPU_SIM}. --tool also goes with --replay."
        )
    if path is None:
        return engine, None
    path = os.path.abspath(os.path.expanduser(path))
    # On a cluster the path is the workers'.
    if not options.scheduler:
        engine.check_path(path)
    return engine, path


def _program(given: str | os.PathLike[str] | None) -> str | None:
    flag = None if given is None else os.fspath(given)
    return os.path.abspath(os.path.expanduser(flag)) if flag and (os.sep in flag or os.path.isdir(flag)) else flag


def on_stack(target: Target, stack: NamedStack, options: Options, settings: Settings) -> Target:
    return replace(target, stack=stack, python=_program(options.python) or (None if stack.python else settings.python))


def _refuse_replay_flags(target: Target, options: Options, quick: bool) -> None:
    if options.from_stage and not target.traits.from_stored and not quick:
        raise InputError("--from goes with --replay, with --recompile, or with `check --quick`.")
    if options.from_stage in ("source", "llir") and target.traits.subject != "kernel":
        raise InputError(f"--from {options.from_stage} goes with --recompile. A replay can start --from ttir.")
    if options.time and quick:
        raise InputError("--time cannot go with --quick, which runs no graph that it can vouch for.")
    if options.time and target.traits.subject != "launch" and not target.traits.yields_cases:
        raise InputError(
            "--time goes with --replay or --script. Save the launches with --record, and then replay that run."
        )
    if options.time and target.is_simulated:
        raise InputError(f"--time cannot go with --device {XPU_SIM}, whose times say nothing of a GPU.")
    if target.device.startswith(OPENCL) and target.traits.subject != "launch":
        raise InputError(f"--device {OPENCL} goes with --replay.")
    if options.results is not None and not (options.results.strip() and target.traits.yields_cases):
        raise InputError("--results goes with --script, and takes a glob of the files that the script writes.")
    if options.results and (options.record or options.keep_values or options.time or quick):
        raise InputError("--results cannot go with --record, --time or --quick, which would spoil the program's times.")
    if options.keep_values and options.record is False:
        raise InputError("--keep-values says what to record, so it cannot go with --no-record.")
    if (options.record or options.keep_values) and not target.traits.launches_kernels:
        flag = "--keep-values" if options.keep_values else "--record"
        raise InputError(f"{flag} cannot go with --{target.engine}, whose cases do not run Triton in a worker.")


def requests_from(options: Options, settings: Settings, quick: bool = False) -> list[Request]:
    """One for each stack and variant, and in a recompile for each architecture."""
    engine, path = _engine(options, settings)
    given = Variant(
        {name: None if value is None else str(value) for name, value in options.env.items()}, dict(options.config)
    )
    for name in (variant_names := options.variants or settings.default_variants):
        settings.require("variant", name, settings.variants)
    named = [settings.variants[name] for name in variant_names] or [Variant()]
    variants = [cell for base in named for cell in _matrix(base.overlaid(given), options.matrix)]
    stacks = [settings.named_stack(name) for name in options.on or settings.default_stacks] or [NamedStack()]
    target = replace(
        Target(**values_of(AimFlags, options)),
        engine=engine.name,
        path=path,
        args=tuple(options.args),
        device=check_device(options.device or settings.device or "auto"),
        tool=_program(options.tool),
        stage=options.from_stage,
        timed=options.time,
        database=settings.db,
        overrides={check_field(name): value for name, value in options.stack.items()},
    )
    _refuse_replay_flags(target, options, quick)
    given_archs = [] if options.arch is None else options.arch.split(",")
    for flag, value in (("--tool", options.tool), *(("--arch", arch.strip()) for arch in given_archs)):
        if value is not None and (not str(value).strip() or str(value).startswith("-")):
            raise InputError(f"{flag} cannot be {str(value)!r}.")
    if options.budget and (options.repeat or 1) > 1:
        raise InputError("--budget spends its time on distinct cases, so it cannot go with --repeat.")
    request = replace(
        Request(target, *_selection(options, settings, target.traits.opinfo), **values_of(PaceFlags, options)),
        label=options.label,
        jobs=options.jobs or settings.jobs,
        timeout=options.timeout or settings.timeout or DEFAULT_TIMEOUT,
        repeat=options.repeat or 1,
        shard=parse_shard(options.shard) if options.shard is not None else None,
        budget=parse_duration(str(options.budget)) if options.budget is not None else None,
        reuse=options.reuse,
        record=False if options.results else options.keep_values or options.record,
        purpose="follow-up" if options.follow_up else "run",
        side_by_side=len(stacks) > 1,
    )
    targets = (on_stack(target, stack, options, settings) for stack in stacks)
    by_stack = ([request.aimed_at(aimed.under(variant)) for variant in variants] for aimed in targets)
    return [each for requests in by_stack for each in by_architecture(requests)]
