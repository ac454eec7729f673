"""Measures: the named numbers that a result may carry."""

import json
import math
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple


class Measure(NamedTuple):
    #: As a report says it.
    title: str
    unit: str
    higher_is_better: bool = False
    #: Values below this one cannot be told apart.
    least: float = 1e-9
    #: Each value is the median of many samples.
    precise: bool = False
    #: When it gets worse, the case is bigger and not slower.
    is_size: bool = False

    def cost(self, value: float) -> float:
        """On a scale where more is worse, and where a ratio is a difference."""
        return math.log(max(value, self.least)) * (-1 if self.higher_is_better else 1)

    def value(self, cost: float) -> float:
        return float(f"{math.exp(-cost if self.higher_is_better else cost):.10g}")


EAGER, LAUNCH, BITS = "eager_latency_ms", "launch_us", "bits"
#: The order is that of importance. A case's speed is the first of SPEEDS that it has.
MEASURES = {
    "latency_ms": Measure("latency", "ms"),
    "time_us": Measure("time", "µs"),
    "tflops": Measure("throughput", "TFLOP/s", higher_is_better=True),
    "gbps": Measure("bandwidth", "GB/s", higher_is_better=True),
    EAGER: Measure("eager's latency", "ms"),
    # Below that, most of what is measured is the launch and not the kernel.
    LAUNCH: Measure("time", "µs", least=10, precise=True),
    "compile_s": Measure("compile time", "s", least=1),
    "memory_mb": Measure("memory", "MB", is_size=True),
    "error": Measure("error", "", least=1e-6, is_size=True),
    # These are statistics of a case's kernels, which have no noise.
    "code_bytes": Measure("code", "bytes", is_size=True),
    "spill_bytes": Measure("spills", "bytes", is_size=True),
    "spill_estimate": Measure("estimated spills", "", is_size=True),
    "spills": Measure("kernels that spill", "", is_size=True),
    "registers": Measure("registers", "", is_size=True),
    "shared_bytes": Measure("shared memory", "bytes", is_size=True),
    "simd": Measure("SIMD width", "", higher_is_better=True, is_size=True),
}
SPEEDS = ("latency_ms", "time_us", "tflops", "gbps")


class Measured(NamedTuple):
    """What a run measured of a case that passed."""

    #: The hash of its inputs, where that is known. Numbers on other inputs are not held to each other.
    inputs: int | None
    #: By measure, the value of each attempt.
    values: Mapping[str, Sequence[float]]


def speed_among(names: Container[str]) -> str | None:
    return next((name for name in SPEEDS if name in names), None)


def figure(name: str, value: float) -> str:
    return f"{_digits(value)} {MEASURES[name].unit}".strip()


def movement(name: str, before: float, after: float) -> str:
    percent = f" ({100 * (after - before) / abs(before):+,.1f}%)" if before and before != after else ""
    return f"{MEASURES[name].title} {_digits(before)} → {figure(name, after)}{percent}"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def as_text(measures: Mapping[str, float]) -> str | None:
    """As they are stored. JSON has no word for a number that is not finite, and such a one measures nothing."""
    finite = {name: value for name, value in sorted(measures.items()) if math.isfinite(value)}
    return json.dumps(finite, separators=(",", ":")) if finite else None


def from_text(text: str | None) -> dict[str, float]:
    return json.loads(text) if text else {}


def median(values: Sequence[float]) -> float:
    # `statistics` takes longer to import than most commands take to run.
    ordered, middle = sorted(values), len(values) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def typical(attempts: Sequence[float]) -> float:
    """Their median. Of an even number the first is left out, since it was measured again because that strayed."""
    return median(attempts[1 - len(attempts) % 2 :]) if attempts[1:] else attempts[0]


def by_name(attempts: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    names = dict.fromkeys(name for measures in attempts for name in measures)
    return {name: [measures[name] for measures in attempts if name in measures] for name in names}


def medians(attempts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: typical(values) for name, values in by_name(attempts).items()}
