"""Which kind of host an engine's cases need."""

from optrack.runner.host import Host, LocalHost
from optrack.runner.recompile.host import CompilerHost
from optrack.runner.target import Target


def local_host(target: Target, jobs: int | None = None) -> Host:
    return (CompilerHost if target.engine == "recompile" else LocalHost)(target, jobs)
