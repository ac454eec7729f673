"""Opens the hosts of a run, and refuses what would give a false result."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from optrack.backends.vendors import GPU_DEVICES
from optrack.model.errors import InputError, NoVerdict
from optrack.model.runs import Run
from optrack.model.traits import engine_named
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Host
from optrack.runner.request import Request
from optrack.store import runs
from optrack.store.database import Db


@contextmanager
def open_hosts(request: Request, resuming: Run | None = None, cases: int = 0) -> Iterator[Sequence[Host]]:
    # As from `--scheduler "$ADDRESS"` with the variable unset.
    if request.scheduler is not None and not request.scheduler.strip():
        raise InputError("--scheduler is empty. Give the address of a Dask scheduler, or leave it out to run here.")
    with ExitStack() as resources:
        hosts: Sequence[Host]
        if request.scheduler:
            from optrack.runner.dask_client import dask_hosts

            hosts = resources.enter_context(dask_hosts(request.scheduler, request.target, request.jobs, resuming))
        else:
            hosts = [engine_named(request.target.engine).open_host(request.target, request.jobs, cases)]
            resources.callback(hosts[0].close)
        if hosts[0].found.problems:
            raise InputError("\n".join(hosts[0].found.problems))
        yield hosts


def refuse_lost_gpu(db: Db, found: Detected) -> None:
    """A GPU that fell off the bus must not turn into a green run on the CPU."""
    if found.device.kind != "cpu":
        return
    for run in reversed(runs.listed(db)):
        on_gpu = not run.traits.imported and run.traits.subject != "kernel" and run.stack["device"] in GPU_DEVICES
        if on_gpu and run.stack["host"] == found.stack["host"]:
            raise NoVerdict(
                f"This host had a GPU in {run.title} ({run.stack['device_name']}), and torch now finds none."
                " Check the driver, or test the CPU with --device cpu."
            )


@contextmanager
def claim(run: Run) -> Iterator[None]:
    """Keeps two processes from working on one run. The kernel frees an abstract socket's name when its owner dies."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0optrack-{run.uid}")
        except OSError as error:
            raise InputError(f"{run.title} is still going in another process.") from error
        yield
