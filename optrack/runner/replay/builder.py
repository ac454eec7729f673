"""Builds the kernels of launches, each once for a cache, and ahead of their turn where it is told of them."""

import json
import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA, Launch
from optrack.model.results import Attempt
from optrack.model.secrets import secrets_in
from optrack.runner.host import Cache, Unusable
from optrack.runner.recompile.tool import Tool
from optrack.runner.replay.build_process import BuildProcess, Job
from optrack.runner.replay.sources import Source
from optrack.runner.scratch import Scratch

logger = logging.getLogger(__name__)


class Builder:
    def __init__(self, tool: Tool, env: Mapping[str, str], scratch: Scratch, jobs: int) -> None:
        self._tool, self._scratch, self._secrets = tool, scratch, secrets_in(env)
        self._env = {**env, **scratch.caches("compiler")}
        self._built: dict[tuple[str, Kernel], Attempt] = {}
        self._building: dict[tuple[str, Kernel], threading.Lock] = defaultdict(threading.Lock)
        self._started: list[BuildProcess] = []
        self._idle: list[BuildProcess] = []
        self._lock, self._free = threading.Lock(), threading.Semaphore(jobs)
        self._ahead, self._closed = ThreadPoolExecutor(jobs), False

    def _run(self, job: Job) -> Attempt:
        with self._free:
            with self._lock:
                if self._closed:
                    raise Unusable("The run has stopped.")
                if not self._idle:
                    self._started.append(BuildProcess(self._scratch.root))
                    self._idle.append(self._started[-1])
                process = self._idle.pop()
            logger.debug("building %s with %s", job.kernel.case, job.program)
            attempt = process.build(job, self._scratch.watch)
            self._idle.append(process)
            return attempt

    def build(self, launch: Launch, contents: Mapping[str, bytes], cache: Cache, timeout: float) -> Attempt:
        """As a recompile would. Its last artifact is what the device is given."""
        compiler = self._tool.compiler
        module = contents[compiler.stage]
        build = compiler.build_of(json.loads(contents[METADATA]), module)
        kernel = Kernel(launch.kernel, compiler.stage, launch.contents[compiler.stage], build)
        with self._lock:
            building = self._building[cache.name, kernel]
        with building:
            if (cache.name, kernel) not in self._built:
                job = Job(kernel, module, self._tool.path, self._env, self._secrets, timeout)
                self._built[cache.name, kernel] = self._run(job)
            return self._built[cache.name, kernel]

    def build_ahead(self, sources: Iterable[Source], cache: Cache, timeout: float) -> None:
        """An error is dropped here, since it comes up again at the launch's turn."""
        keys, distinct = (self._tool.compiler.stage, METADATA), dict[object, Source]()
        for source in sources:
            distinct.setdefault(tuple(source.launch.contents[key] for key in keys), source)
        for source in distinct.values():
            self._ahead.submit(lambda each: self.build(each.launch, each.read(*keys), cache, timeout), source)

    def close(self) -> None:
        """The compilers that are running end with the scratch folder."""
        self._ahead.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
        for process in self._started:
            process.close()
