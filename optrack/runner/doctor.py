"""Looks for whatever would stop a run, by doing all that a run does short of a case, and by trying one kernel."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from optrack.model.errors import OptrackError
from optrack.model.stack import Stack, full_stack
from optrack.model.text import clipped
from optrack.model.traits import engine_named
from optrack.model.variant import Variant
from optrack.runner.host import Cache, Host, WorkerHost
from optrack.runner.planning import refuse_lost_gpu
from optrack.runner.process import WorkerFault
from optrack.runner.target import Target
from optrack.store.database import check_writable, open_for_reading

_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "9p", "panfs", "wekafs"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph"),
)
_SCRATCH_BYTES = 3 << 30
_CACHE = Cache("doctor", brief=True)
_TROUBLE_LENGTH = 3000


@dataclass(frozen=True)
class Health:
    """What `doctor` found: the stack that a run would test, and the problems that would stop it."""

    stack: Stack = field(default_factory=lambda: full_stack({}))
    variant: Variant = field(default_factory=Variant)
    jobs: int | None = None
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()


def network_file_system(path: Path, mounts: dict[str, str]) -> str | None:
    """`mounts` gives the type of each mount point."""
    nearest = next((mounts[str(folder)] for folder in (path, *path.parents) if str(folder) in mounts), "")
    return nearest if nearest.startswith(_NETWORK_FILE_SYSTEMS) else None


def _kernel_problems(host: Host) -> list[str]:
    """A compiler that tells its version may still compile nothing."""
    answer = host.ask(0, _CACHE, {"do": "try_kernel"})
    trouble = answer.fields["message"] if answer.end == "reply" else answer.trouble
    if not trouble:
        return []
    return [f"A trial kernel does not work on {host.found.device.name}. {clipped(trouble.strip(), _TROUBLE_LENGTH)}"]


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except WorkerFault:
        raise
    except OptrackError as problem:
        problems.append(str(problem))


def _disk_warnings(db_path: Path) -> Iterator[str]:
    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    if kind := network_file_system(db_path.resolve(), mounts):
        yield (
            f"The database is on a network file system ({kind}), where SQLite's locks cannot be trusted."
            " Keep one on each host's own disk, and share results with `optrack merge`."
        )
    if (free := shutil.disk_usage(tempfile.gettempdir()).free) < _SCRATCH_BYTES:
        yield f"{tempfile.gettempdir()} has {free >> 20} MiB free, and a run's caches go there."


def check_health(target: Target, jobs: int | None, db_path: Path) -> Health:
    health = Health()
    problems: list[str] = []
    warnings: list[str] = []
    with _noting(problems):
        check_writable(db_path)
    with _noting(problems):
        host = engine_named(target.engine).open_host(target, jobs)
        try:
            found = host.found
            health = Health(found.stack, found.variant, host.slots)
            warnings += found.warnings
            if target.device == "auto" and not problems:
                with open_for_reading(db_path) as history:
                    refuse_lost_gpu(history, found)
            problems += found.problems
            if not found.problems and isinstance(host, WorkerHost):
                host.ready(0, _CACHE)
                problems += _kernel_problems(host) if target.traits.opinfo else []
        finally:
            warnings += host.warnings()
            host.close()
    return replace(health, problems=tuple(problems), warnings=(*warnings, *_disk_warnings(db_path)))
