"""One machine's part in a run: its workers, each in a numbered slot, and their caches."""

import itertools
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import psutil

from optrack.backends.interface import Backend
from optrack.backends.vendors import BACKENDS, torch_device
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import Saving
from optrack.model.results import Attempt
from optrack.model.secrets import secrets_in
from optrack.model.variant import successors
from optrack.runner import reuse
from optrack.runner.attempts import attempt_from, ending_from
from optrack.runner.crashes import handler_library, kernel_clock, with_crash
from optrack.runner.detect.imports import ImportJournal, Imports, imported_now
from optrack.runner.detect.stack import Detected, detect
from optrack.runner.further import Further, further_from
from optrack.runner.launch_details import setup_for
from optrack.runner.names import SuiteNames
from optrack.runner.process import START_SECONDS, Answer, Killed, Worker
from optrack.runner.rehearsal import Rehearser
from optrack.runner.scratch import RESERVED, Scratch
from optrack.runner.simulation import Simulation
from optrack.runner.target import Target, environment, python_of

#: The name of the cache that a run's first attempts share.
FIRST_CACHE = "round0"
#: A worker that has grown by this much since its first case is replaced.
_MOST_GROWTH = 2 << 30
#: A worker has as long to end as a case has to run, but no less: unloading torch and a driver is slow on a busy host.
_LEAST_EXIT_SECONDS = 30.0


class Unusable(InputError):
    """A fresh worker cannot start, or cannot use its device."""


class HostLost(NoVerdict):
    """The machine itself has gone, perhaps killed by a case."""


class Cache(NamedTuple):
    """Workers that share a folder share their caches. Another folder means a new process and empty caches."""

    name: str
    reuse: bool = False
    #: It will see only a kernel or two.
    brief: bool = False
    #: What its workers record of their launches.
    record: Saving = ""
    #: A long run starts a new folder now and then.
    generation: int = 0

    @property
    def folder(self) -> str:
        return f"{self.name}+{self.generation}" if self.generation else self.name


class Executed(NamedTuple):
    attempt: Attempt
    #: Equal for the attempts that one process made.
    process: int
    #: The process has grown too much, and should be retired.
    bloated: bool = False
    #: By all the workers of its host, so far.
    imports: Imports = Imports()
    further: Further = Further()


class Host(Protocol):
    """It runs one case at a time in each of its slots."""

    name: str
    slots: int
    found: Detected

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer: ...
    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed: ...
    def warnings(self) -> list[str]: ...
    def close(self) -> None: ...


@runtime_checkable
class WorkerHost(Protocol):
    """What a host has besides if each slot keeps a process from one case to the next."""

    def start(self, slots: int, cache: Cache) -> None: ...
    def ready(self, slot: int, cache: Cache) -> None: ...
    def retire(self, slot: int) -> Attempt | None: ...


@runtime_checkable
class ForeseeingHost(Protocol):
    """What a host has besides if it can do a part of its cases ahead."""

    def foresee(self, cases: Sequence[str], cache: Cache, timeout: float) -> None: ...


def imported_on(host: Host, recorded: Mapping[str, str]) -> dict[str, str]:
    """`imported_now` for a host that may be another machine."""
    return host.ask(0, Cache("imports"), {"do": "imports", "names": list(recorded)}).fields if recorded else {}


@dataclass
class _LiveWorker:
    worker: Worker
    number: int
    started: bool = False
    warm: bool = False
    first_memory: int = 0
    #: That of its last case; None until it has run one.
    timeout: float | None = None


