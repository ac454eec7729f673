"""Runs a PyTorch checkout's own test file, unmodified, on one sample at a time."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch

from .. import inductor, vector_probes
from ..channel import Channel, Message, Refusal
from ..fingerprints import dtype_name
from ..hooks import wrap
from ..opinfo import OpInfoEngine
from ..samples import wants_gradients

_MODULE = "test_torchinductor_opinfo"
_EXTRA_SAMPLES = "_inductor_extra_samples"


def _import_test_file(checkout: str) -> Any:
    sys.path.insert(0, os.path.join(checkout, "test", "inductor"))
    try:
        return importlib.import_module(_MODULE)
    except (unittest.SkipTest, SystemExit) as skip:
        raise Refusal(f"The test file in {checkout} skips every test on this host: {skip}") from skip
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, ModuleNotFoundError) and not (error.name or "torch").startswith("torch"):
            raise
        raise Refusal(
            f"The checkout {checkout} does not match the installed torch {torch.__version__}"
            f" (commit {torch.version.git_version}): its test file fails with {type(error).__name__}: {error}"
        ) from error


def _table_name(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else str(op.name)


class CheckoutEngine(OpInfoEngine):
    def __init__(self, channel: Channel, setup: Message) -> None:
        # Importing the test file already asks the compiler.
        vector_probes.share(setup["probes"])
        self._module = _import_test_file(setup["path"])
        super().__init__(channel, setup)
        self._class: Any = getattr(self._module, f"TestInductorOpInfo{self.device.upper()}", None)
        if self._class is None:
            raise Refusal(f"The test file in {setup['path']} skips every test: it makes none for {self.device}.")
        self._class.setUpClass()
        self._extra_samples: Any = getattr(self._module, _EXTRA_SAMPLES, lambda *arguments: [])
        self._patches = ExitStack()
        self._checking = False
        for name in ("check_model", "check_model_gpu"):
            if hasattr(self._class, name):
                wrap(self._class, name, self._check_model)
        helpers = sys.modules[self._class.check_model.__module__]
        if hasattr(helpers, "compute_grads"):
            wrap(helpers, "compute_grads", self._compute_grads)

    def _test_name(self, op: Any, dtype: str) -> str:
        return f"test_comprehensive_{op.formatted_name}_{self.device}_{dtype}"

    def dtypes_of(self, op: Any) -> list[str]:
        return [dtype for dtype in super().dtypes_of(op) if hasattr(self._class, self._test_name(op, dtype))]

    def _extras(self, op: Any, dtype: Any) -> list[Any]:
        # The file makes these after asking for the op's own samples, and their random numbers depend on that.
        self.samples.all_of(op, dtype)
        device = self._class.get_primary_device()
        return list(self._extra_samples(_table_name(op), device, dtype, wants_gradients(op, self.device, dtype)))

    def count(self, op: str, dtype: str, most: int | None) -> Message:
        heavy = getattr(self._module, "inductor_one_sample", {}).get(self.device, {})
        info, torch_dtype = self.ops[op], getattr(torch, dtype)
        if torch_dtype in heavy.get(_table_name(info), ()) and not getattr(self._module, "ALL_SAMPLES", False):
            # As in the file, a sample that is asked for by its index runs all the same.
            return super().count(op, dtype, most or 1)
        reply = super().count(op, dtype, most)
        if hasattr(self._module, _EXTRA_SAMPLES) and "poisoned" not in reply:
            reply["count"] += len(self._extras(info, torch_dtype))
        return reply

    def test_for(self, op: Any, dtype: Any) -> unittest.TestCase:
        def only_this_sample(*args: Any, **kwargs: Any) -> Iterator[Any]:
            sample = self.samples.get(op, dtype, self.index)
            if sample is None:
                own = sum(1 for _ in self.samples.all_of(op, dtype))
                sample = next(iter(self._extras(op, dtype)[self.index - own :]), None)
            if sample is None:
                raise unittest.SkipTest(f"There is no sample {self.index} any more.")
            self.saw_inputs(op.get_op(), [sample.input, *sample.args], sample.kwargs)
            return iter([sample])

        test: unittest.TestCase = self._class(self._test_name(op, dtype_name(dtype)))
        self._patches.enter_context(patch.object(op, "sample_inputs", only_this_sample))
        self._patches.enter_context(patch.object(self._module, _EXTRA_SAMPLES, lambda *arguments: [], create=True))
        return test

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        self._checking = False
        with self._patches:
            reply = super().run(case, next_case, capture)
        if reply["outcome"] == "pass" and not self._checking:
            return {"outcome": "skip", "message": "The test returned without checking the sample."}
        return reply

    def _check_model(self, original: Callable[..., None], test: Any, *args: Any, **options: Any) -> None:
        self._checking = True
        if inductor.bisecting():
            options["check_has_compiled"] = False
        compile_function, assert_equal = torch.compile, test.assertEqual
        outputs: list[Any] = []

        def watched_compile(*compile_args: Any, **compile_options: Any) -> Callable[..., Any]:
            compiled = compile_function(*compile_args, **compile_options)

            def run(*inputs: Any, **keywords: Any) -> Any:
                outputs.append(compiled(*inputs, **keywords))
                if options.get("assert_equal", True) and len(outputs) == 1:
                    self.saw_output(outputs[0])
                return outputs[-1]

            return run

        def watched_assert(actual: Any, expected: Any, *rest: Any, **keywords: Any) -> None:
            if outputs and actual is outputs[0]:
                self.saw_reference(expected)
            assert_equal(actual, expected, *rest, **keywords)

        config = torch._inductor.config.patch(self.config)
        with config, patch("torch.compile", watched_compile), patch.object(test, "assertEqual", watched_assert):
            original(test, *args, **options)

    def _compute_grads(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.observer.phase = "gradient"
        return original(*args, **kwargs)


ENGINE = CheckoutEngine
