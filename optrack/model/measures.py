"""Measures: the named numbers that a result may carry."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Measure(NamedTuple):
    #: As a report says it.
    title: str
    unit: str
    higher_is_better: bool = False


#: The order is that of importance. A case's speed is the first of SPEEDS that it has.
MEASURES = {
    "latency_ms": Measure("latency", "ms"),
    "time_us": Measure("time", "us"),
    "tflops": Measure("throughput", "TFLOP/s", higher_is_better=True),
    "gbps": Measure("bandwidth", "GB/s", higher_is_better=True),
    "eager_latency_ms": Measure("eager's latency", "ms"),
    "compile_s": Measure("compile time", "s"),
    "error": Measure("error", ""),
}
SPEEDS = ("latency_ms", "time_us", "tflops", "gbps")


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


def medians(attempts: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = {name for measures in attempts for name in measures}
    return {name: median([measures[name] for measures in attempts if name in measures]) for name in names}
