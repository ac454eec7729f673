"""What both OpInfo engines do around a sample: PyTorch's decorators, the evidence, and the reply."""

from __future__ import annotations

import traceback
import unittest
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from . import bisector, faults, inductor, private_names
from .capture import Capture
from .channel import Channel, Message
from .engine import Engine, device_fault, synchronize
from .fingerprints import describe_inputs, dtype_name, fingerprint, tensors_in
from .samples import Samples
from .variation import VariationWatch
from .vendors import vendor_of
from .vendors.vendor import Leeway


class OpInfoEngine(Engine):
    requests = ("catalog", "count", "warm", "run", "try_kernel", "subsystems")

    def __init__(self, channel: Channel, setup: Message) -> None:
        super().__init__(channel, setup)
        private_names.check("opinfo")
        inductor.prepare(channel, setup)
        self.config = inductor.apply_config(setup["config"])
        self.ops = {op.formatted_name: op for op in op_db}
        self.samples = Samples(self.device)
        self.vendor = vendor_of(self.device, torch)
        self._variation = VariationWatch()
        self.index = 0
        self._call: tuple[Callable[..., Any], list[Any], dict[str, Any]] | None = None
        self._inputs_hash: int | None = None
        self._output: Any = None

    def test_for(self, op: Any, dtype: Any) -> unittest.TestCase:
        """The test, decorated as PyTorch's is, which checks the sample at `self.index`."""
        raise NotImplementedError

    def leeway(self, op: str, dtype: str) -> Leeway:
        return self.vendor.leeway(op, dtype) if self.vendor else Leeway(in_float32=self.device == "cpu")

    def warm(self) -> Message:
        inductor.warm_up(self.device)
        return super().warm()

    def try_kernel(self) -> Message:
        # Recorded as a case is, so that a hook that fails shows here too.
        self.begin_case()
        return inductor.try_kernel(self.device)

    def subsystems(self) -> Message:
        return bisector.subsystems()

    def dtypes_of(self, op: Any) -> list[str]:
        return sorted(map(dtype_name, op.supported_dtypes(self.device)))

    def catalog(self) -> Message:
        return {"ops": {name: self.dtypes_of(op) for name, op in self.ops.items()}}

    def count(self, op: str, dtype: str, most: int | None) -> Message:
        """A sample that cannot be made is counted, so that it runs and is charged with the fault."""
        made = 0
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for _ in self.samples.all_of(self.ops[op], getattr(torch, dtype)):
                    made += 1
                    self.channel.note(count=made + 1)
                    if made == most:
                        break
        except Exception:
            return {"count": made + 1, "poisoned": bool(device_fault(self.device))}
        return {"count": made}

    def _skip_missing_dtypes(self, values: Any) -> None:
        """Only for what a sample itself asks for. If Inductor brings in such a dtype, that is a failure."""
        dtypes = {
            value.dtype if isinstance(value, torch.Tensor) else value
            for value in tree_leaves(values)
            if isinstance(value, (torch.Tensor, torch.dtype))
        }
        for name in self.vendor.missing_dtypes(torch) if self.vendor else ():
            if getattr(torch, name) in dtypes:
                raise unittest.SkipTest(f"This device has no {name}.")

    def saw_inputs(self, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> None:
        self._skip_missing_dtypes([args, kwargs])
        with faults.recording("a case's inputs"):
            self._call, self._inputs_hash = (function, args, kwargs), fingerprint([args, kwargs], with_layout=True)
            self.channel.note(inputs=[self._inputs_hash, describe_inputs(args, kwargs)])

    def saw_output(self, output: Any) -> None:
        self._output = output
        # A kernel's fault belongs to the case, so it must come out before the recording starts.
        synchronize(self.device)
        with faults.recording("the hash of a case's output"):
            self.channel.note(output_hash=fingerprint(output))
            self.channel.note(output_varies=self._variation.output_varies(output))

    def saw_reference(self, reference: Any) -> None:
        synchronize(self.device)
        with faults.recording("the hash of eager's result"):
            self.channel.note(reference_hash=fingerprint(reference))

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        name, dtype, index = case.split(":")
        self.index, self._call, self._output = int(index), None, None
        inductor.forget_kernels()
        self.begin_case()
        self._variation.begin()
        captured = Capture(capture, self.kernels, self.config) if capture else None
        reply = self.end_case(self._verdict(self.ops[name], getattr(torch, dtype)))
        if "poisoned" not in reply:
            if self._inputs_changed():
                self.samples.forget()
            if captured:
                captured.finish(self.observer.phase, self.observer.disagreement, self.leeway(name, dtype).in_float32)
        return reply

    def _inputs_changed(self) -> bool:
        if self._call is None:
            return False
        # A bad kernel can leave an input in a state that cannot be read.
        with suppress(RuntimeError):
            return fingerprint(list(self._call[1:]), with_layout=True) != self._inputs_hash
        return True

    def _verdict(self, op: Any, dtype: Any) -> Message:
        test = self.test_for(op, dtype)
        method = getattr(test, test._testMethodName)
        expected = bool(getattr(method, "__unittest_expecting_failure__", False))
        try:
            if getattr(method, "__unittest_skip__", False):
                raise unittest.SkipTest(method.__unittest_skip_why__)
            self._skip_missing_dtypes(dtype)
            test.setUp()
            try:
                method()
                synchronize(self.device)
            finally:
                # Or the teardown prints them, and every pass would have a log to store.
                torch._dynamo.utils.counters.clear()
                test.tearDown()
                test.doCleanups()
        except unittest.SkipTest as skip:
            return {"outcome": "skip", "message": str(skip)}
        except Exception as error:
            # An op or a comparison that the worker calls may raise from its frame, but never one of these.
            if isinstance(error, (AttributeError, ImportError, NameError)) and faults.raised_by_worker(error):
                raise
            traceback.print_exc()
            message = "".join(traceback.format_exception_only(type(error), error)).strip()
            return {"outcome": "xfail" if expected else "fail", "message": message, "expected_failure": expected}
        return {"outcome": "pass", "expected_failure": expected}

    def exact_output(self) -> Any:
        """The output that disagreed, worked out in float64 on the CPU; None where the op does not allow it."""
        disagreement = self.observer.disagreement
        if self._call is None or disagreement is None or self._inputs_changed():
            return None
        function, args, kwargs = self._call

        def widen(tensor: Any) -> Any:
            wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else None
            return tensor.detach().to("cpu", wide, copy=True)

        with suppress(Exception):
            args, kwargs = tree_map_only(torch.Tensor, widen, (args, kwargs))
            kwargs = {**kwargs, "device": "cpu"} if "device" in kwargs else kwargs
            for compiled, exact in zip(tensors_in(self._output), tensors_in(function(*args, **kwargs))):
                # An op that is told its dtype gives no wider result.
                if compiled is disagreement.actual and widen(exact).dtype == exact.dtype:
                    return exact
        return None
