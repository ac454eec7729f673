"""Which kind of host an engine's cases need."""

from optrack.runner.host import Host, LocalHost
from optrack.runner.recompile.host import CompilerHost
from optrack.runner.replay.host import ReplayHost
from optrack.runner.target import Target


def local_host(target: Target, jobs: int | None = None) -> Host:
    if target.traits.subject == "kernel":
        return CompilerHost(target, jobs)
    return (ReplayHost if target.traits.subject == "launch" else LocalHost)(target, jobs)
