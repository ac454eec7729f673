"""A host whose cases are launches. It builds each kernel once, and its workers launch it."""

import json
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from optrack.backends.vendors import COMPILERS
from optrack.kernels.launch_folder import Flaw
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel, Stats
from optrack.model.launches import LAUNCH_PREFIX, METADATA, OPENCL, SOURCE, Launch, Recording, memory_hash
from optrack.model.results import Artifact, Attempt
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache, Executed, LocalHost, Unusable
from optrack.runner.launch_details import details_of, encoded, setup_for
from optrack.runner.process import Answer
from optrack.runner.replay import sources
from optrack.runner.replay.builder import Builder
from optrack.runner.replay.route import OPENCL_STAGE, Route, device_for, route_for
from optrack.runner.replay.sources import LaunchToReplay
from optrack.runner.simulation import igc_of
from optrack.runner.target import Target
from optrack.store.database import open_for_reading

#: Each has a context on the GPU. Beyond this many, they only wait for each other.
_MOST_WORKERS = 16
#: Of workers that build nothing. The driver opens their contexts one by one, each in the time of 100 launches.
_LAUNCHERS_PER_GPU = 6
#: Larger launches take turns, so that a replay needs hardly more of a GPU's memory than its program did.
_LARGE_BYTES = 128 << 20


