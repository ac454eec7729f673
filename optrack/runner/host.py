"""One machine's part in a run: its workers, each in a numbered slot, and their caches."""

import itertools
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import psutil

from optrack.model.errors import InputError, NoVerdict
from optrack.model.results import Attempt
from optrack.runner import reuse
from optrack.runner.attempts import attempt_from
from optrack.runner.detect.stack import Detected, detect
from optrack.runner.process import START_SECONDS, Answer, Worker
from optrack.runner.scratch import RESERVED, Scratch
from optrack.runner.target import Target, environment, python_of

#: A worker that has grown by this much since its first case is replaced.
_MOST_GROWTH = 2 << 30
_MEMORY_PER_WORKER = {"cpu": 2 << 30, "cuda": 5 << 30, "xpu": 5 << 30}
_WORKERS_PER_GPU = 8


class Unusable(InputError):
    """A fresh worker cannot start, or cannot use its device."""


class HostLost(NoVerdict):
    """The machine itself has gone, perhaps killed by a case."""


class Cache(NamedTuple):
    """Workers that share a name share their caches. Another name means a new process and empty caches."""

    name: str
    reuse: bool = False
    #: It will see only a kernel or two.
    brief: bool = False


class Executed(NamedTuple):
    attempt: Attempt
    #: Equal for the attempts that one process made.
    process: int


class Host(Protocol):
    name: str
    slots: int
    found: Detected

    def start(self, slots: int, cache: Cache) -> None: ...
    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer: ...
    def ready(self, slot: int, cache: Cache) -> None: ...
    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed: ...
    def close(self) -> None: ...


@dataclass
class _Seat:
    worker: Worker
    number: int
    started: bool = False
    warm: bool = False
    first_memory: int = 0


class LocalHost:
    def __init__(self, target: Target, jobs: int | None = None) -> None:
        self._target, self._env = target, environment(target)
        self._python = python_of(target, self._env)
        self._scratch = Scratch()
        try:
            self.found = detect(self._python, target, self._env, self._scratch)
        except BaseException:
            self._scratch.close()
            raise
        self.name, self.slots = self.found.stack["host"] or "this host", jobs or self._fitting_jobs()
        self._reuse_folder = reuse.reuse_folder(self.found, target.engine)
        self._seats: dict[int, _Seat] = {}
        self._caches: dict[int, Cache] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._closed = self._reused = False

    def _fitting_jobs(self) -> int:
        device = self.found.device
        limits = [len(os.sched_getaffinity(0)), psutil.virtual_memory().available // _MEMORY_PER_WORKER[device.kind]]
        return max(1, min(limits + ([] if device.kind == "cpu" else [_WORKERS_PER_GPU * len(device.masks)])))

    def _spawn(self, slot: int, cache: Cache) -> Worker:
        target, device, caches = self._target, self.found.device, self._scratch.caches(cache.name)
        if cache.reuse and self._reuse_folder:
            reuse.link(self._reuse_folder, caches["TORCHINDUCTOR_CACHE_DIR"])
            self._reused = True
        mask = device.masks[slot % len(device.masks)]
        env = {**self._env, **caches, **mask, "PYTORCH_PRINT_REPRO_ON_FAILURE": "0"}
        if target.opinfo:
            # Some ops make their samples in the order of a set of strings.
            env["PYTHONHASHSEED"] = target.given.env.get("PYTHONHASHSEED") or "0"
        forward = {*self.found.variant.env, *target.given.env, *target.stack.env, *RESERVED, *mask}
        setup = {
            **{"engine": target.engine, "path": target.path, "args": target.args, "config": dict(target.given.config)},
            **{"device": device.kind, "device_name": device.name, "reuse": cache.reuse, "brief": cache.brief},
            # A suite puts its own tools on these paths.
            "forward": sorted(forward - {"PATH", "LD_LIBRARY_PATH"}),
        }
        return Worker(self._python, env, target.cwd, setup, self._scratch)

    def _seat(self, slot: int, cache: Cache) -> _Seat:
        if self._caches.get(slot, cache) != cache:
            self._vacate(slot)
        with self._lock:
            if self._closed:
                raise Unusable("The run has stopped.")
            old, self._caches[slot] = self._caches.get(slot), cache
            if old and old not in self._caches.values():
                self._scratch.drop(old.name)
            if slot not in self._seats:
                self._seats[slot] = _Seat(self._spawn(slot, cache), next(self._numbers))
            return self._seats[slot]

    def _vacate(self, slot: int) -> None:
        if seat := self._seats.pop(slot, None):
            seat.worker.close()

    def _require(self, slot: int, answer: Answer) -> None:
        if answer.end != "reply":
            self._vacate(slot)
            raise Unusable(answer.trouble if answer.end == "refused" else f"A worker cannot start. {answer.trouble}")

    def _started(self, slot: int, cache: Cache) -> _Seat:
        seat = self._seat(slot, cache)
        if not seat.started:
            self._require(slot, seat.worker.answer(START_SECONDS))
            seat.started = True
        return seat

    def start(self, slots: int, cache: Cache) -> None:
        """Lets workers import torch side by side, before there is anything to ask them."""
        for slot in range(min(slots, self.slots)):
            self._seat(slot, cache)

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        answer = self._started(slot, cache).worker.ask(request, START_SECONDS)
        if answer.end != "reply" or answer.fields.get("poisoned"):
            self._vacate(slot)
        return answer

    def ready(self, slot: int, cache: Cache) -> None:
        seat = self._started(slot, cache)
        if not seat.warm:
            self._require(slot, seat.worker.ask({"do": "warm"}, START_SECONDS))
            seat.warm = True

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        self.ready(slot, cache)
        seat = self._seats[slot]
        answer = seat.worker.ask({"do": "run", **request}, timeout)
        if self._closed:
            raise Unusable("The run has stopped.")
        memory = seat.worker.memory()
        seat.first_memory = seat.first_memory or memory
        if answer.end != "reply" or answer.fields.get("poisoned") or memory - seat.first_memory > _MOST_GROWTH:
            self._vacate(slot)
        inductor_cache = seat.worker.env["TORCHINDUCTOR_CACHE_DIR"]
        return Executed(attempt_from(request["case"], answer, str(self._scratch.root), inductor_cache), seat.number)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        # Side by side, since each waits for the driver to take its context down.
        with ThreadPoolExecutor(self.slots) as pool:
            list(pool.map(Worker.kill, [seat.worker for seat in list(self._seats.values())]))
        self._scratch.close()
        if self._reused and self._reuse_folder:
            reuse.trim(self._reuse_folder.parent)
