"""PyTorch's rules for whether a compiled sample agrees with eager."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.compile_fx import compile_fx
from torch._prims_common import check_significant_strides
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from . import inductor
from .fingerprints import dtype_name, tensors_in
from .opinfo import OpInfoEngine
from .samples import copy_of
from .sim import notes

_HALF = (torch.float16, torch.bfloat16)


class _RandomnessWatch(TorchDispatchMode):  # type: ignore[misc]
    seen = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen |= torch.Tag.nondeterministic_seeded in func.tags
        return func(*args, **(kwargs or {}))


def _dry_run(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> tuple[bool, bool]:
    """Whether the op fits in one graph, and whether it draws random numbers."""
    fake, watch = FakeTensorMode(), _RandomnessWatch()
    args, kwargs = tree_map_only(torch.Tensor, fake.from_tensor, (args, kwargs))
    try:
        with watch, fake, enable_python_dispatcher():
            function(*args, **kwargs)
    except (DataDependentOutputException, DynamicOutputShapeException):
        return False, watch.seen
    return True, watch.seen


def _is_half(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _HALF


def _seeded(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    return function(*args, **kwargs)


def _require(attribute: str, got: Any, wanted: Any) -> None:
    if got != wanted:
        raise AssertionError(f"The values for attribute '{attribute}' do not match: {got} != {wanted}.")


def _check_metadata(actual: Any, eager: Any) -> None:
    _require("type", type(actual), type(eager))
    _require("length", len(tree_leaves(actual)), len(tree_leaves(eager)))
    for got, wanted in zip(tree_leaves(actual), tree_leaves(eager)):
        _require("type", type(got), type(wanted))
        if isinstance(wanted, torch.Tensor):
            for attribute in ("shape", "dtype", "device", "layout"):
                _require(attribute, getattr(got, attribute), getattr(wanted, attribute))


def _check_strides(actual: Any, eager: Any) -> None:
    for got, wanted in zip(tensors_in(actual), tensors_in(eager)):
        # The stride of a dimension of one element leads nowhere.
        if wanted.layout == torch.strided and not check_significant_strides(got, wanted, only_cuda=False)[0]:
            _require("stride()", got.stride(), wanted.stride())


def _without_ties(name: str, output: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """An unstable sort may order equal values either way, so its indices count by the values that they pick."""
    if name not in ("sort", "argsort") or kwargs.get("stable"):
        return output
    dim = args[1] if len(args) > 1 else kwargs.get("dim", -1)
    indices = output if name == "argsort" else output[1]
    picked = args[0].detach().gather(dim, indices), indices.sort(dim).values
    return picked if name == "argsort" else (output[0], *picked)


def _gradients(outputs: Any, inputs: Any, seeds: list[Any]) -> tuple[Any, ...]:
    differentiable = [[tensor for tensor in tensors_in(side) if tensor.requires_grad] for side in (outputs, inputs)]
    return tuple(torch.autograd.grad(*differentiable, seeds, allow_unused=True, retain_graph=True))


def check_sample(engine: OpInfoEngine, test: Any, op: Any, dtype: Any, sample: Any) -> None:
    """Raises unless the sample agrees. `test` holds the tolerances that the op's decorators have set."""
    target = op.get_op()

    def function(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    args, kwargs = [sample.input, *sample.args], sample.kwargs
    engine.saw_inputs(function, args, kwargs)
    one_graph, random = _dry_run(function, args, kwargs)
    values_count = not (random or getattr(op, "has_nondeterministic_output", False) or "empty" in op.name.split("_"))

    eager_args, eager_kwargs = [copy_of(arg) for arg in args], kwargs
    with notes.reference():
        eager = reference = _seeded(function, eager_args, kwargs)
    leeway = engine.leeway(op.formatted_name, dtype_name(dtype))
    reference_is_wider = leeway.in_float32 and any(map(_is_half, [*args, *kwargs.values()]))
    if reference_is_wider:
        # Inductor computes half precision in float32, so that is the fair reference.
        eager_args = [arg.float() if _is_half(arg) else copy_of(arg) for arg in args]
        eager_kwargs = {name: value.float() if _is_half(value) else value for name, value in kwargs.items()}
        wide, shape = tree_flatten(_seeded(function, eager_args, eager_kwargs))
        pairs = zip(wide, tree_leaves(eager))
        reference = shape.unflatten([a.to(b.dtype) if _is_half(b) else a for a, b in pairs])
    if values_count:
        engine.saw_reference(reference)

    graphs = []

    def backend(graph: Any, example_inputs: Any) -> Any:
        graphs.append(graph)
        return compile_fx(graph, example_inputs)

    actual = _seeded(torch.compile(function, backend=backend, fullgraph=one_graph), args, kwargs)
    if one_graph and not graphs and not inductor.bisecting():
        raise AssertionError("Inductor compiled nothing: the op ran without reaching it.")
    _check_metadata(actual, eager)
    tolerance = leeway.tolerance or ({"rtol": 1.3e-5, "atol": 1.5e-5} if dtype == torch.float32 else {})
    if values_count:
        engine.saw_output(actual)
        test.assertEqual(*(_without_ties(op.name, side, args, kwargs) for side in (actual, reference)), **tolerance)
        engine.observer.phase = "input"
        test.assertEqual(args, eager_args, exact_dtype=False, **tolerance)
    if leeway.strides:
        _check_strides(actual, eager)

    if (
        engine.device == "cpu"
        or not leeway.gradients
        or not any(tensor.requires_grad for tensor in tensors_in(reference))
    ):
        return
    engine.observer.phase = "gradient"
    actual, reference = map(sample.output_process_fn_grad, (actual, reference))
    seeds = [torch.randn_like(tensor) for tensor in tensors_in(reference) if tensor.requires_grad]
    seeds = [seed / seed.norm() for seed in seeds]
    wanted = _gradients(reference, [eager_args, eager_kwargs], seeds) if seeds else ()
    # Where no input gets a gradient, AOTAutograd makes outputs that ask for none.
    if any(gradient is not None for gradient in wanted):
        got = _gradients(actual, [args, kwargs], seeds)
        if reference_is_wider:
            wanted = tuple(a.to(b.dtype) if a is not None and _is_half(b) else a for a, b in zip(wanted, got))
        if values_count:
            test.assertEqual(got, wanted, **(leeway.gradient_tolerance or tolerance))
        else:
            _check_metadata(got, wanted)
