"""What an engine does. The defaults suit a suite of named tests that a module of worker/engines/ runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from optrack.model.errors import InputError
from optrack.model.repro import command_line, optrack_command
from optrack.model.runs import Run
from optrack.model.selection import Selection
from optrack.model.stack import Stack
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.discovery import Discovery
    from optrack.runner.host import Cache, Host
    from optrack.runner.target import Target

#: What worker/probe.py found in the Python under test.
Probe = Mapping[str, Any]


class Engine:
    traits = Traits()
    #: The packages that the Python under test has to have.
    needs: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        #: As runs store it.
        self.name = name

    def open_host(self, target: Target, jobs: int | None, cases: int = 0) -> Host:
        """`cases` is about how many will be run, so that the host can begin to prepare for them."""
        from optrack.runner.host import LocalHost

        return LocalHost(target, jobs, cases=cases)

    def find_cases(self, host: Host, cache: Cache, selection: Selection) -> Discovery:
        from optrack.runner.discovery import named_cases

        return named_cases(host, cache, selection)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        """The shell command that runs the case without optrack, if there is one."""
        return optrack_command(run, case)

    def path_option(self, run: Run, cases: Sequence[str]) -> dict[str, Any]:
        """The field of `Options` by which these cases of the run are found again."""
        if (path := run.options.path) is None:
            return {}
        return {self.traits.option: path} if self.traits.option else {"engine": {self.name: path}}

    def check_path(self, path: str) -> None:
        if not os.path.exists(path.partition("::")[0]):
            raise InputError(f"{path} does not exist.")

    def probe_setup(self, target: Target) -> dict[str, Any]:
        """What else the probe is to look for."""
        return {}

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        """The files that its tests are made of."""
        return None

    def problems(self, target: Target, probe: Probe, stack: Stack, env: Mapping[str, str]) -> list[str]:
        """What would stop a run."""
        python, missing = probe["executable"], probe["missing"]
        return [f"{python} lacks {' and '.join(missing)}: {python} -m pip install {' '.join(missing)}"] * bool(missing)


def bundle_command(run: Run, case: str, written: str) -> str:
    """For a case that has a command of its own only once it has been written out."""
    return f"{command_line(['optrack', 'bundle', str(run.id), case, '-o', 'ticket'])}  # writes {written}"
