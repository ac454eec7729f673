"""Results that were read from a report or a log."""

from collections.abc import Sequence
from typing import Any

from optrack.engines.base import Engine
from optrack.model.cases import EXIT_CASE, parse_case
from optrack.model.runs import Run
from optrack.model.traits import Traits, engine_named


def _maker_of(case: str) -> Engine:
    """A report does not name its tool, but the form of a case does."""
    if case == EXIT_CASE or parse_case(case):
        return engine_named("builtin")
    return engine_named("pytest" if "::" in case or case.endswith(".py") else "lit")


class ImportedResults(Engine):
    traits = Traits(imported=True)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        return _maker_of(case).native_command(run, case, failed_sample)

    def path_option(self, run: Run, cases: Sequence[str]) -> dict[str, Any]:
        if (test := next((case for case in cases if not parse_case(case)), None)) is None:
            return {}
        # A report does not say where a lit suite is, so it is taken to be here.
        return {"lit": "."} if _maker_of(test).name == "lit" else {"pytest": test.partition("::")[0]}
