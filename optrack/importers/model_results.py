"""The accuracy and performance files of PyTorch's model benchmarks, in which each model is a case."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from optrack.importers.parsed import ParsedFile, Reported, Samples
from optrack.importers.tables import Numbers, Row, one_value
from optrack.importers.texts import Text, Texts
from optrack.model.results import Outcome
from optrack.model.text import listing

HEADERS = (("dev", "name", "accuracy"), ("dev", "name", "speedup"))
DEVICE = r"(?:cpu|cuda|xpu|mps|hpu|xla)(?::\d{1,3})?"
#: What each of the harness's words for a failure means. The kind of failure is read from these.
FAILURES = {
    "fail_accuracy": "the compiled model's results differ from eager's",
    "fail_to_run": "the compiled model raised an error",
    "warmup_failed": "the model raised an error as it warmed up",
    "OOM": "the compiled model ran out of memory",
    "eager_1st_run_OOM": "eager ran out of memory",
    "eager_2nd_run_OOM": "eager ran out of memory",
    "eager_1st_run_fail": "eager raised an error",
    "eager_2nd_run_fail": "eager raised an error",
    "eager_two_runs_differ": "two runs of eager gave different results",
    "eager_fail_to_run": "the model could not be set up",
    "model_fail_to_load": "the model could not be loaded",
    "infra_error": "the job around the model failed",
    "timeout": "the harness gave up waiting for the model",
}
_SPELLINGS = {status.lower(): status for status in FAILURES}
_DTYPES = {
    **{f"amp_{name}": "amp_bf16" for name in ("bf16", "bfloat16")},
    **{f"amp_{name}": "amp_fp16" for name in ("fp16", "float16")},
    **{"amp": "amp", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"},
    **{name: name for name in ("float32", "float16", "bfloat16", "int8", "quant")},
}
_SUITES = {
    "huggingface": "huggingface",
    "timm_models": "timm_models",
    "timm": "timm_models",
    "torchbench": "torchbench",
}
_MODES = {"inference": "inference", "eval": "inference", "training": "training", "train": "training"}
_SCENARIOS = {"accuracy": "accuracy", "performance": "performance"}
_BACKEND = re.compile(rf"_inductor_(?:results_)?(?:(\w+?)_)??(?:{'|'.join([*_SUITES, *_DTYPES, *_MODES])})_")


class Setup(NamedTuple):
    """How the harness was run. Its files say none of this but in their names. What is not known is empty."""

    suite: str = ""
    dtype: str = ""
    mode: str = ""
    #: As `dynamic` or `with_cudagraphs`.
    backend: str = ""
    scenario: str = ""

    @classmethod
    def of_words(cls, text: str) -> "Setup":
        words = "_" + re.sub(r"[\W_]+", "_", text.lower()) + "_"
        suite, dtype, mode, scenario = (
            next((meaning for word, meaning in table.items() if f"_{word}_" in words), "")
            for table in (_SUITES, _DTYPES, _MODES, _SCENARIOS)
        )
        backend = _BACKEND.search(words) if suite else None
        return cls(suite, dtype, mode, (backend and backend[1]) or "", scenario)

    @classmethod
    def of_file(cls, path: str) -> "Setup":
        return cls.of_words(PureWindowsPath(path).name)

    def filled_from(self, other: "Setup") -> "Setup":
        return Setup(*(mine or theirs for mine, theirs in zip(self, other, strict=True)))

    def case(self, model: str) -> str:
        return f"{'/'.join(filter(None, self))}::{model}"

    @classmethod
    def of_case(cls, case: str) -> "Setup | None":
        """None for a case that is no model's."""
        group, colons, _ = case.partition("::")
        return cls.of_words(group) if colons and group.rpartition("/")[2] in _SCENARIOS else None

    def arguments(self, model: str, device: str | None) -> list[str]:
        """Those that make the harness run this model alone."""
        dtype, _, low = self.dtype.partition("_")
        flags = [f"--{word}" for word in (self.scenario, self.mode, dtype) if word]
        flags += ["--amp-dtype", _DTYPES[low]] if low else []
        return [*flags, *(["-d", device] if device else []), "--backend=inductor", "--only", model.partition("[")[0]]


def status_named(word: str) -> str | None:
    """As the harness spells it, if it is one of its failures."""
    return _SPELLINGS.get(word.lower())


def judged(status: str) -> tuple[Outcome, str]:
    """The outcome and the message. A word that is not known is no pass."""
    if status.lower() == "pass":
        return "pass", ""
    if status.lower() == "pass_due_to_skip":
        return "skip", "pass_due_to_skip: the harness does not check this model's results"
    known = status_named(status)
    return "timeout" if known == "timeout" else "fail", f"{known}: {FAILURES[known]}" if known else status


def _accuracy(row: Row) -> str:
    # A model that fails to load gets a row without the tag, so that its status stands one column early.
    status = row("tag") if row("accuracy") == "0" and status_named(row("tag")) else row("accuracy")
    if not status:
        raise row.problem("accuracy", "where the model's status should be")
    return status


def _performance(row: Row, number: Numbers) -> tuple[str, Samples]:
    if status_named(row("speedup")):
        return row("speedup"), ()
    speedup, latency = (number(row, column) or 0 for column in ("speedup", "abs_latency"))
    if "abs_latency" not in row.cells:
        raise row.problem("speedup", "and no abs_latency column says how long the model took")
    if not (0 < latency < math.inf and 0 < speedup < math.inf):
        return "The harness wrote no time for this model, which means that it failed.", ()
    return "pass", (("latency_ms", latency), ("eager_latency_ms", round(speedup * latency, 6)))


def add_models(report: ParsedFile, texts: Texts, rows: Sequence[Row], setup: Setup) -> None:
    lines = {row.line for row in rows if row("name") and re.fullmatch(DEVICE, row("dev").lower())}
    if odd := next(
        (row for row in rows if row.line not in lines and row("name") and row("batch_size").isdecimal()), None
    ):
        raise odd.problem("dev", "which is not a type of device")
    if others := [str(row.line) for row in rows if row.line not in lines]:
        report.warnings.append(f"{report.name}: left out line {listing(others)}, with no device and model.")
    rows = [row._replace(cells={**row.cells, "dev": row("dev").lower()}) for row in rows if row.line in lines]
    number = Numbers(rows, ("batch_size", "speedup", "abs_latency", "compilation_latency"))
    report.note_device(one_value(rows, "dev").partition(":")[0])
    # A row that failed early has 0 for its batch size, and no tag.
    sized = {row.line: int(count) for row in rows if 0 < (count := number(row, "batch_size") or 0) < math.inf}
    one_value((row for row in rows if row.line in sized), "tag")
    sizes = defaultdict(set)
    for row in (row for row in rows if row.line in sized):
        sizes[row("name"), "accuracy" in row.cells].add(sized[row.line])
    for row in rows:
        is_accuracy, size = "accuracy" in row.cells, sized.get(row.line)
        status, samples = (_accuracy(row), ()) if is_accuracy else _performance(row, number)
        outcome, message = judged(status)
        if outcome == "pass" and (seconds := number(row, "compilation_latency")):
            samples += (("compile_s", seconds),)
        name = row("name") + (f"[batch={size}]" if size and len(sizes[row("name"), is_accuracy]) > 1 else "")
        inputs = f"batch size {size}" if size else ""
        seen = Reported(outcome, text=texts.put(Text(message)), samples=samples, inputs=inputs)
        report.add(setup._replace(scenario="accuracy" if is_accuracy else "performance").case(name), seen, True)
