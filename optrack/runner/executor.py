"""Hands jobs to the hosts' slots, and saves each attempt as it arrives."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.results import Attempt, Result, Role
from optrack.model.secrets import shell_secrets
from optrack.runner.detect.imports import Imports, with_imports
from optrack.runner.further import Further, add_to_run, picked
from optrack.runner.host import Cache, ForeseeingHost, Host, HostLost, Unusable, WorkerHost
from optrack.runner.process import Killed, WorkerFault
from optrack.runner.writer import Writer
from optrack.store import recording, results, runs
from optrack.store.database import Db

#: A case that was running this often when its machine went down is not started again.
MOST_STARTS = 2
#: A cache gains some 150 kB a case, so a long run starts a new one now and then.
_CASES_PER_CACHE = 10_000
_ENDING_CANDIDATES = 500
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP")
#: These cost a slot or a host, and the others go on.
_LOSSES = (Unusable, Killed, HostLost)


class Batch(NamedTuple):
    """Cases that one process runs in a row."""

    cases: Sequence[str]
    cache: Cache
    role: Role = "first"
    #: How many of them only prepare the process, and are not recorded.
    lead_in: int = 0


@dataclass(frozen=True)
class Rules:
    timeout: float
    #: Whether to keep the text of this stage of an attempt's kernels.
    keeps: Callable[[Attempt, str], bool]
    #: Whether a case can take its machine down, so that its start is worth a write to the disk.
    journal: bool = True


class Executor:
    def __init__(
        self, db: Db, run_id: int, hosts: Sequence[Host], rules: Rules, on_result: Callable[[Attempt, Result], None]
    ) -> None:
        self._db, self._run_id, self._rules, self._on_result = db, run_id, rules, on_result
        self._hosts, self._carrier = hosts, runs.get(db, run_id).carrier
        # Looking for them again for each result would take a quarter of the supervisor's time in a replay.
        self._secrets = shell_secrets()
        self._slots = [(host, slot) for host in hosts for slot in range(host.slots)]
        self._changed = threading.Condition()
        self._queue: deque[Batch] = deque()
        self._suspects: list[Batch] = []
        self._busy = self._taken = 0
        self._deadline: float | None = None
        self._stopping = threading.Event()
        self._ending_lost = False
        self._error: BaseException | None = None
        self._processes: dict[tuple[int, int], list[str]] = {}
        self._places: dict[str, tuple[list[str], int]] = {}
        self._imports: dict[int, Imports] = {}
        #: Why slots were given up, without repeats.
        self.losses: dict[str, None] = {}

    @property
    def width(self) -> int:
        return len(self._slots)

    def predecessors(self, case: str) -> list[str]:
        """The cases that its first attempt's process had run before it."""
        history, position = self._places.get(case, ([], 0))
        return history[:position]

    def execute(self, batches: Iterable[Batch], deadline: float | None = None) -> bool:
        """False when no slot is left to finish the jobs. Past the deadline, a monotonic time, no case starts.

        Every worker has ended when it returns, and one that ended badly has been charged to the run.
        """
        self._deadline, self._writer = deadline, Writer(self._db)
        try:
            with closing(self._writer):
                return self._execute(list(batches) or self._ending_only())
        except InputError as error:
            # The run is stored by now, so it is incomplete, whereas a usage error promises that nothing was written.
            self.losses[str(error)] = None
            return False

    def _ending_only(self) -> list[Batch]:
        """For a run that was cut short after its last case, perhaps as it hung at exit: one case, to see the end."""
        done = results.of_cases(self._db, self._run_id, runs.plan(self._db, self._run_id)[-_ENDING_CANDIDATES:])
        # A pass, since a crash leaves no ending to see.
        passed = sorted((result.ms, result.case) for result in done if result.clean_pass)
        return [Batch([case], Cache("ending", brief=True), "repeat", lead_in=1) for _, case in passed[:1]]

    def _execute(self, batches: Iterable[Batch]) -> bool:
        suspected = recording.unfinished_starts(self._db, self._run_id)
        # One execution of a script serves all the cases that it yields.
        carried = self._carrier and self._carrier in runs.plan(self._db, self._run_id)
        for batch in batches:
            if self._carrier and carried and batch.cases and not batch.lead_in:
                batch = batch._replace(cases=[self._carrier])
            if suspected and not batch.lead_in:
                self._suspects += [batch._replace(cases=[case]) for case in batch.cases if case in suspected]
                batch = batch._replace(cases=[case for case in batch.cases if case not in suspected])
            self._queue.extend([batch] if batch.cases else [])
        for cache, same in groupby(self._queue, lambda batch: batch.cache):
            cases = [case for batch in same for case in batch.cases]
            for host in self._hosts:
                if isinstance(host, ForeseeingHost):
                    host.foresee(cases, cache, self._rules.timeout)
        self._drain(self._slots)
        # Last, so that a killer costs no other work; one at a time, so that it has no neighbour to share the blame.
        while self._suspects and not self._queue and not self._out_of_time():
            batch = self._suspects.pop(0)
            if recording.unfinished_starts(self._db, self._run_id).get(batch.cases[0], 0) >= MOST_STARTS:
                message = f"The machine or optrack itself went down {MOST_STARTS} times while this case was running."
                self._save(
                    Attempt(batch.cases[0], "crash", message=message, suite=Case(batch.cases[0]).suite, role=batch.role)
                )
                self._writer.flush()
            else:
                self._queue.append(batch)
                while self._queue and self._slots and not self._out_of_time():
                    self._drain(self._slots[:1])
        return bool(self._slots) or not (self._queue or self._suspects or self._ending_lost)

    def _out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    def _drain(self, slots: Sequence[tuple[Host, int]]) -> None:
        # Spread over the hosts before filling any one of them.
        ordered = sorted(slots, key=lambda entry: entry[1])
        threads = [threading.Thread(target=self._serve, args=entry, daemon=True) for entry in ordered]
        # An interrupted `Thread.join` takes the thread for finished, so each reports for itself.
        self._finished = threading.Semaphore(0)
        running = 0
        try:
            for thread in threads:
                thread.start()
                running += 1
            while running and not (self._error or self._writer.error):
                running -= self._finished.acquire(timeout=0.2)
            if self._error:
                raise self._error
            self._writer.flush()
        except BaseException:
            self._stopping.set()
            for host in {host for host, _ in slots}:
                host.close()
            for _ in range(running):
                self._finished.acquire(timeout=15)
            raise
        if self._out_of_time():
            self._queue.clear()

    def _take(self) -> Batch | None:
        with self._changed:
            # A busy slot may yet hand its cases back.
            while not self._queue and self._busy and not self._stopping.is_set() and not self._out_of_time():
                self._changed.wait(0.5)
            if not self._queue or self._stopping.is_set() or self._out_of_time():
                return None
            batch = self._queue.popleft()
            self._busy += 1
            self._taken += len(batch.cases)
            return batch._replace(cache=batch.cache._replace(generation=self._taken // _CASES_PER_CACHE))

    def _serve(self, host: Host, slot: int) -> None:
        last: Batch | None = None
        try:
            while (host, slot) in self._slots and (batch := self._take()):
                try:
                    if last and last.cache != batch.cache:
                        self._retire(host, slot, last.role)
                    last = batch
                    self._run_batch(host, slot, batch)
                finally:
                    with self._changed:
                        self._busy -= 1
                        self._changed.notify_all()
            self._retire(host, slot, last.role if last else "first")
        except BaseException as error:
            self._error = error
        finally:
            self._finished.release()

    def _check_stopped(self, attempt: Attempt) -> None:
        # A service manager signals every process at once, and the worker may go first.
        if any(name in attempt.message for name in _STOP_SIGNALS) and self._stopping.wait(1):
            raise Unusable("The run has stopped.")

    def _retire(self, host: Host, slot: int, role: Role) -> None:
        if self._stopping.is_set() or (host, slot) not in self._slots or not isinstance(host, WorkerHost):
            return
        try:
            if ending := host.retire(slot):
                self._check_stopped(ending)
        except _LOSSES as loss:
            self._ending_lost = True
            self._give_up(host, slot, loss)
            return
        # A suite may fail a part of itself for being a part, as a coverage threshold does. A crash is no such verdict.
        if ending and not (ending.outcome == "fail" and role in ("confirm", "replay")):
            self._save(replace(ending, role=role))

    def _run_batch(self, host: Host, slot: int, batch: Batch) -> None:
        for position, case in enumerate(batch.cases):
            if self._stopping.is_set() or self._out_of_time():
                return
            rest = batch if batch.lead_in else batch._replace(cases=batch.cases[position:])
            if (host, slot) not in self._slots:
                self._hand_back(rest, suspect=False)
                return
            recorded = position >= batch.lead_in
            following = batch.cases[position + 1] if position + 1 < len(batch.cases) else None
            journalled = False
            try:
                # A worker's start is no part of the case, and a machine that dies then is not the case's doing.
                if isinstance(host, WorkerHost):
                    host.ready(slot, batch.cache)
                if journalled := recorded and self._rules.journal:
                    self._journal(recording.journal_start, case)
                done = host.attempt(slot, batch.cache, {"case": case, "next_case": following}, self._rules.timeout)
                self._check_stopped(done.attempt)
            except WorkerFault:
                # Or a resumed run would count the start against the case.
                if journalled:
                    self._journal(recording.journal_withdraw, case)
                raise
            except _LOSSES as loss:
                suspect = journalled and isinstance(loss, HostLost) and not self._stopping.is_set()
                if journalled and not suspect:
                    self._journal(recording.journal_withdraw, case)
                self._give_up(host, slot, loss)
                self._hand_back(rest, suspect)
                return
            self._save_imports(host, done.imports)
            if batch.role == "first":
                history = self._processes.setdefault((id(host), done.process), [])
                self._places[case] = history, len(history)
                history.append(case)
            if recorded:
                saved = self._save_with(replace(done.attempt, role=batch.role), done.further)
                # The next case's entry in the journal waits otherwise, so that results cannot pile up in memory.
                if not self._rules.journal:
                    saved.result()
            if done.bloated:
                self._retire(host, slot, batch.role)

    def _give_up(self, host: Host, slot: int, loss: Exception) -> None:
        with self._changed:
            self.losses[str(loss)] = None
            gone = isinstance(loss, HostLost)
            self._slots = [(h, n) for h, n in self._slots if h is not host or (n != slot and not gone)]

    def _hand_back(self, rest: Batch, suspect: bool) -> None:
        with self._changed:
            if suspect and not rest.lead_in:
                self._suspects.append(rest._replace(cases=rest.cases[:1]))
                rest = rest._replace(cases=rest.cases[1:])
            if rest.cases:
                self._queue.appendleft(rest)

    def _journal(self, change: Callable[[Db, int, str], None], case: str) -> None:
        """When it returns, every earlier result is on the disk too."""
        self._writer.submit(partial(change, self._db, self._run_id, case)).result()

    def _save_imports(self, host: Host, imports: Imports) -> None:
        """Before the result that rests on them, so that a resumed run is held to them."""

        def write() -> None:
            run = with_imports(runs.get(self._db, self._run_id), imports)
            runs.update(self._db, run.id, options=run.options, warnings=run.warnings)

        if imports != self._imports.get(id(host), Imports()):
            self._imports[id(host)] = imports
            self._writer.submit(write)

    def _save_with(self, attempt: Attempt, further: Further) -> Future[None]:
        """The program's own result comes last, so a run that is cut short before that makes them all again."""
        if self._carrier not in (None, attempt.case):
            return self._save(replace(picked(attempt, further), role=attempt.role))
        if any(further):
            self._writer.submit(partial(add_to_run, self._db, self._run_id, further, attempt.role == "first"))
        for each in further.attempts:
            self._save(replace(each, role=attempt.role))
        return self._save(attempt)

    def _save(self, attempt: Attempt) -> Future[None]:
        if attempt.artifacts:
            kept = (a if self._rules.keeps(attempt, a.stage) else a._replace(content=None) for a in attempt.artifacts)
            attempt = replace(attempt, artifacts=tuple(kept))
        record = partial(recording.record, self._db, self._run_id, attempt, keep_texts=True, secrets=self._secrets)
        return self._writer.submit(record, partial(self._on_result, attempt))
