"""A lit suite."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optrack.engines.base import Engine, Probe
from optrack.model.cases import EXIT_CASE
from optrack.model.repro import environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.target import Target


_CONFIGS = ("lit.cfg", "lit.cfg.py", "lit.local.cfg", "lit.local.cfg.py")


class Lit(Engine):
    traits = Traits(
        option="lit",
        starts_programs=True,
        takes_args=True,
        variables=("LIT_OPTS", "LIT_FILTER", "LIT_FILTER_OUT", "LIT_XFAIL", "LIT_XFAIL_NOT"),
    )
    needs = ("lit",)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        path, only = run.options.path or ".", f" {re.escape(case.partition('/')[2])}$"
        words = [path, *run.options.args] if case == EXIT_CASE else ["--filter", only, path]
        return with_environment(environment_of(run), ["lit", "-v", *words])

    def check_path(self, path: str) -> None:
        """A test may exist only in the source tree, to which lit finds its own way."""

    def probe_setup(self, target: Target) -> dict[str, Any]:
        return {"lit": [target.path, target.args]}

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        from optrack.runner.detect.suite import Suite, suite_files

        if not (sources := probe.get("lit")):
            return None
        folder, root = Path(sources["folder"]), Path(sources["root"])
        files = [*suite_files(folder, lambda file: file.name in _CONFIGS or "Inputs" in file.relative_to(folder).parts)]
        files += [above / name for above in folder.parents if above.is_relative_to(root) for name in _CONFIGS]
        return Suite(folder, (*files, *map(Path, sources["tests"])))
