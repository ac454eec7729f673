"""The benchmark reports of Intel's Triton, in which each provider's run of each shape is a case.

The wide form has a row for each, and the long form a row for each of its numbers.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from optrack.importers.origin import parse_date, stack_of
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.tables import Numbers, Row, one_value
from optrack.importers.texts import Text, Texts
from optrack.model.text import listing

HEADERS = (("params", "benchmark", "compiler", "tflops"), ("params", "benchmark", "compiler", "value_name", "value"))
_WIDE = {"tflops": "tflops", "hbm_gbs": "gbps"}
_OF_THE_STACK = (
    *("libigc1_version", "level_zero_version", "gpu_device", "agama_version", "torch_version", "compiler_version"),
)
#: Other numbers are of one part of a benchmark, as `first_token_latency_s`. By their ending: a measure and a factor.
_UNITS = {"_memory_mb": ("memory_mb", 1), "_us": ("time_us", 1), "_ms": ("latency_ms", 1), "_s": ("latency_ms", 1000)}
#: A rate, as `tokens_per_s` or `output_tok_s`, ends as a time in seconds does, and more of it is better.
_MAY_BE_A_RATE = re.compile(r"(?!.*(?:time|latency|duration)).*_s|.*_per_[mu]?s")


def _shape(row: Row) -> list[str]:
    try:
        parameters = json.loads(row("params"))
    except (ValueError, RecursionError):
        parameters = None
    if not isinstance(parameters, dict):
        raise row.problem("params", 'which is not JSON such as {"M": 1024}')
    return [f"{name}={value}" for name, value in parameters.items()]


def _values(row: Row, number: Numbers, unknown: set[str]) -> Iterator[tuple[str, str, float | None]]:
    """The part of the benchmark, the measure, and its value."""
    name = row("value_name").lower()
    if "value_name" not in row.cells:
        yield from (("", measure, number(row, column)) for column, measure in _WIDE.items())
    elif name in ("tflops", "gbps", "time_us"):
        yield "", name, number(row, "value")
    elif (ending := next(filter(name.endswith, _UNITS), None)) and not _MAY_BE_A_RATE.fullmatch(name):
        (measure, factor), value = _UNITS[ending], number(row, "value")
        yield name.removesuffix(ending), measure, value and value * factor
    else:
        unknown.add(name)


def _reported(texts: Texts, values: list[tuple[str, float | None]], inputs: str) -> Reported:
    """Of one run of a case. A benchmark that only moves memory may have no TFLOP/s."""
    if samples := tuple((measure, value) for measure, value in values if value and 0 < value < math.inf):
        return Reported("pass", samples=samples, inputs=inputs)
    if all(value is None for _, value in values):
        return Reported("skip", text=texts.put(Text("The report has no number for it.")))
    return Reported("fail", text=texts.put(Text("The report has zero for it, which means that it failed.")))


def add_benchmarks(report: ParsedFile, texts: Texts, rows: Sequence[Row]) -> None:
    if others := [str(row.line) for row in rows if not (row("benchmark") and row("compiler"))]:
        report.warnings.append(f"{report.name}: left out line {listing(others)}, with no benchmark and compiler.")
    rows = [row for row in rows if row("benchmark") and row("compiler")]
    number, unknown = Numbers(rows, (*_WIDE, "value")), set[str]()
    one_value(rows, "tag")
    report.stack |= stack_of({column.upper(): one_value(rows, column) for column in _OF_THE_STACK})
    dates = {row("datetime") or row("ts") for row in rows} - {""}
    report.started = min(filter(None, map(parse_date, dates)), default=None)
    if dates and not report.started:
        report.warnings.append(f"{report.name}: its date {min(dates)[:40]!r} is not year first; give it with --date.")
    method = one_value(rows, "benchmarking_method")
    runs: dict[tuple[str, str], list[tuple[str, float | None]]] = defaultdict(list)
    seen: Counter[tuple[str, str, str]] = Counter()
    for row in rows:
        for part, measure, value in _values(row, number, unknown):
            case = f"{row('benchmark')}/{row('compiler')}::{','.join(filter(None, [part, *_shape(row)])) or 'default'}"
            # `params` leaves out some parameters, such as a dtype, so the same ones twice in a run are two cases.
            seen[case, row("run_uuid"), measure] += 1
            count = seen[case, row("run_uuid"), measure] if row("run_uuid") else 1
            runs[case + (f"#{count}" if count > 1 else ""), row("run_uuid") or str(row.line)].append((measure, value))
    for (case, _), values in runs.items():
        report.add(case, _reported(texts, values, method and f"timed by {method}"), ran_again=True)
    if unknown:
        report.warnings.append(f"{report.name}: left out {listing(sorted(unknown))}, whose unit is not known.")
