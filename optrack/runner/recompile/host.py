"""A host whose cases are kernels. The compiler is a process of its own for each, and only Triton needs a worker."""

import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from optrack.kernels.triton_input import TRITON_STAGES
from optrack.model.errors import InputError, NoVerdict
from optrack.model.kernels import KERNEL_PREFIX, Kernel
from optrack.model.results import Attempt, Kind, Outcome
from optrack.model.stack import compiler_version, full_stack, version_key
from optrack.model.text import plural
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected, ignored_toggles, machine
from optrack.runner.host import Cache, Executed, Unusable
from optrack.runner.process import Answer
from optrack.runner.recompile.rebuild import Rebuilder
from optrack.runner.recompile.sources import KernelsToBuild, KernelToBuild, aimed
from optrack.runner.recompile.stock import full_name, is_among, sources_of, stages_of, stock_of
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, variant_of
from optrack.runner.toolchain import Toolchain, choose_toolchain

_WHERE = {
    "source": "Triton leaves one in its cache from version 3.4 on, and a run keeps that.",
    "ttir": "Triton leaves one in its cache, and a run keeps that.",
    "llir": "Triton leaves one in its cache, and a run keeps that with --keep all.",
}


class CompilerHost:
    def __init__(self, target: Target, jobs: int | None = None) -> None:
        if target.given.config:
            raise InputError("--config sets Inductor's options, which a recompile never reads.")
        self._env, self._numbers, self._closed = environment(target), itertools.count(), False
        self._not_kept = set[str]()
        with ExitStack() as resources:
            scope, everything = sources_of(target, resources)
            self.tool: Toolchain = choose_toolchain(target, stages_of(everything), self._env)
            everything = aimed(everything, target.arch)
            self._stock = stock_of(KernelsToBuild(scope, everything), self.tool.compiler.stage)
            found = aimed(everything, target.arch, target.only_arch)
            self._sources = {source.case: source for source in reversed(found)}
            self._arch = target.architecture
            self._twins = {
                s.case for s in found if s.buildable and s.kernel.build.arch != self._sources[s.case].kernel.build.arch
            }
            self._scratch = resources.enter_context(closing(Scratch()))
            self.tool = self.tool.within(self._scratch)
            self._rebuilder = self._rebuilder_for(target, found, resources)
            self.found = self._detect(target, found)
            self._resources = resources.pop_all()
        self.name, self.slots = self.found.stack["host"] or "this host", jobs or len(os.sched_getaffinity(0))

    def _rebuilder_for(self, target: Target, found: Sequence[KernelToBuild], resources: ExitStack) -> Rebuilder | None:
        if (stage := target.stage) in (None, self.tool.stage):
            return None
        if stage not in TRITON_STAGES:
            raise InputError(f"These kernels are built from source, ttir, llir or {self.tool.stage}, not from {stage}.")
        if not any(stage in source.read_input().texts for source in found if source.buildable):
            raise InputError(f"None of the kernels has its .{stage} file. {_WHERE[stage]} Try another --from.")
        return resources.enter_context(closing(Rebuilder(target, self.tool, self._scratch)))

    def _detect(self, target: Target, found: Sequence[KernelToBuild]) -> Detected:
        compiler, variant = self.tool.compiler, variant_of(target, self._env)
        device = Device(self._stock.device, self._arch or ", ".join(sorted(self._stock.by_arch)) or "unknown")
        warnings = ignored_toggles(target, variant)
        if not compiler_version(self.tool.versions):
            warnings.append(
                f"{self.tool.path} does not act like {compiler.program}, so the compiler's version is unknown."
            )
        if others := sum(source.buildable and source.kernel.stage != compiler.stage for source in found):
            warnings.append(f"{compiler.program} cannot build {plural(others, 'kernel')} of another vendor.")
        known = {**self.tool.versions, **machine(), "device": device.kind, "device_name": device.name}
        if self._rebuilder:
            triton, unread = self._rebuilder.detect(variant)
            known, warnings = {**known, **triton}, warnings + unread
        else:
            makers = {version for source in found if (version := source.kernel.build.triton)}
            known["triton"] = ", ".join(sorted(makers, key=version_key))
        return Detected(full_stack({**known, **target.overrides}), variant, device, tuple(warnings), ())

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        """Only `stock` and `collect` are asked of it."""
        if request["do"] == "stock":
            return Answer(fields=self._stock._asdict())
        cases, scope = sorted(self._sources), [f"{KERNEL_PREFIX}*", *self._stock.scope]
        # A name that only another architecture has is left to that one's run. One that none has is a mistake.
        others = [case for arch, theirs in self._stock.by_arch.items() if arch != self._arch for case in theirs]
        asked = list(map(full_name, request.get("names", ())))
        names = [name for name in asked if not is_among(name, others) or is_among(name, cases)] or asked
        return Answer(fields={"cases": cases, "excluded": [], "scope": scope, "names": names})

    def _attempt(self, slot: int, source: KernelToBuild, timeout: float) -> Attempt:
        kernel, compiler = source.kernel, self.tool.compiler

        def unbuilt(outcome: Outcome, why: str) -> Attempt:
            message = f"Not built, because {why}.\nIt is from {source.origin}."
            kind: Kind | None = "exception" if outcome == "fail" else None
            return Attempt(source.case, outcome, kind, message=message, suite=source.case.suite)

        if source.flaw:
            return unbuilt("fail", source.flaw)
        if kernel.stage != compiler.stage:
            return unbuilt("skip", f"{compiler.program} does not read .{kernel.stage} files")
        if source.case in self._twins:
            raise Unusable(f"{source.case} is there for several architectures. Choose one with --arch.")
        try:
            module, given = source.read(), source.read_input()
        except (OSError, ValueError) as error:
            return unbuilt("fail", f"it can no longer be read ({error})")

        def build(kernel: Kernel, module: bytes) -> Attempt:
            return self.tool.build(kernel, module, timeout, self._scratch.watch)

        if self._rebuilder and not source.passed_over:
            if self._rebuilder.stage not in given.texts:
                self._not_kept.add(source.case)
                return unbuilt("skip", f"its .{self._rebuilder.stage} file was not kept")
            return self._rebuilder.attempt(slot, kernel, given, timeout, build)
        if module is None:
            self._not_kept.add(source.case)
            return unbuilt("skip", source.passed_over or "only its hash was kept")
        built = build(kernel, module)
        return replace(built, artifacts=(*(built.artifacts or ()), *given.artifacts(kernel)))

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        if (source := self._sources.get(request["case"])) is None:
            raise Unusable(f"{request['case']} is no longer among the kernels.")
        try:
            # A kernel keeps its id when another Triton makes it again.
            attempt = replace(self._attempt(slot, source, timeout), case=source.case, suite=source.case.suite)
        except (InputError, NoVerdict) as error:
            raise Unusable(str(error)) from error
        except OSError as error:
            if not self._closed:
                raise Unusable(f"Cannot start {self.tool.path}: {error}") from error
        if self._closed:
            raise Unusable("The run has stopped.")
        return Executed(attempt, next(self._numbers))

    def warnings(self) -> list[str]:
        count = plural(len(self._not_kept), "kernel")
        return [f"Skipped {count} whose text was not kept, or has been pruned."] * bool(self._not_kept)

    def close(self) -> None:
        self._closed = True
        self._resources.close()
