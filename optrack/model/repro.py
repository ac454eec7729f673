"""Shell commands that run one case of a run again."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from os import fspath
from typing import Any, cast

from optrack.model.cases import EXIT_CASE, parse_case, pytorch_test_name
from optrack.model.launches import ReplayStage
from optrack.model.options import Options
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.variant import Variant, successors

PYTORCH_TEST_FILE = "test/inductor/test_torchinductor_opinfo.py"
#: For the engines that have no command but optrack's.
_BUNDLED = {
    "recompile": "the module, and the compiler's own command",
    "replay": "the launch, and a script that replays it",
}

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


def _is_python_test(case: str) -> bool:
    return "::" in case or case.endswith(".py")


def rerun_options(run: Run, cases: Sequence[str], variant: Variant | None = None) -> Options:
    """These cases as the run had them, or under another variant. The new run will not take the old one's place."""
    stored, tests = run.options, [case for case in cases if case != EXIT_CASE]
    paths: dict[str, Any] = {}
    if run.engine != "import":
        paths = {"pytorch_dir" if run.engine == "pytorch" else run.engine: stored.path} if stored.path else {}
    elif others := [test for test in tests if not parse_case(test)]:
        # An import does not say where a lit suite is, so as in `native_command` it is taken to be here.
        paths = {"pytest": others[0].partition("::")[0]} if _is_python_test(others[0]) else {"lit": "."}
    return Options(
        # A worker's exit belongs to no test, so all of them run again.
        cases=tests or list(map(str, run.selection.selectors)),
        args=stored.args,
        device=None if run.engine == "recompile" else run.stack["device"],
        tool=stored.tool,
        arch=stored.arch or stored.only_arch,
        from_stage=cast(ReplayStage | None, stored.stage),
        on=[stored.stack_name] if stored.stack_name else (),
        python=stored.python,
        stack=stored.overrides,
        env=environment_of(run, variant),
        config=(variant or run.variant).config,
        follow_up=True,
        **paths,
    )


def arguments_in(options: Options) -> list[str]:
    """The command line's spelling of what `rerun_options` gives."""
    words = list(options.cases)
    for name in ("pytorch_dir", "pytest", "lit", "script", "recompile", "replay", "tool", "arch", "device"):
        words += [f"--{name.replace('_', '-')}", str(value)] if (value := getattr(options, name)) else []
    words += ["--from", options.from_stage] if options.from_stage else []
    words += [word for name in options.on for word in ("--on", name)]
    words += ["--python", fspath(options.python)] if options.python else []
    for flag, values in (("--stack", options.stack), ("--env", options.env), ("--config", options.config)):
        for name, value in values.items():
            words += ["--unset", name] if value is None else [flag, f"{name}={value}"]
    words += ["--follow-up"] * options.follow_up
    return [*words, "--", *options.args] if options.args else words


def optrack_command(run: Run, case: str, variant: Variant | None = None) -> str:
    return command_line(["optrack", "run", *arguments_in(rerun_options(run, [case], variant))])


def with_environment(env: dict[str, str | None], words: list[str]) -> str:
    env = {**env, **successors(env)}
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    assignments = [
        f'{name}="${{{name}:?}}"' if value == HIDDEN else f"{name}={_quoted(value)}"
        for name, value in env.items()
        if value is not None
    ]
    return " ".join([*(["env", shlex.join(unset)] if unset else []), *assignments, command_line(words)])


def native_command(run: Run, case: str, failed_sample: int | None = None) -> str:
    """The same without optrack: in PyTorch's form for an OpInfo case, else pytest's, lit's or the program's own."""
    if written := _BUNDLED.get(run.engine):
        return f"{command_line(['optrack', 'bundle', str(run.id), case, '-o', 'ticket'])}  # writes {written}"
    env = environment_of(run)
    if run.engine == "script":
        return with_environment(env, ["python", run.options.path or "", *run.options.args])
    parsed = parse_case(case)
    if case == EXIT_CASE:
        tool = {"pytest": ["python", "-m", "pytest"], "lit": ["lit", "-v"]}.get(run.engine)
        words = [*tool, run.options.path or ".", *run.options.args] if tool else ["python", PYTORCH_TEST_FILE]
        return with_environment(env, words)
    if parsed is None:
        if _is_python_test(case):
            test = posixpath.join(run.options.root or "", case)
            return with_environment(env, ["python", "-m", "pytest", test, *run.options.args])
        only = f" {re.escape(case.partition('/')[2])}$"
        return with_environment(env, ["lit", "-v", "--filter", only, run.options.path or "."])
    sample = failed_sample if parsed.sample is None else parsed.sample
    if sample is not None:
        env["PYTORCH_OPINFO_SAMPLE_INPUT_INDEX"] = str(sample)
    test = pytorch_test_name(parsed, run.stack["device"] or "cpu")
    command = with_environment(env, ["python", PYTORCH_TEST_FILE, test])
    config = ", ".join(f"{name}={value}" for name, value in run.variant.config.items())
    return command + (f"  # with torch._inductor.config {' '.join(config.split())}" if config else "")


def repro_commands(run: Run, result: Result) -> tuple[str, str]:
    """In optrack's form and without it. A whole test is narrowed to the sample that it stopped at."""
    return optrack_command(run, result.where), native_command(run, result.case, result.sample)
