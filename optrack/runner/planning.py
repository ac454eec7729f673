"""All that comes before a run is stored: it opens the hosts, finds the cases, and refuses a false start."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from optrack.backends.vendors import GPU_DEVICES
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import Saving
from optrack.model.progress import Progress
from optrack.model.runs import Run
from optrack.model.stack import describe_stack
from optrack.model.traits import engine_named
from optrack.runner import schedule
from optrack.runner.detect.stack import Detected
from optrack.runner.discovery import Discovery
from optrack.runner.host import FIRST_CACHE, Cache, Host
from optrack.runner.request import Request
from optrack.store import runs
from optrack.store.database import Db, check_writable, open_for_reading

#: A run of at most this many cases keeps the kernel texts of all of them.
SMALL_RUN = 500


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


def round_cache(request: Request, number: int, cases: int = SMALL_RUN) -> Cache:
    first = number == 0
    name = FIRST_CACHE if first else f"round{number}"
    # OpInfo's inputs are public.
    saving: Saving = "values" if request.keep_values or request.target.traits.opinfo else "recipes"
    return Cache(name, bool(request.reuse) and first, cases <= 2, saving if request.record and first else "")


def expected_size(request: Request) -> int:
    """Enough to tell whether starting every worker is worth it."""
    selectors = request.selection.selectors
    if selectors and all(s.samples and len(s.dtypes) == 1 and "*" not in s.op for s in selectors):
        return sum(high - low + 1 for selector in selectors for low, high in selector.samples)
    return len(request.selection.patterns) or SMALL_RUN


def settled(request: Request, here: Detected) -> Request:
    reuse = here.device.kind != "cpu" if request.reuse is None else request.reuse
    is_check = request.purpose in ("check", "trial")
    usual = (is_check or request.target.traits.always_records) and bool(here.device.backend.compiler)
    record = usual if request.record is None else request.record
    return replace(
        request, reuse=reuse and request.target.traits.opinfo, record=record and request.target.traits.launches_kernels
    )


def list_cases(request: Request) -> Discovery:
    with open_hosts(request) as hosts:
        found = find_cases(hosts[0], request, Cache("list"))
    return replace(found, cases=schedule.in_shard(found.cases, request.shard))


def require_storable(db_path: Path, request: Request) -> None:
    runs.check_label(request.label)
    check_writable(db_path)


def announce(db_path: Path, request: Request, here: Detected, progress: Progress) -> None:
    """Says what the run is on, unless a GPU has been lost."""
    automatic = request.target.device == "auto" and request.target.traits.subject != "kernel"
    if automatic:
        with open_for_reading(db_path) as history:
            refuse_lost_gpu(history, here)
    chosen = f"--device auto chose {here.device.kind}: " if automatic else ""
    progress.note(f"{chosen}{describe_stack(here.stack)}; {here.variant.describe()}")


def first_cache(request: Request, host: Host) -> Cache:
    return round_cache(settled(request, host.found), 0, expected_size(request))


def find_cases(host: Host, request: Request, cache: Cache | None = None) -> Discovery:
    found = engine_named(request.target.engine).find_cases(host, cache or first_cache(request, host), request.selection)
    if request.strict and found.missing:
        raise InputError("\n".join(found.missing))
    return found


def planned_run(request: Request, here: Detected, found: Discovery) -> Run:
    """The run as it will be stored."""
    selection, target = found.selection, request.target
    if target.args:
        # Other arguments make another set, with a baseline of its own.
        selection = replace(selection, patterns=(*selection.patterns, " ".join(["--", *target.masked_args])))
    of_suite = target.traits.variables
    ambient = [name for name in of_suite if name in here.variant.env and name not in target.given.env]
    gaps = {**request.stored.gaps, **found.gaps}
    return Run(
        here.stack,
        target.engine,
        here.variant,
        selection,
        label=request.label,
        purpose=request.purpose,
        options=replace(settled(request, here).options(), root=found.root, ambient=tuple(ambient), gaps=gaps),
        warnings=(*here.warnings, *found.missing),
    )
