"""Builds the kernels of launches, each once for a cache, and ahead of their turn where it is told of them."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA, Launch
from optrack.model.results import Attempt
from optrack.runner.host import Cache, Unusable
from optrack.runner.replay.build_process import BuildProcess
from optrack.runner.replay.sources import LaunchToReplay, kernel_of
from optrack.runner.scratch import Scratch
from optrack.runner.toolchain import Toolchain

logger = logging.getLogger(__name__)


class Builder:
    def __init__(self, toolchain: Toolchain, scratch: Scratch, jobs: int) -> None:
        self._toolchain, self._scratch = toolchain.within(scratch), scratch
        #: By its name and the hashes of its module and its metadata, since many launches share one.
        self._kernels: dict[tuple[str, int, int], Kernel] = {}
        self._built: dict[tuple[str, Kernel], Attempt] = {}
        self._building: dict[tuple[str, Kernel], threading.Lock] = defaultdict(threading.Lock)
        self._started: list[BuildProcess] = []
        self._idle: list[BuildProcess] = []
        self._lock, self._free = threading.Lock(), threading.Semaphore(jobs)
        self._ahead, self._closed = ThreadPoolExecutor(jobs), False

    def _run(self, kernel: Kernel, module: bytes, timeout: float) -> Attempt:
        with self._free:
            with self._lock:
                if self._closed:
                    raise Unusable("The run has stopped.")
                if not self._idle:
                    self._started.append(BuildProcess(self._scratch.root))
                    self._idle.append(self._started[-1])
                process = self._idle.pop()
            logger.debug("building %s with %s", kernel.case, self._toolchain.path)
            attempt = process.build(self._toolchain, kernel, module, timeout, self._scratch.watch)
            self._idle.append(process)
            return attempt

    def _key(self, launch: Launch) -> tuple[str, int, int]:
        return launch.kernel, launch.contents[self._toolchain.stage], launch.contents[METADATA]

    def build(self, launch: Launch, contents: Mapping[str, bytes], cache: Cache, timeout: float) -> Attempt:
        """As a recompile would. Its last artifact is what the device is given."""
        stage = self._toolchain.stage
        with self._lock:
            if (key := self._key(launch)) not in self._kernels:
                self._kernels[key] = kernel_of(launch, contents, stage)
            kernel = self._kernels[key]
            building = self._building[cache.name, kernel]
        with building:
            if (cache.name, kernel) not in self._built:
                self._built[cache.name, kernel] = self._run(kernel, contents[stage], timeout)
            return self._built[cache.name, kernel]

    def build_ahead(self, launches: Iterable[LaunchToReplay], cache: Cache, timeout: float) -> None:
        """An error is dropped here, since it comes up again at the launch's turn."""
        keys = self._toolchain.stage, METADATA
        for stored in {self._key(each.launch): each for each in launches}.values():
            self._ahead.submit(lambda each: self.build(each.launch, each.read(*keys), cache, timeout), stored)

    def close(self) -> None:
        """The compilers that are running end with the scratch folder."""
        self._ahead.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
        for process in self._started:
            process.close()
