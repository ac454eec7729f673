"""Hosts that are reached through Dask. Each Dask worker supervises local processes, as a local run does."""

import logging
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.results import Attempt
from optrack.model.runs import Run, describe_change
from optrack.model.stack import COMPARED_FIELDS, stack_identity
from optrack.runner import dask_worker
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache, Executed, HostLost
from optrack.runner.process import Answer, WorkerFault
from optrack.runner.target import Target

_CONNECT_SECONDS = 15
_FIRST_WORKER_SECONDS = 120


class RemoteHost:
    def __init__(self, client: Any, address: str, threads: int, target: Target, jobs: int | None) -> None:
        self._client, self._address, self._key = client, address, uuid.uuid4().hex
        self._gone = threading.Event()
        self.name = address
        host, slots, found = self._call("open", target, jobs)
        self.name, self.slots = f"{host} ({address})", jobs or min(slots, threads)
        self.found: Detected = found
        threading.Thread(target=self._beat, daemon=True).start()

    def _call(self, method: str, *args: Any) -> Any:
        """Not as a task: Dask runs a task again elsewhere when its worker dies, which passes a killer round the lab."""
        try:
            return self._client.run(dask_worker.call, self._key, method, *args, workers=[self._address])[self._address]
        except OSError as error:
            self._gone.set()
            raise HostLost(f"The host {self.name} has gone.") from error

    def _beat(self) -> None:
        with suppress(Exception):
            while not self._gone.wait(dask_worker.SILENCE_SECONDS / 6):
                self._call("heartbeat")

    def start(self, slots: int, cache: Cache) -> None:
        self._call("start", min(slots, self.slots), cache)

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        answer: Answer = self._call("ask", slot, cache, request)
        return answer

    def ready(self, slot: int, cache: Cache) -> None:
        self._call("ready", slot, cache)

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        executed: Executed = self._call("attempt", slot, cache, request, timeout)
        return executed

    def retire(self, slot: int) -> Attempt | None:
        ending: Attempt | None = self._call("retire", slot)
        return ending

    def warnings(self) -> list[str]:
        with suppress(OptrackError):
            return [] if self._gone.is_set() else list(self._call("warnings"))
        return []

    def close(self) -> None:
        if not self._gone.is_set():
            self._gone.set()
            with suppress(OptrackError):
                self._call("close")


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'optrack[dask]', here and on the workers.") from error
    # A lost host is reported in optrack's own words.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)

    class TidyClient(Client):  # type: ignore[misc]
        def start(self, **options: Any) -> None:
            try:
                super().start(**options)
            except BaseException:
                # After a malformed address Dask leaves the client half open, and closing it at exit hangs.
                self.close()
                raise

    try:
        return TidyClient(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from error


def _identity(found: Detected) -> tuple[object, ...]:
    return stack_identity(found.stack), found.variant.key


def _left_out(host: RemoteHost, chosen: Detected) -> str:
    mine, theirs = chosen.stack, host.found.stack
    changes = {name: (mine[name], theirs[name]) for name in COMPARED_FIELDS if mine[name] != theirs[name]}
    changes |= chosen.variant.changes_to(host.found.variant)
    differences = "; ".join(describe_change(name, *values) for name, values in changes.items())
    return f"{host.name} was left out: {' '.join(host.found.problems) or f'it has another stack ({differences}).'}"


@contextmanager
def dask_hosts(address: str, target: Target, jobs: int | None, resuming: Run | None) -> Iterator[list[RemoteHost]]:
    """The hosts that share the most common stack, or that of the run that is being resumed."""
    with ExitStack() as resources:
        client = resources.enter_context(_connect(address))
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except OSError as error:
            raise InputError(f"The Dask scheduler at {address} has no worker.") from error
        notes: list[str] = []
        failures: list[Exception] = []

        def open_host(worker: tuple[str, int]) -> RemoteHost | None:
            try:
                host = RemoteHost(client, *worker, target, jobs)
            except WorkerFault:
                raise
            except (OptrackError, ImportError) as error:
                notes.append(f"{worker[0]} was left out: {error}")
                failures.append(error)
                return None
            resources.callback(host.close)
            return host

        with ThreadPoolExecutor(64) as pool:
            hosts = list(filter(None, pool.map(open_host, sorted(client.nthreads().items()))))
        if not hosts:
            kind = NoVerdict if any(isinstance(failure, NoVerdict) for failure in failures) else InputError
            raise kind("\n".join(["No Dask worker can take this run.", *notes]))
        sizes = Counter(_identity(host.found) for host in hosts if not host.found.problems)
        wanted = resuming and stack_identity(resuming.stack)
        chosen = max(hosts, key=lambda h: (stack_identity(h.found.stack) == wanted, sizes[_identity(h.found)])).found
        alike = [h for h in hosts if _identity(h.found) == _identity(chosen) and h.found.problems == chosen.problems]
        for host in hosts:
            if host not in alike:
                notes.append(_left_out(host, chosen))
                host.close()
        alike[0].found = replace(alike[0].found, warnings=(*chosen.warnings, *notes))
        yield alike
