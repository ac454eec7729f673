"""Exits non-zero while the bug in ticket.md is there. Needs only torch, and Triton for a GPU.

    python repro.py            the mode named in inputs/case.json
    python repro.py direct     runs Inductor's generated code, from generated/inductor*.py
    python repro.py compile    compiles Dynamo's graph, from generated/dynamo*.py, and compares it with eager

It sets no toggle: give those in the environment, as the ticket shows.
"""

from __future__ import annotations

import functools
import importlib.util
import itertools
import json
import math
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

HERE = Path(__file__).resolve().parent


def empty_caches(folder: str) -> None:
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TMPDIR"):
        os.environ[name] = tempfile.mkdtemp(dir=folder)
    tempfile.tempdir = None
    os.environ.update(NEO_CACHE_PERSISTENT="0", SYCL_CACHE_PERSISTENT="0", CUDA_CACHE_DISABLE="1", CCACHE_DISABLE="1")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def rank_candidates(choice: int, benchmark_all_configs: Any, *args: Any, **kwargs: Any) -> Any:
    """Takes the stopwatch out of Inductor's choice between a kernel's block sizes, here and in optrack's workers.

    The candidates sum in different orders, so a timed choice changes output bits, and borderline verdicts, between
    two runs on one stack. Here each candidate is still compiled and launched, once, and the same one always wins.
    """
    from torch._inductor.runtime.triton_heuristics import benchmarker

    candidates = itertools.count()

    def launch_once(launch: Any, *_: Any, **__: Any) -> float:
        try:
            launch()
        except RuntimeError as error:
            # Inductor's own timer passes over a candidate that the device cannot launch.
            if "invalid configuration" not in str(error).lower():
                raise
            return math.inf
        return 1.0 if next(candidates) == choice else 2.0

    with patch.object(benchmarker, "benchmark_gpu", launch_once):
        return benchmark_all_configs(*args, **kwargs)


def view_of(storage: Any, view: dict[str, Any]) -> Any:
    import torch

    tensor = torch.empty(0, dtype=getattr(torch, view["dtype"]), device=storage.device)
    return tensor.set_(storage, view["offset"], view["shape"], view["stride"])


def load(values: list[Any], with_grad: bool = False) -> list[Any]:
    """Tensors are raw bytes; those that name one file share its storage."""
    import torch

    storages: dict[str, Any] = {}
    loaded = []
    for value in values:
        if isinstance(value, dict):
            if value["file"] not in storages:
                data = bytearray((HERE / "inputs" / value["file"]).read_bytes())
                flat = torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8)
                storages[value["file"]] = flat.to(value["device"], copy=True).untyped_storage()
            tensor = view_of(storages[value["file"]], value)
            if value["layout"] != "strided":
                tensor = tensor.to_sparse(layout=getattr(torch, value["layout"]))
            value = tensor.requires_grad_(with_grad and value["grad"])
        loaded.append(value)
    return loaded


def run_generated(case: dict[str, Any]) -> None:
    import torch
    from torch._inductor import codecache

    wrong = case["wrong"] or {}
    for number, saved in enumerate(case["modules"]):
        source = (HERE / saved["source"]).read_text(encoding="utf-8")
        if hasattr(codecache, "cpp_prefix_path"):
            # This torch keeps a header in its cache, which is now another folder.
            source = re.sub(r'#include "/[^"]*/c\w{51}\.h"', f'#include "{codecache.cpp_prefix_path()}"', source)
        path = Path(tempfile.mkdtemp(), "generated.py")
        path.write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(f"generated{number}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if saved["inputs"] is None:
            continue
        inputs = load(saved["inputs"])
        tensors = [*module.call(list(inputs)), *inputs]
        if wrong.get("module") == number:
            actual = view_of(tensors[wrong["position"]].untyped_storage(), wrong["view"]).cpu()
            expected = load([wrong["expected"]])[0]
            torch.testing.assert_close(actual, expected, rtol=wrong["rtol"], atol=wrong["atol"], equal_nan=True)


def compile_graphs(case: dict[str, Any]) -> None:
    import torch

    wrong = case["wrong"] or {}
    for saved in case["graphs"]:
        scope = {"torch": torch, "device": torch.device, "inf": math.inf, "nan": math.nan, "math": math}
        path = HERE / saved["source"]
        exec(compile(path.read_text(encoding="utf-8"), path, "exec"), scope)
        forward: Any = scope["forward"]
        inputs, eager_inputs = load(saved["inputs"], with_grad=True), load(saved["inputs"], with_grad=True)
        if wrong and case["in_float32"]:
            # Half precision was judged against float32.
            halves = (torch.float16, torch.bfloat16)
            eager_inputs = [x.float() if getattr(x, "dtype", None) in halves else x for x in eager_inputs]
        sides = [list(torch.compile(forward)(None, *inputs)), list(forward(None, *eager_inputs))]
        if case["phase"] == "gradient" and case["device"] != "cpu":
            sides[1] = [b.to(a.dtype) if isinstance(b, torch.Tensor) else b for a, b in zip(*sides)]
            sides = [gradients(side, given) for side, given in zip(sides, (inputs, eager_inputs))]
        elif case["phase"] == "input":
            sides = [inputs, eager_inputs]
        for actual, expected in zip(*sides):
            if not isinstance(expected, torch.Tensor):
                continue
            if wrong:
                tolerance = {"rtol": wrong["rtol"], "atol": wrong["atol"]}
                torch.testing.assert_close(actual, expected.to(actual.dtype), equal_nan=True, **tolerance)
            else:
                # Without a wrong value to look for, only dtypes, shapes and strides are compared.
                torch.testing.assert_close(
                    actual.to("meta"), expected.to("meta"), check_stride=case["kind"] == "metadata"
                )


def gradients(outputs: list[Any], inputs: list[Any]) -> list[Any]:
    import torch

    outputs, inputs = ([x for x in side if getattr(x, "requires_grad", False)] for side in (outputs, inputs))
    if not outputs:
        return []
    torch.manual_seed(0)
    seeds = [torch.randn(output.shape, dtype=output.dtype, device=output.device) for output in outputs]
    return list(torch.autograd.grad(outputs, inputs, [seed / seed.norm() for seed in seeds], allow_unused=True))


def main() -> None:
    case = json.loads((HERE / "inputs" / "case.json").read_text(encoding="utf-8"))
    modes = {"direct": run_generated, "compile": compile_graphs}
    mode = sys.argv[1] if len(sys.argv) > 1 else case["mode"]
    if mode not in case["modes"]:
        sys.exit(f"This bundle can run as: {', '.join(case['modes'])}")
    with tempfile.TemporaryDirectory() as folder:
        empty_caches(folder)
        import torch
        from torch._inductor import config

        # One precompiled header takes longer than these few kernels without it.
        brief = {"cpp_cache_precompile_headers": False} if hasattr(config, "cpp_cache_precompile_headers") else {}
        choice = os.environ.get("OPTRACK_AUTOTUNE", "0")
        if case["device"] != "cpu" and choice != "timed":
            from torch._inductor.runtime.triton_heuristics import CachingAutotuner

            rank = functools.partial(rank_candidates, int(choice), CachingAutotuner.benchmark_all_configs)
            CachingAutotuner.benchmark_all_configs = lambda *args, **kwargs: rank(*args, **kwargs)
        with config.patch({**brief, **case["config"]}):
            modes[mode](case)
        if case["device"] != "cpu":
            getattr(torch, case["device"]).synchronize()
    print("PASS: the bug is not there.")


if __name__ == "__main__":
    main()
