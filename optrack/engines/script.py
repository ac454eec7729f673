"""A Python program, as one case."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from optrack.engines.base import Engine, Probe
from optrack.model.repro import config_lines, environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.target import Target


_AS_MAIN = (
    "del sys.argv[0]",
    "sys.path[0] = os.path.dirname(sys.argv[0])",
    'runpy.run_path(sys.argv[0], run_name="__main__")',
)


class Script(Engine):
    traits = Traits(option="script", launches_kernels=True, always_records=True, takes_args=True, args_make_suite=True)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        start = ["-c", "; ".join([*lines, *_AS_MAIN])] if (lines := config_lines(run)) else []
        return with_environment(environment_of(run), ["python", *start, run.options.path or "", *run.options.args])

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        from optrack.runner.detect.suite import Suite

        program = Path(str(target.path))
        return Suite(program.parent, (program,))
