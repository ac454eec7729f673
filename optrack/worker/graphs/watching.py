"""Hooks into Inductor, names each graph that it compiles, and reports what became of the graph's first call."""

from __future__ import annotations

import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from .. import faults, private_names
from ..channel import Channel, Message
from ..hooks import around, wrap
from . import UnfitInputs, Unproven
from .first_call import FirstCall
from .memory import is_out_of_memory, no_room
from .plan import Joint, Plan

_COMPILE = "torch._inductor.compile_fx"
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.+?)(?:_at_\d+)+")
#: A loss scale halves at each step until nothing overflows.
_MOST_CALLS = 12
_thread = threading.local()


@contextmanager
def _within(name: str) -> Iterator[None]:
    before = getattr(_thread, name, False)
    setattr(_thread, name, True)
    try:
        yield
    finally:
        setattr(_thread, name, before)


def _reason(error: Exception) -> str:
    if isinstance(error, Unproven) or is_out_of_memory(error):
        return str(error if isinstance(error, Unproven) else no_room())
    # The error's own words may quote a tensor.
    return f"optrack's check of it failed ({type(error).__name__} in {faults.place(error)})."


@contextmanager
def _telling_failure(report: Callable[[], _Report]) -> Iterator[None]:
    """A harness catches a compiler's error and exits with 0. Dynamo's own exceptions only ask it for another graph."""
    try:
        yield
    except Exception as error:
        exc = torch._dynamo.exc
        steers = isinstance(error, (exc.TorchDynamoException, *exc.exceptions_allowed_to_be_fallback))
        if isinstance(error, exc.ShortenTraceback) or not steers:
            report()(outcome="fail", kind="compile_error", message=faults.exception_text(error))
        raise


def _rank() -> str:
    """Every rank compiles the same graphs, and they share their cases."""
    distributed = torch.distributed
    return (
        str(distributed.get_rank())
        if distributed.is_available() and distributed.is_initialized()
        else os.environ.get("RANK", "")
    )


class _Report:
    """Says what has become of one graph."""

    def __init__(self, channel: Channel, graph: Message, recorded: list[Any]) -> None:
        self._channel, self._graph, self._recorded, self._own = channel, graph, recorded, list[Any]()
        self.measures: dict[str, float] = {}

    @contextmanager
    def noting_kernels(self) -> Iterator[None]:
        """The kernels that are recorded meanwhile are the graph's."""
        start = len(self._recorded)
        yield
        self._own += self._recorded[start:]

    def __call__(self, **verdict: Any) -> None:
        with faults.recording("a graph's verdict"):
            verdict["measures"] = {**self.measures, **verdict.get("measures", {})}
            self._channel.send("graph", **self._graph, rank=_rank(), kernels=list(set(self._own)), **verdict)


