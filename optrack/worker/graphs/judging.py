"""Judges a graph's results as PyTorch's model harness does: against a wider reference, by eager's own error."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..channel import Message
from ..fingerprints import dtype_name
from ..observer import element_record
from . import UnfitInputs
from .draws import op_name
from .memory import require_room
from .plan import Plan, Result
from .reference import Call, Pair, Reference

#: A result may be this many times as far off as eager's, and as eager's on shaken inputs.
_TIMES_EAGER, _TIMES_SHAKEN = 3, 2
#: Where only the order of a sum sets the error, eager's may be far the smaller.
_TIMES_EAGER_IN_SUMS = 30
#: What may stand in the place of an exact zero, as a fused multiply-add leaves it.
_NEARLY_ZERO = 1e-7
#: And on top of that, this share of its size, by the coarsest dtype in the graph.
_FLOORS = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 1e-3, torch.bfloat16: 8e-3}
_TF32_FLOOR = 2e-3
_SHAKEN_TRIALS = 8
#: The mildest of the usual masks, -10,000, as bfloat16 rounds it. A mask says nothing of the size of what it leaves.
_MASK = -9984
#: A measure is finite, so this stands for a NaN, an infinity and all that is as far off.
_LARGEST_ERROR = 1e6
_AT_ONCE = 1 << 24
_MOST_MAPPED = 1 << 26
_FRAME = re.compile(r'File "(?:.*/)?([^/"]+)", line (\d+), in (\S+)')


@dataclass
class _Score:
    """The figures are root mean squares. Of integers, they are the share that differs, and the size is 1."""

    error: float
    eager_error: float
    size: float
    floor: float
    total: int
    has_nans: bool
    #: Eager has NaNs or infinities too, but so few that they do not account for the compiled graph's.
    is_hidden: bool = False
    shaken_error: float = 0.0

    @property
    def allowed(self) -> float:
        in_sums = 0 < self.floor <= _FLOORS[torch.float32] or self.eager_error > self.size
        times = _TIMES_EAGER_IN_SUMS if in_sums else _TIMES_EAGER
        slack = (self.floor * self.size or sys.float_info.min) if self.size else _NEARLY_ZERO
        return max(times * self.eager_error, _TIMES_SHAKEN * self.shaken_error) + slack

    @property
    def ratio(self) -> float:
        return self._in_units_of(self.allowed)

    @property
    def fails(self) -> bool:
        return self.error > self.allowed

    @property
    def tells(self) -> bool:
        """Of the size of the graph's error. A gradient that is truly zero is all rounding error, in eager too."""
        return self.fails or (self.total > 0 and self.allowed <= (self.size or _NEARLY_ZERO))

    @property
    def share(self) -> float:
        return self._in_units_of(max(self.size, self.allowed))

    def _in_units_of(self, unit: float) -> float:
        """Beside an exact zero, the error would give a value away."""
        return math.inf if self.fails and not self.size else self.error / unit


def _floor(plan: Plan, device: Any) -> float:
    dtypes = {getattr(node.meta.get("val"), "dtype", None) for node in plan.nodes}
    floors = [_FLOORS[dtype] for dtype in dtypes if dtype in _FLOORS] or [_FLOORS[torch.float32]]
    names = {op_name(node.target) for node in plan.nodes}
    # A library may choose TF32 for one layout and not for another.
    matmuls = getattr(getattr(torch.backends.cuda, "matmul", None), "fp32_precision", "ieee") == "tf32"
    if device.type != "cpu" and torch.float32 in dtypes and (matmuls or any("convolution" in name for name in names)):
        floors.append(_TF32_FLOOR)
    return max(floors)


def _real(tensor: Any) -> Any:
    dense = tensor if tensor.layout == torch.strided else tensor.to_dense()
    return torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense


def _overflows(eager: Any, wide: Any) -> bool:
    """Eager does so while a loss scale settles, and then a NaN or an infinity proves nothing."""
    return bool((eager.isnan() | wide.isnan() | (eager.isinf() != wide.isinf())).any())


