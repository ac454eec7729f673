"""Results that were read from a report or a log."""

import os
from collections.abc import Sequence
from typing import Any

from optrack.engines.base import Engine
from optrack.model.cases import EXIT_CASE, parse_case
from optrack.model.repro import environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.traits import Traits, engine_named


def _maker_of(case: str) -> Engine:
    """A report does not name its tool, but the form of a case does."""
    if case == EXIT_CASE or parse_case(case):
        return engine_named("builtin")
    return engine_named("pytest" if "::" in case or case.endswith(".py") else "lit")


def _program_of(run: Run, case: str) -> list[str] | None:
    """The command that writes a model's or a benchmark's row. What its file does not say is in capitals."""
    from optrack.importers.model_results import Setup

    group, colons, name = case.partition("::")
    if setup := Setup.of_case(case):
        return [f"benchmarks/dynamo/{setup.suite or 'SUITE'}.py", *setup.arguments(name, run.stack["device"])]
    return ["BENCHMARK.py"] if colons and "/" in group and not group.endswith(".py") else None


class ImportedResults(Engine):
    traits = Traits(imported=True)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        if program := _program_of(run, case):
            return with_environment(environment_of(run), ["python", *program])
        return _maker_of(case).native_command(run, case, failed_sample)

    def path_option(self, run: Run, cases: Sequence[str]) -> dict[str, Any]:
        if (test := next((case for case in cases if not parse_case(case)), None)) is None:
            return {}
        if program := _program_of(run, test):
            group = test.partition("::")[0]
            # The harness takes a relative path from a folder of its own.
            file = os.path.abspath(f"{group.replace('/', '_')}.csv")
            if program[1:]:
                return {"script": program[0], "results": file, "args": [*program[1:], "--output", file]}
            return {"script": program[0], "results": "REPORT.csv"}
        # A report does not say where a lit suite is, so it is taken to be here.
        return {"lit": "."} if _maker_of(test).name == "lit" else {"pytest": test.partition("::")[0]}