class Watcher:
    def __init__(self, channel: Channel, kernels: list[Any], timed: bool = False) -> None:
        """`kernels` grows by each kernel that is recorded."""
        self._channel, self._kernels, self._timed = channel, kernels, timed
        self._numbers = itertools.count()
        #: By Inductor's id, which a backward graph shares with its forward graph.
        self._families: dict[object, Message] = {}
        self._functions: dict[tuple[str, str], str] = {}

    def install(self) -> None:
        if not private_names.check("graphs"):
            self._unproven("any", "This version of torch hides its graphs from optrack.")
            return
        around(f"{_COMPILE}.compile_fx", self._compile_whole)
        around("torch._functorch._aot_autograd.autograd_cache.AOTAutogradCache._lookup", self._look_up)
        around(f"{_COMPILE}._recursive_joint_graph_passes", self._joint_passes)
        # It passes a compiler's errors on, and takes care of its own.
        wrap(private_names.find(_COMPILE), "_compile_fx_inner", self._compile)
        around("torch._inductor.output_code.CompiledFxGraph.post_compile", self._loaded)

    def _compile_whole(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if getattr(_thread, "whole", False):
            return original(*args, **kwargs)
        with _within("whole"), _telling_failure(self._new_report):
            return original(*args, **kwargs)

    def _look_up(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """This cache, which another rank may have filled, holds compiled code and no graph to hold it against."""
        return None if getattr(_thread, "whole", False) else original(*args, **kwargs)

    def _joint_passes(self, original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(_thread, "joint", False):
            return original(module, *args, **kwargs)
        with self._or_unproven():
            joint = Joint(module)
        with _within("joint"):
            passed = original(module, *args, **kwargs)
        with self._or_unproven():
            joint.mark(module if passed is None else passed)
        return passed

    @contextmanager
    def _or_unproven(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._unproven("passes", _reason(error))
            raise

    def _loaded(self, original: Callable[..., Any], compiled: Any, *args: Any, **kwargs: Any) -> Any:
        # Before it is wrapped for a device graph, whose state a call of ours would upset.
        _thread.generated = compiled.current_callable
        if not getattr(_thread, "half", False):
            self._unproven("precompiled", "It was loaded ready compiled.")
        return original(compiled, *args, **kwargs)

    def _function(self) -> str:
        """The module's class, or else the function. It holds no line number, shape or id, which would move."""
        try:
            frame = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx()
            code, names = frame.f_code, frame.f_locals
        except AttributeError:
            return "graph"
        name = code.co_name
        while resumed := _RESUMED.fullmatch(name):
            name = resumed[1]
        if name != code.co_name and (code.co_filename, name) in self._functions:
            return self._functions[code.co_filename, name]
        # A decorator hides `self` among its arguments, and torch's own wrapper calls the module `fn`.
        owners = [names.get("self"), names.get("fn"), *(names["args"][:1] if type(names.get("args")) is tuple else ())]
        classes = (type(owner).__name__ for owner in owners if issubclass(type(owner), torch.nn.Module))
        found = self._functions[code.co_filename, name] = re.sub(r"\W", "", next(classes, name))
        return found

    def _family(self, key: object, name: str | None = None) -> Message:
        if key is None or key not in self._families:
            self._families[key] = {"family": f"{os.getpid()}.{next(self._numbers)}", "name": name or self._function()}
        return self._families[key]

    def _new_report(self, name: str | None = None) -> _Report:
        return _Report(self._channel, {**self._family(None, name), "side": "forward"}, [])

    def _unproven(self, name: str, reason: str) -> None:
        self._new_report(name)(reason=reason)

    def _compile(self, original: Callable[..., Any], module: Any, *args: Any, **options: Any) -> Any:
        plan: Plan | Unproven
        try:
            plan = Plan(module)
        except Exception as error:
            plan = Unproven(_reason(error))
        has_work = any(node.op == "call_function" for node in module.graph.nodes)
        side, phase = ("backward", "gradient") if options.get("is_backward") else ("forward", "output")
        report = _Report(self._channel, {**self._family(options.get("graph_id")), "side": side}, self._kernels)
        # A backward graph is mostly compiled later, by itself.
        telling = nullcontext() if getattr(_thread, "whole", False) else _telling_failure(lambda: report)
        with _within("half"), report.noting_kernels(), telling:
            began = time.monotonic()
            compiled = original(module, *args, **options)
        report.measures["compile_s"] = time.monotonic() - began
        if isinstance(compiled, torch._inductor.output_code.CompiledFxGraph):
            verdict = partial(FirstCall.verdict, phase=phase, to_time=_thread.generated if self._timed else None)
            compiled.current_callable = _StandIn(compiled, plan, report, self._channel, verdict)
        elif has_work and isinstance(compiled, torch._inductor.output_code.OutputCode):
            report(reason="It was compiled ahead of time or in the background, and ran unseen.")
        return compiled


class _StandIn:
    """Takes the place of a compiled graph's function until that has been judged."""

    def __init__(self, compiled: Any, plan: Plan | Unproven, report: _Report, channel: Channel, verdict: Any) -> None:
        self._compiled, self._plan, self._report = compiled, plan, report
        self._channel, self._verdict = channel, verdict
        self._real, self._turn, self._calls = compiled.current_callable, threading.Lock(), 0

    def __call__(self, args: list[Any]) -> Any:
        if not self._turn.acquire(blocking=False):
            return self._real(args)
        try:
            return self._checked(args)
        finally:
            self._turn.release()

    def _checked(self, args: list[Any]) -> Any:
        self._calls += 1
        try:
            if isinstance(self._plan, Unproven):
                raise self._plan
            first = FirstCall(self._plan, args, self._compiled.source_code)
        except Exception as error:
            first = None
            self._give_up(error)
        if first is None:
            return self._real(args)
        # Now, in case the process dies. If the call raises, the program may try again.
        self._report(reason="Its first call did not return.")
        with self._report.noting_kernels():
            outputs = first.make(lambda: self._real(args))
        self._channel.send("pause")
        try:
            self._report(**self._verdict(first, outputs))
            self._compiled.current_callable = self._real
        except Exception as error:
            self._give_up(error)
        finally:
            self._channel.send("resume")
        return outputs

    def _give_up(self, error: Exception) -> None:
        self._report(reason=_reason(error))
        if not isinstance(error, UnfitInputs) or self._calls >= _MOST_CALLS:
            self._compiled.current_callable = self._real
