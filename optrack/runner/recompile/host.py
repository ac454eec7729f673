"""A host whose cases are kernels. The compiler is a process of its own for each, so there are no Python workers."""

import itertools
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from optrack.model.errors import InputError
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.results import Attempt, Kind, Outcome
from optrack.model.secrets import secrets_in
from optrack.model.stack import compiler_version, full_stack
from optrack.model.text import plural
from optrack.runner.commands import run_within
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected, ignored_toggles, machine
from optrack.runner.host import Cache, Executed, Unusable
from optrack.runner.process import Answer
from optrack.runner.recompile.building import attempt_to_build
from optrack.runner.recompile.sources import Source, Sources, aimed
from optrack.runner.recompile.stock import full_name, is_among, sources_of, stages_of, stock_of
from optrack.runner.recompile.tool import Tool, choose_tool
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, variant_of


class CompilerHost:
    def __init__(self, target: Target, jobs: int | None = None) -> None:
        if target.given.config:
            raise InputError("--config sets Inductor's options, which a recompile never reads.")
        self._env, self._numbers, self._closed = environment(target), itertools.count(), False
        self._secrets, self._not_kept = secrets_in(self._env), set[str]()
        with ExitStack() as resources:
            scope, everything = sources_of(target, resources)
            self.tool: Tool = choose_tool(target, stages_of(everything), self._env)
            everything = aimed(everything, target.arch)
            self._stock = stock_of(Sources(scope, everything), self.tool.compiler.stage)
            found = aimed(everything, target.arch, target.only_arch)
            self._sources = {source.case: source for source in reversed(found)}
            self._arch = target.arch or target.only_arch
            self._twins = {
                s.case for s in found if s.buildable and s.kernel.build.arch != self._sources[s.case].kernel.build.arch
            }
            self.found = self._detect(target, found)
            self._scratch = resources.enter_context(closing(Scratch()))
            self._env |= self._scratch.caches("recompile")
            self._resources = resources.pop_all()
        self.name, self.slots = self.found.stack["host"] or "this host", jobs or len(os.sched_getaffinity(0))

    def _detect(self, target: Target, found: Sequence[Source]) -> Detected:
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

    def call(self, arguments: Sequence[str], folder: Path, timeout: float) -> tuple[int | None, str]:
        try:
            ended = run_within(self._scratch, [self.tool.path, *arguments], self._env, folder, timeout, self._secrets)
        except OSError as error:
            raise Unusable(f"Cannot start {self.tool.path}: {error}") from error
        if self._closed:
            raise Unusable("The run has stopped.")
        return ended

    def _attempt(self, source: Source, folder: Path, timeout: float) -> Attempt:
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
            module = source.read()
        except (OSError, ValueError) as error:
            return unbuilt("fail", f"it can no longer be read ({error})")
        if module is None:
            self._not_kept.add(source.case)
            return unbuilt("skip", source.passed_over or "only its hash was kept")
        return attempt_to_build(kernel, module, folder, lambda arguments, at: self.call(arguments, at, timeout))

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        if (source := self._sources.get(request["case"])) is None:
            raise Unusable(f"{request['case']} is no longer among the kernels.")
        number = next(self._numbers)
        folder = self._scratch.root / str(number)
        try:
            folder.mkdir()
            return Executed(self._attempt(source, folder, timeout), number)
        except OSError as error:
            raise Unusable("The run has stopped." if self._closed else f"Cannot work in {folder}: {error}") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def start(self, slots: int, cache: Cache) -> None:
        """There is no worker to start, to make ready or to retire."""

    def foresee(self, cases: Sequence[str], cache: Cache, timeout: float) -> None:
        return None

    def ready(self, slot: int, cache: Cache) -> None:
        return None

    def retire(self, slot: int) -> None:
        return None

    def warnings(self) -> list[str]:
        count = plural(len(self._not_kept), "kernel")
        return [f"Skipped {count} whose text was not kept, or has been pruned."] * bool(self._not_kept)

    def close(self) -> None:
        self._closed = True
        self._resources.close()
