"""A Python program: one case for how it ends, and one for each graph that it compiles."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from optrack.engines.base import Engine, Probe, bundle_command
from optrack.model.cases import Case, is_glob
from optrack.model.repro import config_lines, environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.selection import Selection
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.discovery import Discovery
    from optrack.runner.host import Cache, Host
    from optrack.runner.target import Target


_AS_MAIN = (
    "del sys.argv[0]",
    "sys.path[0] = os.path.dirname(sys.argv[0])",
    'runpy.run_path(sys.argv[0], run_name="__main__")',
)


class Script(Engine):
    traits = Traits(
        option="script",
        launches_kernels=True,
        always_records=True,
        yields_cases=True,
        takes_args=True,
        args_make_suite=True,
    )

    def open_host(self, target: Target, jobs: int | None, cases: int = 0) -> Host:
        if target.results is None:
            return super().open_host(target, jobs, cases)
        from optrack.engines.result_files import ResultsHost

        return ResultsHost(target, cases)

    def find_cases(self, host: Host, cache: Cache, selection: Selection) -> Discovery:
        """Which graphs there are is known only once the program has run, so a graph's name is taken on trust."""
        graphs = [name for name in selection.patterns if Case(name).is_graph and not is_glob(name)]
        others = tuple(name for name in selection.patterns if name not in graphs)
        found = super().find_cases(host, cache, replace(selection, patterns=others))
        if others or not graphs:
            return found
        file = Case(found.cases[0]).suite
        missing = [f"The script is {file}, so it has no graph {name!r}." for name in graphs if Case(name).suite != file]
        cases = [name for name in dict.fromkeys(graphs) if Case(name).suite == file]
        return replace(found, selection=Selection(patterns=tuple(graphs)), cases=cases, missing=missing)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        if Case(case).is_graph:
            # The script by itself may well exit with 0.
            return bundle_command(run, case, "repro.py, which runs the script and holds the graph against eager")
        start = ["-c", "; ".join([*lines, *_AS_MAIN])] if (lines := config_lines(run)) else []
        return with_environment(environment_of(run), ["python", *start, run.options.path or "", *run.options.args])

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        from optrack.runner.detect.suite import Suite

        program = Path(str(target.path))
        return Suite(program.parent, (program,))
