"""The baseline: optrack's own checks with nothing recorded, as one pytest test for each op and dtype.

Inductor's TestCase gives each test a fresh cache, as in PyTorch's CI.
"""

import os
from types import SimpleNamespace

import torch
from torch.testing._internal.common_methods_invocations import op_db

from benchmarks.sweep_set import TESTS
from optrack.worker.engines.builtin import TEST_CONFIG, decorated_test
from optrack.worker.sample_check import check_sample
from optrack.worker.samples import Samples
from optrack.worker.vendors import vendor_of

DEVICE = os.environ["BENCH_DEVICE"]


def _ignore(*seen):
    pass


def _check_all_samples(test, op, dtype):
    unrecorded = dict.fromkeys(("saw_inputs", "saw_reference", "saw_output"), _ignore)
    engine = SimpleNamespace(device=DEVICE, vendor=vendor_of(DEVICE, torch), observer=SimpleNamespace(), **unrecorded)
    for sample in Samples(DEVICE).all_of(op, dtype):
        torch._dynamo.reset()
        # PyTorch stops at the first failing sample; going on keeps the work the same on both sides.
        try:
            with torch._inductor.config.patch(TEST_CONFIG):
                check_sample(engine, test, op, dtype, sample)
            verdict = "pass"
        except Exception:
            verdict = "fail"
        with open(os.environ["BENCH_VERDICTS"], "a") as verdicts:
            print(verdict, file=verdicts)


_ops = {op.formatted_name: op for op in op_db}
for _name, _dtype in TESTS:
    globals()[f"Test_{_name}_{_dtype}"] = decorated_test(
        _ops[_name], getattr(torch, _dtype), DEVICE, _check_all_samples
    )