def _score(got: Any, pair: Pair, floor: float) -> _Score:
    """In parts, since a model's logits may take gigabytes."""
    got, eager, wide = (_real(each) for each in (got, *pair))
    if wide.device.type == "cpu":
        require_room(wide.numel() * 16)
    parts = [each.reshape(-1).split(_AT_ONCE) for each in (got, eager, wide)]
    if not wide.is_floating_point():
        wrong, eager_wrong = (
            sum(int((a.to(b.device) != b).sum()) for a, b in zip(side, parts[2])) for side in parts[:2]
        )
        return _Score(wrong / wide.numel(), eager_wrong / wide.numel(), 1.0, 0.0, wide.numel(), False)
    dtype = wide.dtype if wide.dtype in (torch.float32, torch.float64) else torch.float32
    spoilt = any(_overflows(theirs.to(dtype), right.to(dtype)) for theirs, right in zip(*parts[1:]))
    norms, total, misplaced, nans = [0.0] * 3, 0, False, False
    lost_by_eager = 0
    for part in zip(*parts):
        mine, theirs, right = (each.to(wide.device).to(dtype) for each in part)
        known = theirs.isfinite() & right.isfinite()
        finite, lost_by_eager = known & mine.isfinite(), lost_by_eager + (int((~known).sum()) if spoilt else 0)
        if not spoilt and (~finite & (mine != theirs)).any():
            misplaced, nans = True, nans or bool(mine.isnan().any())
        counted = finite & ((theirs > _MASK) | (mine != theirs))
        sides = [each.where(counted, 0) for each in (mine - right, theirs - right, right)]
        # Scaled, since a mask may hold the lowest number that there is.
        scales = [float(each.abs().max()) or 1.0 for each in sides]
        found = [scale * float((each / scale).norm()) for each, scale in zip(sides, scales)]
        norms, total = list(map(math.hypot, norms, found)), total + (int(finite.sum()) if spoilt else len(right))
    error, eager_error, size = (norm / math.sqrt(total or 1) for norm in norms)
    is_hidden = wide.numel() - total > 2 * lost_by_eager
    return _Score(math.inf if misplaced else error, eager_error, size, floor, total, nans, is_hidden)


def _named(result: Result) -> str:
    """With the line of the model that it comes from."""
    meta = result.node.meta
    frames = _FRAME.findall(meta.get("stack_trace") or "")
    own = [frame for frame in frames if frame[2] != "inner"][-2:]
    places = ", called from ".join(f"{file}:{line}" for file, line, _ in reversed(own))
    what = f"input {result.place}, which it writes to" if result.is_input else f"output {result.place}"
    return f"{what} ({meta.get('original_aten') or result.node.target}{f' at {places}' if places else ''})"


def _elements(name: str, got: Any, pair: Pair, score: _Score) -> Message | None:
    """Where it is wrong, and not what it holds."""
    if (
        got.numel() > _MOST_MAPPED
        or got.is_complex()
        or got.layout != torch.strided
        or got.element_size() < 2 * got.is_floating_point()
    ):
        return None
    require_room(got.numel() * 64)
    mine, right = got.cpu(), pair.wide.cpu()
    wrong = mine != right
    if got.is_floating_point():
        wrong &= ~((mine - right).abs() <= score.allowed) & ~right.isnan()
    if not wrong.any():
        return None
    record = element_record(name, mine, right, wrong)
    return {**record, "examples": [[index, None, None] for index, *_ in record["examples"]]}