def _fitting_jobs(backend: Backend, gpus: int, memory: int) -> int:
    limits = [len(os.sched_getaffinity(0)), memory // backend.memory_per_worker]
    return max(1, min(limits + ([backend.workers_per_gpu * gpus] if backend.is_gpu else [])))


class LocalHost:
    def __init__(self, target: Target, jobs: int | None = None, found: Detected | None = None, cases: int = 0) -> None:
        """Workers for the `cases` that are expected do their imports while the stack is being identified."""
        self._target, self._env = target, environment(target)
        self._python = python_of(target, self._env)
        self._scratch = Scratch()
        #: What its engine's workers are told besides.
        self._setup: Mapping[str, Any] = {}
        self._warnings: dict[str, str] = {}
        #: They were started with no device's mask, and wait to be told their device.
        self._early: list[Worker] = []
        memory = psutil.virtual_memory().available
        surely_fitting = jobs or min(_fitting_jobs(backend, 1, memory) for backend in BACKENDS)
        try:
            self._simulation = Simulation(target, self._env, self._scratch) if target.is_simulated else None
            # An import may open the device, and with no mask that would be another GPU than the one that was named.
            for _ in range(0 if ":" in target.device else min(cases, surely_fitting)):
                self._early.append(self._launch(self._worker_env(FIRST_CACHE, {})))
            self.found = found or detect(self._python, target, self._env, self._scratch)
        except BaseException:
            self._drop_early()
            self._scratch.close()
            raise
        device, self.name = self.found.device, self.found.stack["host"] or "this host"
        self.slots = jobs or _fitting_jobs(device.backend, len(device.masks), memory)
        self._reuse_folder = reuse.reuse_folder(self.found, target.engine)
        self._imports = ImportJournal(self.found, self._scratch.root)
        self._workers: dict[int, _LiveWorker] = {}
        self._caches: dict[int, Cache] = {}
        self._names: SuiteNames | None = None
        self._naming = threading.Lock()
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._closed = self._reused = False
        self._rehearsers = [
            Rehearser(partial(self._launch_replayer, mask), device.backend.is_gpu, self._warnings.setdefault)
            for mask in device.masks
        ]

    def _worker_env(self, folder: str, mask: Mapping[str, str]) -> dict[str, str]:
        target = self._target
        env = {**self._env, **self._scratch.caches(folder), **mask, "PYTORCH_PRINT_REPRO_ON_FAILURE": "0"}
        # A replay runs none of the user's code.
        if target.traits.subject != "launch":
            env |= self._scratch.rules(folder)
        if target.traits.opinfo:
            # Some ops make their samples in the order of a set of strings.
            env["PYTHONHASHSEED"] = target.given.env.get("PYTHONHASHSEED") or "0"
        return env

    def _launch(self, env: Mapping[str, str]) -> Worker:
        """It imports its engine, and then waits for the part of its set-up that depends on the stack."""
        target = self._target
        setup = {
            **{"engine": target.engine, "path": target.path, "args": target.args, "config": dict(target.given.config)},
            **{"probes": str(self._scratch.probes), "backtrace": handler_library(), "continued": True},
            **{"timed": target.timed, **self._setup},
        }
        env = {**env, **self._simulation.new_notes()} if self._simulation else env
        return Worker(self._python, env, target.cwd, setup, self._scratch, self._warnings.setdefault)

    def _launch_replayer(self, mask: Mapping[str, str]) -> Worker:
        device, env = self.found.device, {**self._env, **self._scratch.caches("rehearsal"), **mask}
        setup = {"engine": "replay", "device_name": device.name, **setup_for(device, "binary")}
        env |= self._simulation.new_notes() if self._simulation else {}
        return Worker(self._python, env, self._target.cwd, setup, self._scratch)

    def _drop_early(self) -> None:
        while self._early:
            self._early.pop().close()

    def _spawn(self, slot: int, cache: Cache) -> Worker:
        target, device = self._target, self.found.device
        mask = device.masks[slot % len(device.masks)]
        env = self._worker_env(cache.folder, mask)
        if cache.reuse and self._reuse_folder:
            reuse.link(self._reuse_folder, env["TORCHINDUCTOR_CACHE_DIR"])
            self._reused = True
        # A driver reads its mask once, so it is too late to give one to a process that has started.
        if self._early and not env.items() <= self._early[-1].env.items():
            self._drop_early()
        worker = self._early.pop() if self._early else self._launch(env)
        forward = {*self.found.variant.env, *target.given.env, *target.stack.env, *RESERVED, *mask}
        # A suite puts its own tools on these paths.
        forward = (forward | {*successors(self._env)}) - {"PATH", "LD_LIBRARY_PATH"}
        setup = {"device": torch_device(device.kind), "device_name": device.name, "forward": sorted(forward)}
        worker.send({**setup, "reuse": cache.reuse, "brief": cache.brief, "record": cache.record, **self._setup})
        return worker

    def _worker_in(self, slot: int, cache: Cache) -> _LiveWorker:
        if self._caches.get(slot, cache) != cache:
            self.retire(slot)
        with self._lock:
            if self._closed:
                raise Unusable("The run has stopped.")
            old, self._caches[slot] = self._caches.get(slot), cache
            if old and old not in self._caches.values():
                self._scratch.drop(old.folder)
            if slot not in self._workers:
                try:
                    self._workers[slot] = _LiveWorker(self._spawn(slot, cache), next(self._numbers))
                except (InputError, OSError) as error:
                    raise Unusable(f"A worker cannot start. {error}") from error
            return self._workers[slot]

    def _kill_worker(self, slot: int) -> None:
        if live := self._workers.pop(slot, None):
            live.worker.close()

    def _require(self, slot: int, answer: Answer) -> None:
        if answer.end != "reply":
            self._kill_worker(slot)
            message = answer.trouble if answer.end == "refused" else f"A worker cannot start. {answer.trouble}"
            raise (Killed if "signal" in answer.fields else Unusable)(message)

    def _started(self, slot: int, cache: Cache) -> _LiveWorker:
        live = self._worker_in(slot, cache)
        if not live.started:
            try:
                self._require(slot, live.worker.answer(START_SECONDS))
            except Killed:
                self._kill_worker(slot)
                raise
            live.started = True
        return live

    def start(self, slots: int, cache: Cache) -> None:
        """Lets workers import torch side by side, before there is anything to ask them."""
        for slot in range(min(slots, self.slots)):
            self._worker_in(slot, cache)

    def _suite_names(self, slot: int, live: _LiveWorker) -> SuiteNames:
        """Asked for once, by whichever slot needs them first: a resumed run and a second host have no discovery."""
        with self._naming:
            if self._names is None:
                answer = live.worker.ask({"do": "collect"}, START_SECONDS)
                self._require(slot, answer)
                self._names = SuiteNames(answer.fields, secrets_in(self._env, self._target.args))
            return self._names

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        if request["do"] == "imports":
            return Answer(fields=imported_now(request["names"], self.found))
        if request["do"] == "collect":
            return Answer(fields=self._suite_names(slot, self._started(slot, cache)).listing(request.get("names", ())))
        answer = self._started(slot, cache).worker.ask(request, START_SECONDS)
        if answer.end != "reply" or answer.fields.get("poisoned"):
            self._kill_worker(slot)
        return answer

    def ready(self, slot: int, cache: Cache) -> None:
        live = self._started(slot, cache)
        if not live.warm:
            if not (self._target.traits.opinfo or self._target.traits.from_stored):
                self._suite_names(slot, live)
            self._require(slot, live.worker.ask({"do": "warm"}, START_SECONDS))
            live.warm = True

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        self.ready(slot, cache)
        live = self._workers[slot]
        names, live.timeout = self._names, timeout
        real = {key: names.real(request[key]) for key in ("case", "next_case") if names and request.get(key)}
        began = kernel_clock()
        answer = live.worker.ask({"do": "run", **request, **real}, timeout, self._secrets)
        if self._closed:
            raise Unusable("The run has stopped.")
        memory = live.worker.memory()
        live.first_memory = live.first_memory or memory
        if answer.end != "reply" or answer.fields.get("poisoned"):
            self._kill_worker(slot)
        if self._simulation:
            self._simulation.read_notes(live.worker.env, answer)
        attempt = with_crash(attempt_from(request["case"], answer, *self._places(live)), answer, began, self._env)
        bloated, further = memory - live.first_memory > _MOST_GROWTH, further_from(answer, *self._places(live))
        if self._simulation:
            attempt, *built = (self._simulation.with_igc(a, cache.name, timeout) for a in (attempt, *further.attempts))
            further = further._replace(attempts=tuple(built))
        if cache.record and attempt.recording:
            rehearser = self._rehearsers[slot % len(self._rehearsers)]
            attempt = replace(attempt, recording=rehearser.finished(attempt.recording, timeout))
            if self._closed:
                raise Unusable("The run has stopped.")
        return Executed(attempt, live.number, bloated, self._imports.read(), further)

    @property
    def _secrets(self) -> frozenset[str]:
        return self._names.secrets if self._names else frozenset()

    def _places(self, live: _LiveWorker) -> tuple[str, str]:
        return str(self._scratch.root), live.worker.env["TORCHINDUCTOR_CACHE_DIR"]

    def retire(self, slot: int) -> Attempt | None:
        """Lets the slot's worker end normally. If it has run a case and ends badly, this is the attempt to charge."""
        live = self._workers.get(slot)
        if live is None or not live.started:
            self._kill_worker(slot)
            return None
        began = kernel_clock()
        # It keeps its slot meanwhile, so that `close` finds it.
        answer = live.worker.finish(max(live.timeout or 0, _LEAST_EXIT_SECONDS), self._secrets)
        self._kill_worker(slot)
        if self._closed:
            raise Unusable("The run has stopped.")
        ending = None if live.timeout is None else ending_from(answer, *self._places(live))
        return with_crash(ending, answer, began, self._env) if ending and ending.outcome != "fail" else ending

    def warnings(self) -> list[str]:
        """What its workers have been unable to record so far, and why."""
        return list(self._warnings.values())

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        self._drop_early()
        for rehearser in self._rehearsers:
            rehearser.close()
        # Side by side, since each waits for the driver to take its context down.
        with ThreadPoolExecutor(self.slots) as pool:
            list(pool.map(Worker.kill, [live.worker for live in list(self._workers.values())]))
        self._scratch.close()
        if self._reused and self._reuse_folder:
            reuse.trim(self._reuse_folder.parent)
