"""--pytorch-dir, on a small stand-in that is built the way PyTorch's test file is."""

import pytest
from real import QUICK, outcomes_of, results_of, write

pytestmark = pytest.mark.torch

TEST_FILE = "checkout/test/inductor/test_torchinductor_opinfo.py"
HELPERS = """
import torch

def check_model(self, model, inputs, kwargs):
    expected = model(*inputs, **kwargs)
    actual = torch.compile(model, fullgraph=True)(*inputs, **kwargs)
    self.assertEqual(actual, expected)
"""
TESTS = """
import unittest
import torch
from torch._inductor.test_case import TestCase
from torch.testing._internal.common_device_type import instantiate_device_type_tests, ops
from torch.testing._internal.common_methods_invocations import DecorateInfo, SampleInput, op_db
from test_torchinductor import check_model

by_name = {op.formatted_name: op for op in op_db}
expected = unittest.expectedFailure
marks = {"t": expected, "flipud": unittest.skip("not today"), "nn_functional_relu": expected}
for name, mark in marks.items():
    by_name[name].decorators = (*by_name[name].decorators, DecorateInfo(mark, "TestInductorOpInfo"))
inductor_one_sample = {"cpu": {"lerp": {torch.float16}}}

def _inductor_extra_samples(name, device, dtype, requires_grad):
    return [SampleInput(torch.ones(7, 1, dtype=dtype))] if name == "t" else []

class TestInductorOpInfo(TestCase):
    check_model = check_model

    @ops(op_db, allowed_dtypes=[torch.float16])
    def test_comprehensive(self, device, dtype, op):
        call = op.get_op()
        for sample in [*op.sample_inputs(device, dtype), *_inductor_extra_samples(op.name, device, dtype, False)]:
            self.check_model(lambda *a, **k: call(*a, **k), [sample.input, *sample.args], sample.kwargs)

instantiate_device_type_tests(TestInductorOpInfo, globals())
"""


def test_the_files_own_marks_and_tables_decide(optrack):
    write("checkout/test/inductor/test_torchinductor.py", HELPERS)
    write(TEST_FILE, TESTS)
    cases = ("t", "lerp", "flipud:float16:0", "nn_functional_relu:float16:1", "nn_functional_leaky_relu:float16:0")
    bug = ("--config", "cpp.inject_relu_bug_TESTING_ONLY=accuracy")
    assert optrack("run", *cases, "--pytorch-dir", "checkout", *bug, *QUICK, "-j", 1).code == 0
    assert outcomes_of(optrack) == {
        **{f"t:float16:{sample}": "xpass" for sample in range(4)},
        "lerp:float16:0": "pass",
        "flipud:float16:0": "skip",
        "nn_functional_relu:float16:1": "xfail",
        "nn_functional_leaky_relu:float16:0": "pass",
    }
    theirs = results_of(optrack)
    assert theirs["t:float16:3"]["inputs"] == "float16[7, 1]"
    assert theirs["lerp:float16:0"]["reference_hash"] and theirs["lerp:float16:0"]["error_ratio"] is not None

    optrack("run", "lerp:float16:0", "nn_functional_relu:float16:1", *bug, *QUICK, "-j", 1)
    for name in ("inputs_hash", "output_hash"):
        assert results_of(optrack)["lerp:float16:0"][name] == theirs["lerp:float16:0"][name]
    flips = optrack("flips", "--json").json
    assert flips["changed"] == {"engine": ["pytorch", "builtin"]}
    assert [(flip["before"], flip["after"]) for flip in flips["flips"]] == [("xfail", "fail")]


def test_a_checkout_that_cannot_run_says_why(optrack):
    write("checkout/README", "")
    assert "is not a PyTorch checkout" in optrack("run", "exp", "--pytorch-dir", "checkout").err
    for source, cause in [
        ("from torch import something_newer", "does not match the installed torch"),
        ("import unittest\nraise unittest.SkipTest('requires CUDA')", "skips every test on this host: requires CUDA"),
    ]:
        write(TEST_FILE, source)
        reply = optrack("run", "exp:float32:0", "--pytorch-dir", "checkout")
        assert reply.code == 2 and cause in reply.err