class Judge:
    def __init__(self, plan: Plan, call: Call, got: dict[Result, Any], on_host: bool) -> None:
        self._plan, self._call, self._got, self._on_host = plan, call, got, on_host
        self._floor = _floor(plan, call.device)

    def _pairs(self, results: Sequence[Result], trial: int | None = None) -> Any:
        by_source: dict[Any, list[Result]] = {}
        for result in results:
            by_source.setdefault(self._plan.sources[result.node], []).append(result)
        shake = None if trial is None else (self._floor / 2, trial)
        for node, pair in Reference(self._plan, self._call, self._on_host, shake).values_of(list(by_source)):
            yield from ((result, pair) for result in by_source[node])

    def verdict(self, phase: str) -> Message:
        scores: dict[Result, _Score] = {}
        for result, pair in self._pairs(list(self._got)):
            got, eager = self._got[result], pair.eager
            if (got.shape, got.dtype) != (eager.shape, eager.dtype):
                forms = (f"{dtype_name(each.dtype)} {tuple(each.shape)}" for each in (got, eager))
                message = "The compiled graph's {} is {}, and eager's is {}.".format(_named(result), *forms)
                return {"outcome": "fail", "kind": "metadata", "message": message}
            if got.numel():
                scores[result] = _score(got, pair, self._floor)
        self._allow_for_edges(scores)
        telling = [score for score in scores.values() if score.tells]
        if not any(score.fails for score in telling):
            if 2 * sum(not score.total for score in scores.values()) > len(scores):
                raise UnfitInputs("On the inputs that it was given, eager's own results are NaN.")
            if any(score.is_hidden for score in scores.values()):
                raise UnfitInputs("It has far more NaNs or infinities than eager, whose results are not finite either.")
        error = min(max((score.share for score in telling), default=0.0), _LARGEST_ERROR)
        figures = {
            "error_ratio": max((score.ratio for score in scores.values()), default=0.0),
            "measures": {"error": error},
        }
        if failing := [result for result in self._got if result in scores and scores[result].fails]:
            return {**figures, **self._failure(failing, scores, phase)}
        return {**figures, "outcome": "pass"}

    def _allow_for_edges(self, scores: dict[Result, _Score]) -> None:
        """A rounding error that tips a ReLU or an argmax makes a large one, and eager may just have been lucky."""
        for trial in range(_SHAKEN_TRIALS):
            # No shake explains a result that is mostly wrong, and a large graph would take long to show that.
            doubtful = [result for result, score in scores.items() if score.fails]
            if not doubtful or (trial >= 2 and sum(scores[each].ratio > 30 for each in doubtful) > 3):
                return
            for result, pair in self._pairs(doubtful, trial):
                shaken = _score(self._got[result], pair, self._floor)
                if shaken.error < math.inf and scores[result].error == math.inf:
                    scores[result] = shaken
                scores[result].shaken_error = max(scores[result].shaken_error, shaken.eager_error)

    def _failure(self, failing: list[Result], scores: dict[Result, _Score], phase: str) -> Message:
        first, got = scores[failing[0]], self._got[failing[0]]
        if first.error == math.inf:
            how = "has NaNs where eager has none" if first.has_nans else "has infinities in other places than eager"
        elif not first.size:
            how = "should hold only zeros"
        elif got.is_floating_point() or got.is_complex():
            scale = max(first.size, first.allowed)
            how = f"is off by {first.share:.3g} of its size, and eager by {first.eager_error / scale:.3g}"
        else:
            how = f"differs in {round(first.error * first.total):,} of its {first.total:,} elements"
        lines = [
            f"The compiled graph differs from eager in {len(failing)} of its {len(scores)} results.",
            f"The first is {_named(failing[0])}, a {dtype_name(got.dtype)} {tuple(got.shape)}. It {how}.",
        ]
        verdict = {"outcome": "fail", "message": "\n".join(lines), "phase": phase}
        try:
            ((_, pair),) = self._pairs(failing[:1])
            return {
                **verdict,
                "elements": _elements(
                    f"{'input' if failing[0].is_input else phase} {failing[0].place}", got, pair, first
                ),
            }
        except Exception:
            # The verdict stands without a map, for which there may be no room or no NumPy.
            return verdict
