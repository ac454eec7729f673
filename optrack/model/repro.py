"""Shell commands that run one case of a run again."""

import posixpath
import re
import shlex

from optrack.model.cases import parse_case, pytorch_test_name
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.secrets import HIDDEN
from optrack.model.variant import Variant

PYTORCH_TEST_FILE = "test/inductor/test_torchinductor_opinfo.py"


def environment_of(run: Run, variant: Variant | None = None) -> dict[str, str | None]:
    """The variables to give again. A secret has to come from the user's own shell."""
    given = {**run.options.get("places", {}), **(variant or run.variant).env}
    return {name: value for name, value in given.items() if value != HIDDEN}


def rerun_arguments(run: Run, cases: list[str], variant: Variant | None = None) -> list[str]:
    """The arguments of `optrack run` for these cases, as the run had them or under another variant."""
    options = run.options
    if run.engine in ("pytest", "lit"):
        arguments = [*cases, f"--{run.engine}", options["path"]]
    elif all(map(parse_case, cases)):
        arguments = [*cases, *(["--pytorch-dir", options["path"]] if run.engine == "pytorch" else [])]
    else:
        arguments = [*cases, "--pytest", cases[0].partition("::")[0]]
    if run.stack["device"]:
        arguments += ["--device", run.stack["device"]]
    if options.get("stack_name"):
        arguments += ["--on", options["stack_name"]]
    if options.get("python"):
        arguments += ["--python", options["python"]]
    for name, value in environment_of(run, variant).items():
        arguments += ["--unset", name] if value is None else ["--env", f"{name}={value}"]
    for name, value in (variant or run.variant).config.items():
        arguments += ["--config", f"{name}={value}"]
    return [*arguments, "--", *options["args"]] if options.get("args") else arguments


def optrack_command(run: Run, case: str, variant: Variant | None = None) -> str:
    return shlex.join(["optrack", "run", *rerun_arguments(run, [case], variant)])


def with_environment(env: dict[str, str | None], words: list[str]) -> str:
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    assignments = [f"{name}={shlex.quote(value)}" for name, value in env.items() if value is not None]
    return " ".join([*(["env", shlex.join(unset)] if unset else []), *assignments, shlex.join(words)])


def native_command(run: Run, case: str, failed_sample: int | None = None) -> str:
    """The same without optrack: in PyTorch's form for an OpInfo case, else pytest's or lit's."""
    env = environment_of(run)
    parsed = parse_case(case)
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
