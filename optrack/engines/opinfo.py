"""Samples of PyTorch's op database, tested by optrack's own rules or by a checkout's test file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from optrack.engines.base import Engine, Probe
from optrack.model.cases import PYTORCH_TEST_FILE, parse_case, pytorch_test_name
from optrack.model.repro import environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.selection import Selection
from optrack.model.stack import Stack, version_key
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.discovery import Discovery
    from optrack.runner.host import Cache, Host
    from optrack.runner.target import Target


_OLDEST_TORCH = (2, 7)


class Builtin(Engine):
    traits = Traits(opinfo=True, launches_kernels=True)
    needs = ("numpy", "expecttest")

    def find_cases(self, host: Host, cache: Cache, selection: Selection) -> Discovery:
        from optrack.runner.op_samples import find_samples

        return find_samples(host, cache, selection)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        from optrack.backends.vendors import torch_device

        env = environment_of(run)
        if (parsed := parse_case(case)) is None:
            return with_environment(env, ["python", PYTORCH_TEST_FILE])
        if (sample := failed_sample if parsed.sample is None else parsed.sample) is not None:
            env["PYTORCH_OPINFO_SAMPLE_INPUT_INDEX"] = str(sample)
        test = pytorch_test_name(parsed, torch_device(run.stack["device"]))
        command = with_environment(env, ["python", PYTORCH_TEST_FILE, test])
        config = ", ".join(f"{name}={value}" for name, value in run.variant.config.items())
        return command + (f"  # with torch._inductor.config {' '.join(config.split())}" if config else "")

    def problems(self, target: Target, probe: Probe, stack: Stack, env: Mapping[str, str]) -> list[str]:
        from optrack.backends.cpu import compiler_name

        python = probe["executable"]
        if probe["torch"] is None:
            return [f"{python} has no torch. Install yours there, or name another Python with --python."]
        problems = super().problems(target, probe, stack, env)
        if version_key(probe["torch"]["version"])[:2] < _OLDEST_TORCH:
            problems.append(f"torch {probe['torch']['version']} is too old: optrack needs 2.7 or later.")
        if stack["device"] == "cpu" and not stack["compiler"]:
            problems.append(
                f"Inductor needs a C++ compiler for the CPU, and {compiler_name(env)} is missing or does not run."
                " Install one (apt install g++, or dnf install gcc-c++), or set CXX."
            )
        if stack["device"] != "cpu" and probe["triton"] is None:
            problems.append(f"Inductor needs Triton for {stack['device']}, and {python} has none.")
        return problems


class PyTorchCheckout(Builtin):
    traits = Traits(opinfo=True, launches_kernels=True, option="pytorch_dir")

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        from optrack.runner.detect.suite import Suite

        test_file = Path(str(target.path), PYTORCH_TEST_FILE)
        # The second holds `check_model`, which gives the verdict.
        return Suite(test_file.parent, (test_file, test_file.with_name("test_torchinductor.py")))

    def problems(self, target: Target, probe: Probe, stack: Stack, env: Mapping[str, str]) -> list[str]:
        problems = super().problems(target, probe, stack, env)
        if not Path(str(target.path), PYTORCH_TEST_FILE).is_file():
            problems.append(f"{target.path} is not a PyTorch checkout: it has no {PYTORCH_TEST_FILE}.")
        return problems