class ReplayHost(LocalHost):
    def __init__(self, target: Target, jobs: int | None = None, found: Detected | None = None) -> None:
        """`found` saves looking at the stack again."""
        if target.given.config and not found:
            raise InputError("--config sets Inductor's options, which a replay never reads.")
        self._builder: Builder | None = None
        with ExitStack() as resources:
            path = str(target.path)
            self._scope, self.sources = (
                sources.in_folder(Path(path))
                if os.path.isabs(path)
                else sources.of_run(resources.enter_context(open_for_reading(Path(str(target.database)))), path)
            )
            target = replace(target, device=device_for(target, self.sources.values()))
            super().__init__(target, jobs or min(len(os.sched_getaffinity(0)), _MOST_WORKERS), found)
            resources.callback(super().close)
            self.route: Route = route_for(target, self.found, self._env, self.sources.values())
            self._resources = resources.pop_all()
        self.found, self._env = self.route.found, {**self._env, **self.route.env}
        device = self.found.device
        self._setup = setup_for(device, self.route.stage)
        if self.route.tool and self.route.stage in COMPILERS:
            self._builder = Builder(self.route.tool, self._scratch, self.slots)
        if self._builder or self.route.stage == "binary":
            self.slots = min(self.slots, _LAUNCHERS_PER_GPU * len(device.masks))
        #: One for each GPU, held by the worker that has it to itself.
        self._turns = [threading.Lock() for _ in device.masks]
        # On a CPU, a kernel that is being built would take cores from the one that is being timed.
        if target.timed and device.kind == OPENCL and not self.found.probe["gpus"][device.index]["gpu"]:
            self.slots = 1

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        """Only `collect` is asked of it."""
        names = [LAUNCH_PREFIX + name.removeprefix(LAUNCH_PREFIX) for name in request.get("names", ())]
        cases, scope = sorted(self.sources), [f"{LAUNCH_PREFIX}*", self._scope]
        return Answer(fields={"cases": cases, "excluded": [], "scope": scope, "names": names})

    def foresee(self, cases: Sequence[str], cache: Cache, timeout: float) -> None:
        if self._builder:
            self._builder.build_ahead(filter(None, map(self.sources.get, map(Case, cases))), cache, timeout)

    def _build(self, launch: Launch, contents: Mapping[str, bytes], cache: Cache, timeout: float) -> Attempt:
        if self._builder:
            return self._builder.build(launch, contents, cache, timeout)
        stage = self.route.stage
        artifact = Artifact(launch.stem, stage, launch.contents[stage], contents[stage])
        return Attempt(launch.case, "pass", artifacts=(artifact,))

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        if (source := self.sources.get(request["case"])) is None:
            raise Unusable(f"{request['case']} is no longer among the launches.")
        launch, case = source.launch, source.launch.case
        try:
            contents = source.read()
            built = self._build(launch, contents, cache, timeout)
        except (Flaw, OSError) as error:
            raise Unusable(f"Cannot replay {source.origin}: {error}.") from error
        if self._closed:
            raise Unusable("The run has stopped.")
        if built.outcome != "pass" or not built.artifacts:
            return Executed(replace(built, case=case, suite=case.suite), next(self._numbers))
        code = contents.get(SOURCE) if self.route.stage == "ttir" else None
        request = {**request, **details_of(launch, contents, code or built.artifacts[-1].content or b"")}
        request |= {"unoptimized": bool(code)}
        turn, step = self._turns[slot % len(self._turns)], "load" if self._target.timed else "replay"
        with turn if sum(launch.sizes(contents)) > _LARGE_BYTES else nullcontext():
            done = super().attempt(slot, cache, {**request, "step": step}, timeout)
        # From TTIR, the worker has sent what Triton made.
        made = done.attempt if done.attempt.artifacts else built
        if self._target.timed and done.attempt.outcome == "pass":
            with turn:
                done = super().attempt(slot, cache, {**request, "step": "time"}, timeout)
        attempt = replace(done.attempt, artifacts=made.artifacts, kernels=made.kernels)
        if self._simulation and not attempt.kernels:
            attempt = replace(attempt, kernels=(self._kernel_of(launch, contents),))
            attempt = self._simulation.with_igc(attempt, cache.name, timeout)
        return done._replace(attempt=self._timed(attempt, launch, contents) if self._target.timed else attempt)

    def unbuilt(self, modules: Mapping[Kernel, bytes | None], timeout: float) -> list[Kernel]:
        """Those that the replay's compiler does not build. Where the driver builds, none can be tried."""
        if not (found := igc_of(self._target, self._env) if self._simulation else self.route.tool):
            return []
        tool = found.within(self._scratch)

        def builds(kernel: Kernel) -> bool:
            module = modules[kernel]
            return module is not None and tool.build(kernel, module, timeout, self._scratch.watch).outcome == "pass"

        with ThreadPoolExecutor(self.slots) as pool:
            return [kernel for kernel, built in zip(modules, pool.map(builds, modules), strict=True) if not built]

    def blanked(self, source: LaunchToReplay, timeout: float) -> LaunchToReplay:
        """Without the memory that is none of its business, which older recordings and other people's folders hold."""
        if source.launch.made_up:
            return source
        launch, contents, cache = source.launch, source.read(), Cache("ticket")
        built = self._build(launch, contents, cache, timeout)
        code = built.artifacts[-1].content if built.outcome == "pass" and built.artifacts else None
        request = {"case": launch.case, "step": "blank", **details_of(launch, contents, code or b"")}
        with tempfile.TemporaryDirectory(dir=self._scratch.root) as folder:
            request |= {"ttir": encoded(contents.get("ttir", b"")), "capture": folder}
            super().attempt(0, cache, request, timeout)
            memory = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        if len(memory) != 2 * launch.buffers:
            raise Unusable(f"The unused memory of {source.origin} could not be blanked.")
        hashes = {**launch.contents, **{key: memory_hash(content) for key, content in memory.items()}}
        return LaunchToReplay(launch._replace(contents=hashes), source.origin, lambda *keys: {**contents, **memory})

    def _kernel_of(self, launch: Launch, contents: Mapping[str, bytes]) -> Kernel:
        """Where no compiler that optrack called has described it."""
        compiler = self.found.device.backend.compiler or COMPILERS[OPENCL_STAGE]
        module = compiler.stage if compiler.stage in contents else self.route.stage
        build = compiler.build_of(json.loads(contents[METADATA]), contents.get(compiler.stage, b""))
        return Kernel(launch.stem, compiler.stage, launch.contents[module], build)

    def _timed(self, attempt: Attempt, launch: Launch, contents: Mapping[str, bytes]) -> Attempt:
        """Names the kernel, and keeps the launch with the binary that ran, so that it can be timed again."""
        kernel = next(iter(attempt.kernels), None) or self._kernel_of(launch, contents)
        if attempt.kind != "compile_error":
            kernel = kernel._replace(stats=kernel.stats or Stats())
        if (timing := attempt.timing) is None:
            return replace(attempt, kernels=(kernel,))
        hashes = {**launch.contents, **{key: memory_hash(content) for key, content in timing.built.items()}}
        kept = {hashes[key]: content for key, content in {**contents, **timing.built}.items()}
        return replace(
            attempt,
            kernels=(kernel,),
            recording=Recording([launch._replace(contents=hashes)], {}, kept),
            timing=timing._replace(kernel=kernel.case, work=launch.work(contents), built={}),
        )

    def close(self) -> None:
        if self._builder:
            self._builder.close()
        super().close()
        self._resources.close()
