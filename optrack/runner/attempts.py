"""Turns a worker's answer into an attempt."""

import base64
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from optrack.backends.failure_kinds import classify
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.failures import explain_lit_failure, parse_mismatch
from optrack.model.launches import TIMED
from optrack.model.results import WRONG_VALUES, Attempt, Inputs, Kind, Outcome
from optrack.model.timings import Timing
from optrack.runner.process import Answer
from optrack.runner.recorded import recording_of
from optrack.runner.sent import read_sent

_DYING_WORDS = re.compile(
    r"^.*(?:LLVM ERROR|Assertion .* failed|what\(\): |Abort was called|Segmentation fault from GPU).*$", re.M
)


def _kind(message: str, phase: str | None) -> Kind:
    kind = classify(message)
    return "grad_mismatch" if kind == "mismatch" and phase == "gradient" else kind


def _timing(sent: Mapping[str, Any]) -> Timing:
    samples, *others = sent["samples"]
    built = {TIMED[key]: base64.b64decode(content) for key, content in sent["built"].items()}
    return Timing(samples, others[0] if others else (), built=built)


def ending_from(answer: Answer, scratch: str, cache_dir: str) -> Attempt | None:
    """None for a worker that ended well."""
    if answer.end == "reply":
        return None
    if answer.end == "crash" and "signal" not in answer.fields:
        # A status is the tool's own verdict, and no crash.
        answer = replace(answer, end="reply", fields={**answer.fields, "outcome": "fail"})
    attempt = attempt_from(EXIT_CASE, answer, scratch, cache_dir)
    return replace(attempt, message=f"After its last case: {attempt.message}")


def attempt_from(case: str, answer: Answer, scratch: str, cache_dir: str) -> Attempt:
    fields = answer.fields
    outcome: Outcome = fields["outcome"] if answer.end == "reply" else "timeout" if answer.end == "timeout" else "crash"
    if fields.get("from_lit"):
        how, words = explain_lit_failure(fields["log"], outcome == "timeout")
        outcome, fields = how if outcome == "fail" else outcome, {**fields, "message": words or fields["message"]}
    # The same failure reads the same in every run, and is stored once.
    message, log = (
        text.replace(cache_dir, "<cache>").replace(scratch, "<scratch>")
        for text in (fields.get("message", ""), "\n".join(filter(None, [answer.log.strip(), fields.get("log")])))
    )
    if answer.end == "crash" and (last_words := _DYING_WORDS.search(log)):
        message += f" {last_words[0].strip()[:300]}"
    failed = outcome in ("fail", "xfail")
    kind = fields.get("kind") or _kind(message, fields.get("phase")) if failed else None
    sent = read_sent(answer.artifacts, cache_dir)
    return Attempt(
        case=case,
        outcome=outcome,
        kind=kind,
        message=message,
        log=log,
        seconds=answer.seconds,
        suite=Case(case).suite,
        flaky=fields.get("flaky", False),
        expected_failure=fields.get("expected_failure", False),
        inputs=Inputs(*fields["inputs"]) if "inputs" in fields else None,
        output_hash=fields.get("output_hash"),
        output_varies=fields.get("output_varies", False),
        reference_hash=fields.get("reference_hash"),
        error_ratio=fields.get("error_ratio"),
        mismatch=parse_mismatch(message) if failed else None,
        elements=fields.get("elements") if kind in WRONG_VALUES else None,
        artifacts=sent.artifacts if fields.get("kernels_recorded") else None,
        kernels=sent.kernels,
        recording=recording_of(answer.launches, sent) if answer.launches else None,
        params=fields.get("params", {}),
        measures=fields.get("measures", {}),
        timing=_timing(fields["timing"]) if "timing" in fields else None,
    )
