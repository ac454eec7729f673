"""Shell commands that run one case of a run again."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from optrack.model.cases import EXIT_CASE, parse_case, pytorch_test_name
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.variant import Variant

PYTORCH_TEST_FILE = "test/inductor/test_torchinductor_opinfo.py"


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
    return {**run.options.get("places", {}), **(variant or run.variant).env}


def rerun_arguments(run: Run, cases: list[str], variant: Variant | None = None) -> list[str]:
    """The arguments of `optrack run` for these cases, as the run had them or under another variant."""
    options = run.options
    if EXIT_CASE in cases and len(cases) > 1:
        cases = [case for case in cases if case != EXIT_CASE]
    elif EXIT_CASE in cases:
        # It belongs to no test, so all of them run again.
        cases = list(map(str, run.selection.selectors))
    if run.engine in ("pytest", "lit"):
        arguments = [*cases, f"--{run.engine}", options["path"]]
    elif run.engine != "import" or all(map(parse_case, cases)):
        arguments = [*cases, *(["--pytorch-dir", options["path"]] if run.engine == "pytorch" else [])]
    else:
        arguments = [*cases, "--pytest", cases[0].partition("::")[0]]
    if run.stack["device"]:
        arguments += ["--device", run.stack["device"]]
    if options.get("stack_name"):
        arguments += ["--on", options["stack_name"]]
    if options.get("python"):
        arguments += ["--python", options["python"]]
    for name, value in options.get("overrides", {}).items():
        arguments += ["--stack", f"{name}={value}"]
    for name, value in environment_of(run, variant).items():
        arguments += ["--unset", name] if value is None else ["--env", f"{name}={value}"]
    for name, value in (variant or run.variant).config.items():
        arguments += ["--config", f"{name}={value}"]
    return [*arguments, "--", *options["args"]] if options.get("args") else arguments


def follow_up(run: Run, cases: list[str], variant: Variant | None = None) -> list[str]:
    """The same as a whole command, whose run will not take the place of the one that it asks about."""
    arguments = rerun_arguments(run, cases, variant)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return ["run", *arguments[:end], "--follow-up", *arguments[end:]]


def optrack_command(run: Run, case: str, variant: Variant | None = None) -> str:
    return command_line(["optrack", *follow_up(run, [case], variant)])


def with_environment(env: dict[str, str | None], words: list[str]) -> str:
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    assignments = [
        f'{name}="${{{name}:?}}"' if value == HIDDEN else f"{name}={_quoted(value)}"
        for name, value in env.items()
        if value is not None
    ]
    return " ".join([*(["env", shlex.join(unset)] if unset else []), *assignments, command_line(words)])


def native_command(run: Run, case: str, failed_sample: int | None = None) -> str:
    """The same without optrack: in PyTorch's form for an OpInfo case, else pytest's or lit's."""
    env = environment_of(run)
    parsed = parse_case(case)
    if case == EXIT_CASE:
        tool = {"pytest": ["python", "-m", "pytest"], "lit": ["lit", "-v"]}.get(run.engine)
        words = [*tool, run.options["path"], *run.options.get("args", ())] if tool else ["python", PYTORCH_TEST_FILE]
        return with_environment(env, words)
    if parsed is None:
        if "::" in case or case.endswith(".py"):
            test = posixpath.join(run.options.get("root", ""), case)
            return with_environment(env, ["python", "-m", "pytest", test, *run.options.get("args", ())])
        only = f" {re.escape(case.partition('/')[2])}$"
        return with_environment(env, ["lit", "-v", "--filter", only, run.options.get("path", ".")])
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
