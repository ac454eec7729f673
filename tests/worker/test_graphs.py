"""A script's compiled graphs, held against eager by real torch."""

import json
import re
import sqlite3
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from real import QUICK, results_of, write

pytestmark = pytest.mark.torch

RELU_BUG = ("--config", "cpp.inject_relu_bug_TESTING_ONLY=accuracy")
TRAINING = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.norm = torch.nn.Linear(16, 32), torch.nn.BatchNorm1d(32)

        def forward(self, x):
            noise = torch.randn_like(x) + torch.randint(-3, 4, x.shape) * torch.empty(16).bernoulli_(0.5)
            return torch.nn.functional.dropout(self.norm(self.linear(x + noise).float()).relu(), 0.3).sum()

    torch.manual_seed(0)
    net = Net()
    with torch.autocast("cpu", torch.bfloat16):
        loss = torch.compile(net)(torch.randn(8, 16))
    loss.backward()
    seen = [loss, net.linear.weight.grad.sum(), net.norm.running_mean.sum(), torch.rand(())]
    open("seen", "w").write(str([each.item() for each in seen]))
"""


def run(optrack, source, *more):
    write("model.py", source)
    reply = optrack("run", *QUICK, "--script", "model.py", *more)
    return reply, {case.removeprefix("model.py::"): result for case, result in results_of(optrack).items()}


def outcomes(results):
    return {case: result["outcome"] for case, result in results.items()}


def test_a_healthy_step_passes_with_dropout_and_half_precision_and_keeps_its_numbers(optrack, monkeypatch):
    reply, results = run(optrack, TRAINING)
    assert outcomes(results) == dict.fromkeys(["main", "graph/Net/forward", "graph/Net/backward"], "pass")
    assert reply.code == 0 and 0 < results["graph/Net/forward"]["measures"]["error"] < 0.05
    watched = Path("seen").read_text()
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")
    subprocess.run([sys.executable, "model.py"], check=True)
    assert Path("seen").read_text() == watched


def test_a_wrong_graph_fails_in_any_rank_and_none_of_its_values_is_kept(optrack, db):
    source = """
        import os, subprocess, sys

        def step(x):
            return x * 2, x.relu()

        if "RANK" not in os.environ:
            # The second finds the first's graph in the cache.
            for rank in "01":
                subprocess.run([sys.executable, __file__], env={"RANK": rank, **os.environ}, check=True)
        else:
            import torch
            torch.compile(step)(torch.full([5], -73519.0 if os.environ["RANK"] == "1" else float("nan")) - 100)
    """
    reply, results = run(optrack, source, *RELU_BUG)
    assert reply.code == 1 and outcomes(results) == {"main": "pass", "graph/step/forward": "fail"}
    failure = results["graph/step/forward"]
    assert failure["kind"] == "mismatch" and "output 1 (aten.relu.default at model.py:4)" in failure["message"]
    assert "cpp_fused" in optrack("show", 1, failure["case"], "--json").out
    texts = (zlib.decompress(content).decode(errors="replace") for (content,) in db.rows("SELECT content FROM texts"))
    stored = " ".join([*sqlite3.connect(db.path).iterdump(), *texts, json.dumps(results)])
    # As a whole number, since its digits turn up by chance in hashes and in compressed bytes.
    assert re.findall(r"(?<![\w.])(?:7361[89]\b|7\.36\d*e\+)", stored) == []


def test_a_pass_that_rewrites_the_graph_wrongly_is_caught_and_what_cannot_be_checked_is_unproven(optrack):
    source = """
        import sys, torch, torch._inductor.config

        def swap_operands(graph):
            for node in graph.find_nodes(op="call_function", target=torch.ops.aten.mm.default):
                node.args = node.args[::-1]

        def product(a, b): return a @ b
        def poisoned(a, b): return a @ b
        def large(a, b): return a @ b

        a, b = torch.randn(2, 4, 4)
        with torch._inductor.config.patch(joint_custom_post_pass=swap_operands):
            torch.compile(product)(a, b)
        torch.compile(poisoned)(a * torch.nan, b)
        sys.modules["optrack_worker.graphs.memory"].free_on_host = lambda: 1 << 20
        assert torch.compile(large)(torch.ones(2048, 1024), torch.ones(1024, 1)).sum() == 2048 * 1024
    """
    reply, results = run(optrack, source)
    assert outcomes(results) == {"main": "pass", "graph/product/forward": "fail"}
    said = " ".join((reply.out + reply.err).split())
    assert "graph/poisoned/forward" in said and "eager's own results are NaN" in said
    assert "graph/large/forward" in said and "not enough memory" in said


def test_attention_fails_on_a_torch_that_fuses_it_wrongly_and_only_there(optrack):
    source = """
        import torch

        def attend(q, k, v):
            return (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * 0.35).softmax(dim=-1) @ v.transpose(1, 2)

        inputs = torch.randn(3, 2, 4, 4, 8)
        right = torch.allclose(torch.compile(attend)(*inputs), attend(*inputs), atol=1e-3)
        open("seen", "w").write("pass" if right else "fail")
    """
    assert outcomes(run(optrack, source)[1]) == {"main": "pass", "graph/attend/forward": Path("seen").read_text()}


def test_a_slower_graph_leads_to_its_kernel_and_timing_leaves_the_program_alone(optrack):
    source = """
        import os, time, torch

        @torch.library.custom_op("lab::wait", mutates_args=())
        def wait(x: torch.Tensor) -> torch.Tensor:
            time.sleep(float(os.environ["SECONDS_LOST"]))
            return x.clone()

        wait.register_fake(torch.empty_like)

        def step(x, count):
            count.add_(1)
            return wait(x @ x)

        torch.compile(step)(torch.ones(4, 4), count := torch.zeros(()))
        assert count == 1
    """
    for seconds in (0, 0.2):
        reply, results = run(optrack, source, "--time", "--env", f"SECONDS_LOST={seconds}")
        assert reply.code == 0 and results["graph/step/forward"]["measures"]["time_us"] > seconds * 1e6
    worst, *others = optrack("explain", 1, 2, "model.py::main", "--json").json["time_lost"]
    assert worst["kernel"] == "lab::wait 4x4"
    assert sorted(each["kernel"].partition("_")[0] for each in others) == ["aten::mm 4x4 4x4 4x4", "cpp"]


def test_a_custom_op_that_draws_from_python_leaves_its_generators_as_they_were(optrack):
    source = """
        import random, numpy, torch

        @torch.library.custom_op("lab::jitter", mutates_args=())
        def jitter(x: torch.Tensor) -> torch.Tensor:
            return x + random.random() + numpy.random.rand()

        jitter.register_fake(torch.empty_like)

        def then(function):
            random.seed(1), numpy.random.seed(1)
            function(torch.ones(4))
            return random.random(), numpy.random.rand()

        assert then(torch.compile(lambda x: jitter(x))) == then(jitter)
    """
    reply, results = run(optrack, source)
    assert (reply.code, len(results)) == (0, 2), reply.out
