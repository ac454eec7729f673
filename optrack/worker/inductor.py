"""Sets Inductor up for a worker: the user's config, the warm-up, and a clean slate for each case."""

from __future__ import annotations

import ast
import difflib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch._dynamo
from torch._inductor import codecache, config, metrics

from . import bisector, private_names
from .channel import Channel, Message, Refusal
from .hooks import around
from .repro import rank_candidates
from .vendors import all_vendors


def _value_of(text: str) -> Any:
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def apply_config(given: Mapping[str, str]) -> dict[str, Any]:
    """Sets the user's values, and returns them so that they can be set again inside a test's own patches."""
    private_names.check("config")
    values = {name: _value_of(text) for name, text in given.items()}
    for name, value in values.items():
        if name not in config._config:
            near = difflib.get_close_matches(name, config._config, n=3)
            hint = f" Did you mean {', '.join(near)}?" if near else ""
            raise Refusal(f"torch._inductor.config of torch {torch.__version__} has no {name!r}.{hint}")
        if isinstance(getattr(config, name), bool) and isinstance(value, str):
            raise Refusal(f"The config {name} takes true or false, not {value!r}.")
        setattr(config, name, value)
    return values


def bisecting() -> bool:
    """Under PyTorch's bisector, another backend may stand in for Inductor."""
    return "TORCH_BISECT_BACKEND" in os.environ


def prepare(channel: Channel, setup: Message) -> None:
    # Kernels compile in this process, where they can be watched; the workers are the parallelism.
    config.compile_threads = 1
    # To time its guards for a log line, Dynamo flushes the processor's caches: a tenth of a sample on a server.
    around("torch._dynamo.guards.profile_guard_manager", lambda *arguments: 0.0)
    if private_names.present("torch._inductor.codecache._precompile_header"):
        # The header takes as long as three kernels without it, and leads to the same binary.
        if setup["brief"] and private_names.present("torch._inductor.config.cpp_cache_precompile_headers"):
            config.cpp_cache_precompile_headers = False

        def off_the_clock(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            channel.send("pause")
            try:
                return original(*args, **kwargs)
            finally:
                channel.send("resume")

        around("torch._inductor.codecache._precompile_header", off_the_clock)
    _key_graphs_by_origin()
    if bisecting():
        bisector.watch_pytorch_bisector()
    if any("opt-bisect-limit" in value for value in os.environ.values()):
        bisector.echo_llvm_passes()
    if setup["device"] != "cpu":
        for vendor in all_vendors():
            if vendor.private_names and vendor.builds(vars(torch.version)):
                private_names.check(vendor.private_names)
        # With a remembered winner, a case's kernels would depend on which cases ran before it.
        config.autotune_local_cache = False
        _pin_autotuning()
        if setup["reuse"]:
            _refresh_device_properties()


def _pin_autotuning() -> None:
    choice = os.environ.get("OPTRACK_AUTOTUNE", "0")
    if choice == "timed":
        return
    if not choice.isdecimal():
        raise Refusal(f"OPTRACK_AUTOTUNE takes the number of a candidate, such as 0, or `timed`; not {choice!r}.")
    if private_names.check("autotune"):
        rank = partial(rank_candidates, int(choice))
        around("torch._inductor.runtime.triton_heuristics.CachingAutotuner.benchmark_all_configs", rank)


def _key_graphs_by_origin() -> None:
    """Kernels are named after the ops that a graph came from, which the key of Inductor's cache leaves out.

    `dot` and `vdot` decompose to one graph, so whichever ran first would lend the other its name, at every stage.
    """

    def init(original: Callable[..., None], details: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
        original(details, graph, *args, **kwargs)
        nodes = graph.graph.nodes if graph is not None else ()
        # Every attribute goes into the key.
        details.optrack_origins = " ".join(str(node.meta.get("original_aten")) for node in nodes)

    around("torch._inductor.codecache.FxGraphHashDetails.__init__", init)


def _refresh_device_properties() -> None:
    """Generated code describes the device as it was then; on XPU that includes the driver, which Triton acts on."""
    private_names.check("reuse")
    from torch._inductor.runtime.hints import DeviceProperties

    def init(original: Callable[..., None], tuner: Any, fn: Any, triton_meta: Any, *args: Any, **kwargs: Any) -> None:
        then = triton_meta["device"]
        now = DeviceProperties.create(torch.device(then.type, then.index))
        original(tuner, fn, {**triton_meta, "device": now}, *args, **kwargs)

    around("torch._inductor.runtime.triton_heuristics.CachingAutotuner.__init__", init)


def warm_up(device: str) -> None:
    """Does what only the first compile needs, so that no case's clock pays for it. It builds no kernel."""
    # Whatever fails here fails again inside a case, and is recorded there.
    with suppress(Exception):
        if device == "cpu":
            torch._inductor.cpu_vec_isa.pick_vec_isa()
        else:
            torch.utils._triton.triton_hash_with_backend()
        # PyTorch's bisector counts every compile.
        if not bisecting():
            torch.compile(lambda tensor: tensor.t())(torch.ones(2, 3, device=device))


def try_kernel(device: str) -> Message:
    """Compiles and launches one kernel. The message says what went wrong, if anything did."""
    built = metrics.generated_kernel_count
    try:
        numbers = torch.arange(64.0).to(device)
        got = torch.compile(lambda tensor: tensor * 3 + 1, fullgraph=True)(numbers).tolist()
    except Exception as error:
        return {"message": f"{type(error).__name__}: {error}"}
    if metrics.generated_kernel_count == built:
        return {"message": "It ran without reaching Inductor. Is torch.compile turned off?"}
    wrong = sum(value != 3 * number + 1 for number, value in enumerate(got))
    return {"message": f"It computed 3 * x + 1 wrongly for {wrong} of {len(got)} elements." if wrong else ""}


def forget_kernels() -> None:
    """The next case loads its kernels from the run's cache again, and so has them recorded."""
    torch._dynamo.reset()
    codecache.PyCodeCache.cache_clear()
    if loaded := private_names.find("torch._inductor.async_compile.CompiledTritonKernels"):
        loaded.cache_clear()
