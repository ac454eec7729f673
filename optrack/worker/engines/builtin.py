"""The engine that needs only the installed torch: op_db's samples and decorators, and our own check."""

from __future__ import annotations

import unittest
import warnings
from typing import Any

import torch
from torch._inductor.test_case import TestCase
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_device_type import instantiate_device_type_tests, ops

from .. import private_names, vector_probes
from ..channel import Channel, Message
from ..fingerprints import dtype_name
from ..opinfo import OpInfoEngine
from ..sample_check import check_sample

TEST_CONFIG = {
    "implicit_fallbacks": False,
    "triton.autotune_pointwise": False,
    "triton.cudagraphs": False,
    "shape_padding": False,
}


def decorated_test(op: Any, dtype: Any, device: str, body: Any) -> Any:
    """A class with one test. Its names are PyTorch's, since an op's decorators choose their tests by name."""

    def test_comprehensive(self: Any, device: str, dtype: Any, op: Any) -> None:
        body(self, op, dtype)

    members = {"test_comprehensive": ops([op], allowed_dtypes=[dtype])(test_comprehensive)}
    scope = {"TestInductorOpInfo": type("TestInductorOpInfo", (TestCase,), members)}
    instantiate_device_type_tests(scope["TestInductorOpInfo"], scope, only_for=[device], allow_xpu=True)
    return scope[f"TestInductorOpInfo{device.upper()}"]


class BuiltinEngine(OpInfoEngine):
    def __init__(self, channel: Channel, setup: Message) -> None:
        vector_probes.share(setup["probes"])
        super().__init__(channel, setup)
        private_names.check("builtin")
        # This wrapper reseeds inside the op, which Dynamo cannot trace; `check_sample` seeds both sides instead.
        common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
        TestCase.setUpClass()
        self._test: tuple[str, Any] | None = None

    def test_for(self, op: Any, dtype: Any) -> unittest.TestCase:
        name = f"test_comprehensive_{op.formatted_name}_{self.device}_{dtype_name(dtype)}"
        if self._test is None or self._test[0] != name:
            self._test = name, decorated_test(op, dtype, self.device, self._check)
        test: unittest.TestCase = self._test[1](name)
        return test

    def _check(self, test: Any, op: Any, dtype: Any) -> None:
        if op.name.startswith("jiterator"):
            raise unittest.SkipTest("Jiterator launches its kernel past the dispatcher, so it cannot be traced.")
        # The FFT and eigenvalue ops have meta functions with other strides than their kernels'.
        wrong_meta = op.formatted_name.startswith(("fft_", "linalg_eig"))
        config = {**TEST_CONFIG, **({"size_asserts": False} if wrong_meta else {}), **self.config}
        with torch._inductor.config.patch(config), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sample = self.samples.get(op, dtype, self.index)
            if sample is None:
                raise unittest.SkipTest(f"There is no sample {self.index} any more.")
            check_sample(self, test, op, dtype, sample)


ENGINE = BuiltinEngine
