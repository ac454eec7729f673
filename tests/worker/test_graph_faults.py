"""Faults of a compiled graph that the size of its error alone would not show."""

import pytest
from real import QUICK, results_of, write

pytestmark = pytest.mark.torch

#: Most of the graphs are a library's calls alone, which need no C++ compiler.
PROGRAM = """
    import contextlib, torch, torch._inductor.config

    def call(function, *args, change=lambda graph: None):
        with torch._inductor.config.patch(post_grad_custom_post_pass=change), contextlib.suppress(RuntimeError):
            torch.compile(function)(*args).sum().backward()

    def swap(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default):
            node.args = (node.args[0], *node.args[:0:-1])

    def in_place(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default):
            node.target = torch.ops.aten.relu_.default

    def crash_in_backward(graph):
        assert not [node for node in graph.nodes if "tangent" in node.name], "a pass crashed"

    def masked(mask, a, b): return torch.addmm(mask, a, b)
    def healthy(mask, a, b): return torch.addmm(mask, a, b)
    def with_a_nan(mask, a, b): return torch.addmm(mask, a, b)
    def overwrites(a): return a.relu() * 2
    def uncompiled(a, b): return a @ b
    def half_compiled(a, b): return a @ b

    a, b = torch.randn(2, 8, 8)
    mask = torch.full((8, 8), -1e9).triu(1)
    call(masked, mask, a, b, change=swap)
    call(healthy, mask, a, b)

    def spread(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default):
            node.args = (node.args[0], node.args[0], node.args[2])

    mask[0, 0] = torch.nan
    call(with_a_nan, mask * 0, torch.zeros(8, 8), b, change=spread)
    call(overwrites, kept := a.clone(), change=in_place)
    call(uncompiled, a, b, change=lambda graph: 1 / 0)
    call(half_compiled, a.clone().requires_grad_(), b, change=crash_in_backward)
"""


def test_no_mask_stray_nan_or_caught_error_hides_a_fault(optrack):
    reply = optrack("run", *QUICK, "--script", write("model.py", PROGRAM))
    results = {case.removeprefix("model.py::graph/"): result for case, result in results_of(optrack).items()}
    assert {case: result["kind"] for case, result in results.items()} == {
        "model.py::main": None,
        "masked/forward": "mismatch",
        "healthy/forward": None,
        "overwrites/forward": "mismatch",
        "uncompiled/forward": "compile_error",
        "half_compiled/forward": None,
        "half_compiled/backward": "compile_error",
    }
    assert "changed its input 0" in results["overwrites/forward"]["message"]
    assert "a pass crashed" in results["half_compiled/backward"]["message"]
    said = " ".join((reply.out + reply.err).split())
    assert "graph/with_a_nan/forward" in said and "far more NaNs" in said
