"""Shell commands that run one case of a run again."""

import ast
import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, cast

from optrack.model.cases import EXIT_CASE
from optrack.model.launches import LAUNCH_PREFIX, OPENCL, XPU_SIM
from optrack.model.options import FromStage, Options, as_words
from optrack.model.results import Result
from optrack.model.run_spec import DEFAULT_TIMEOUT, AimFlags, flags_of, values_of
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.traits import engine_named
from optrack.model.variant import Variant, successors

_FLAGS = {each.name: flag.names[-1].partition("/")[0] for each, flag in flags_of(Options)}
#: What a reader looks for first. The other options follow.
_ORDER = (
    *("pytorch_dir", "pytest", "lit", "script", "recompile", "replay", "engine"),
    *("tool", "arch", "device", "from_stage", "on", "python", "stack", "env", "config", "time", "timeout"),
)

_UNPRINTABLE = re.compile(r"([\x01-\x08\x0b-\x1f\x7f-\x9f]+)")


def _quoted(word: str) -> str:
    """No terminal shows a control character, so the shell has to make it."""
    parts = _UNPRINTABLE.split(word)
    made = ("".join(f"\\{byte:03o}" for byte in part.encode()) for part in parts[1::2])
    return "".join(
        f"\"$(printf '{next(made)}')\"" if n % 2 else shlex.quote(part)
        for n, part in enumerate(parts)
        if part or not word
    )


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quoted, words))


def environment_of(run: Run, variant: Variant | None = None) -> dict[str, str | None]:
    """The variables to give again. The value `<secret>` stands for the one in the user's own shell."""
    return {**run.options.places, **(variant or run.variant).env}


def maker_of(run: Run, cases: Sequence[str]) -> Run:
    """A launch among a check's results was replayed: from a quick check's baseline, or from a full check itself."""
    if not (run.traits.launches_kernels and cases and all(case.startswith(LAUNCH_PREFIX) for case in cases)):
        return run
    stack = {**run.stack, "device": OPENCL} if run.stack["device"] == "cpu" else run.stack
    replay = replace(run, engine="replay", stack=stack, variant=Variant(run.variant.env))
    return replay.with_options(path=run.options.baseline if run.options.quick else run.uid, args=())


def rerun_options(run: Run, cases: Sequence[str], variant: Variant | None = None) -> Options:
    """These cases as the run had them, or under another variant. The new run will not take the old one's place."""
    run = maker_of(run, cases)
    stored, tests = run.options, [case for case in cases if case != EXIT_CASE]
    device = None if run.traits.subject == "kernel" else run.stack["device"]
    options = Options(
        **values_of(AimFlags, replace(stored, device=device, arch=stored.architecture)),
        # A worker's exit belongs to no test, so all of them run again.
        cases=tests or list(map(str, run.selection.selectors)),
        args=stored.args,
        # A quick check has a stage too, but its cases run in full.
        from_stage=cast(FromStage | None, stored.stage) if run.traits.from_stored else None,
        time=stored.timed,
        timeout=None if stored.timeout == DEFAULT_TIMEOUT else stored.timeout,
        on=[stored.stack_name] if stored.stack_name else (),
        stack=stored.overrides,
        env=environment_of(run, variant),
        config=(variant or run.variant).config,
        follow_up=True,
    )
    return replace(options, **engine_named(run.engine).path_option(run, tests))


def _spelled(name: str, value: Any) -> list[str]:
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if isinstance(value, Mapping):
        texts = {key: ",".join(each) if isinstance(each, tuple) else each for key, each in value.items()}
        pairs = (("--unset", key) if text is None else (flag, f"{key}={text}") for key, text in texts.items())
        return [word for pair in pairs for word in pair]
    if isinstance(value, float):
        return [flag, str(value).removesuffix(".0")]
    return [word for each in as_words(value) for word in (flag, each)]


def arguments_in(options: Options) -> list[str]:
    """The command line's spelling of every option that is not at its default."""
    usual, names = Options(), dict.fromkeys([*_ORDER, *(each.name for each in fields(Options))])
    given = [name for name in names if name not in ("cases", "args") and getattr(options, name) != getattr(usual, name)]
    words = [*options.cases, *(word for name in given for word in _spelled(name, getattr(options, name)))]
    return [*words, "--", *options.args] if options.args else words


def optrack_command(run: Run, case: str, variant: Variant | None = None) -> str:
    return command_line(["optrack", "run", *arguments_in(rerun_options(run, [case], variant))])


def with_environment(env: dict[str, str | None], words: list[str]) -> str:
    env = {**successors(env), **env}
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    assignments = [
        f'{name}="${{{name}:?}}"' if value == HIDDEN else f"{name}={_quoted(value)}"
        for name, value in env.items()
        if value is not None
    ]
    return " ".join([*(["env", shlex.join(unset)] if unset else []), *assignments, command_line(words)])


def _config_value(text: str) -> object:
    """As worker/inductor.py reads it."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def config_lines(run: Run) -> list[str]:
    """For `python -c`, since Inductor's config can be set only from Python."""
    values = ((json.dumps(name), _config_value(text)) for name, text in run.variant.config.items())
    lines = [f"setattr(config, {name}, {value!r})" for name, value in values]
    return ["import os, runpy, sys, torch._inductor.config as config", *lines] if lines else []


def native_command(run: Run, case: str, failed_sample: int | None = None) -> str:
    """The same without optrack, as the engine that made the result has it."""
    command = engine_named(maker_of(run, [case]).engine).native_command(run, case, failed_sample)
    needs_a_gpu = run.stack["device"] == XPU_SIM and not command.startswith("optrack ")
    return command + "  # on an Intel GPU" * needs_a_gpu


def repro_commands(run: Run, result: Result) -> tuple[str, str]:
    """In optrack's form and without it. A whole test is narrowed to the sample that it stopped at."""
    return optrack_command(run, result.where), native_command(run, result.case, result.sample)
