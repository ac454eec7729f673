"""Builds stored kernels again with the vendor's compiler, and needs no GPU, torch or Triton."""

from __future__ import annotations

from typing import TYPE_CHECKING

from optrack.engines.base import Engine, bundle_command
from optrack.model.runs import Run
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.host import Host
    from optrack.runner.target import Target


class Recompile(Engine):
    traits = Traits(option="recompile", subject="kernel")

    def open_host(self, target: Target, jobs: int | None, cases: int = 0) -> Host:
        from optrack.runner.recompile.host import CompilerHost

        return CompilerHost(target, jobs)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        return bundle_command(run, case, "the module, and the compiler's own command")
