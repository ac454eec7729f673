"""Finds the error in a traceback, and from it how the test failed."""

import re
import textwrap
from dataclasses import replace
from functools import lru_cache

from optrack.backends.failure_kinds import classify
from optrack.importers.deaths import death_reported
from optrack.importers.parsed import Reported
from optrack.importers.texts import Text
from optrack.model.failures import parse_mismatch, parse_sample_index, without_figures
from optrack.model.measures import medians
from optrack.model.results import BAD, Attempt, Inputs
from optrack.model.text import digest

#: How an exception's line starts. Triton's and Dynamo's have other endings, but come with their module.
EXCEPTION = r"(?:[\w.]{0,200}(?:Error|Exception|Failed|Failure)(?::|$)|(?:\w{1,50}\.){2,9}[A-Z]\w{1,80}:)"
_CHAIN = re.compile(r"^ *(?:The above exception was the direct cause|During handling of the above exception).*", re.M)
_MARKED = re.compile(r"^ {0,8}E(?:   (.*)| *)$", re.M)
_TRACEBACK = re.compile(r"^( *)Traceback \(most recent call last\):$", re.M)
_RAISED = re.compile(rf"^ *{EXCEPTION}", re.M)
_DIAGNOSTIC = re.compile(r"^.{0,500}?\b(?:error|LLVM ERROR): .*", re.M)
_PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
_SAMPLE_NOTE = re.compile(r"Caused by sample input at index|To execute this test, run")
_UNEXPECTED_PASS = re.compile(r"\[XPASS\(strict\)\]|(?:Failed: )?Unexpected success")
#: How the further lines of an error start in Python, torch and NumPy, where they are neither indented nor one word.
_OF_AN_ERROR = re.compile(
    rf"{EXCEPTION}|Traceback \(most|E  |(?:Tensor-likes|Scalars|Booleans|Arrays) (?:are not|mismatch)|Not equal to tol"
    r"|Expected \S+ but got |The (?:failure occurred for item|values for attribute) |\(shapes |assert "
    r"|(?:\S{1,500}:\d+: |fatal )?error: |LLVM ERROR: |`\w+` stderr:"
)
#: These belong to the error even below a sentence, since a test may word its message as it likes.
FIGURES = re.compile(
    r"Mismatched elements: |(?:Greatest a|Max a|A)bsolute difference|(?:Greatest r|Max r|R)elative difference"
    r"|Caused by sample input at index |To execute this test, run| .*PYTORCH_OPINFO_SAMPLE_INPUT_INDEX="
    r"|IGC: Internal Compiler Error: "
)
#: One fault fails hundreds of tests in the same words.
_classified = lru_cache(maxsize=32)(classify)


def _raised(traceback: str) -> str:
    """The exception that one traceback ends in, in pytest's style or Python's own."""
    if "E   " in traceback and (marked := _MARKED.findall(traceback)):
        return textwrap.dedent("\n".join(marked)).strip()
    header = _TRACEBACK.search(traceback)
    after_frames = re.compile(rf"\n{header[1]}(?!File \")\w").search(traceback, header.end()) if header else None
    start = after_frames or _RAISED.search(traceback)
    return textwrap.dedent(traceback[start.start() :]).strip() if start else ""


def exception_in(traceback: str) -> str:
    parts = _CHAIN.split(traceback) if " above exception" in traceback else [traceback]
    chain = [raised for part in parts if (raised := _raised(part))]
    # PyTorch wraps the real error in a bare Exception that names the sample.
    if len(chain) > 1 and chain[-1].startswith("Exception: ") and (note := _SAMPLE_NOTE.search(chain[-1])):
        return f"{chain[-2]}\n\n{chain[-1][note.start() :]}"
    return chain[-1] if chain else ""


def last_traceback(output: str) -> str:
    """With those that it is chained to, and without what was printed before."""
    start = end_of_last = 0
    for header in _TRACEBACK.finditer(output):
        if not _CHAIN.search(output, end_of_last, header.start()):
            start = header.start()
        end_of_last = header.end()
    return output[start:]


def split_off_prose(pasted: str) -> tuple[str, str]:
    """The error that the text starts with, and what somebody wrote below it. No runner has marked where it ends."""
    first, *lines = pasted.split("\n")
    error, prose, in_error = [first], list[str](), True
    for line in lines:
        is_announced = error[-1].rstrip().endswith(":")
        goes_on = " " not in line or line.startswith((" ", "\t")) or is_announced or _OF_AN_ERROR.match(line)
        is_figure = FIGURES.match(line)
        in_error = bool(_CHAIN.match(line) or (in_error and (goes_on or is_figure)))
        (error if in_error or is_figure else prose).append(line)
    return "\n".join(error).rstrip(), "\n".join(prose).strip()


def without_prose(text: Text) -> Text:
    """What stands below the traceback is kept as output, which has no say in the kind of failure."""
    raised = _RAISED.search(text.traceback)
    if raised is None:
        return text
    error, prose = split_off_prose(textwrap.dedent(text.traceback[raised.start() :]))
    if not prose:
        return text
    return Text(text.summary, text.traceback[: raised.start()] + error, f"{prose}\n{text.output}".strip())


def _message(text: Text, summary: str) -> str:
    if raised := exception_in(text.traceback):
        return raised
    # xdist starts a traceback with a line on its worker.
    body = re.sub(r"\A\[gw\d+\] .*\n?", "", text.traceback.strip()).strip()
    if not summary and (diagnostic := _DIAGNOSTIC.search(body)):
        return diagnostic[0].strip()
    return body if summary in body else f"{summary}\n{body}".strip()


def attempt_of(case: str, seen: Reported, text: Text, suite: str, is_whole_test: bool) -> Attempt:
    attempt = _unmeasured(case, seen, text, suite, is_whole_test)
    if not (seen.samples or seen.inputs):
        return attempt
    inputs = Inputs(digest(seen.inputs), seen.inputs) if seen.inputs else None
    return replace(attempt, inputs=inputs, measures=medians([dict([sample]) for sample in seen.samples]))


def _unmeasured(case: str, seen: Reported, text: Text, suite: str, is_whole_test: bool) -> Attempt:
    outcome = seen.outcome
    if not (outcome in BAD or seen.flaky):
        expected = outcome in ("xfail", "xpass")
        return Attempt(
            case, outcome, message=text.summary, seconds=seen.seconds, suite=suite, expected_failure=expected
        )
    summary = phase[1] if (phase := _PHASE.fullmatch(text.summary)) else text.summary.strip()
    message = _message(text, summary) if outcome not in ("crash", "timeout") or not summary else summary
    if outcome == "fail":
        unexpected = _UNEXPECTED_PASS.match(message) or _UNEXPECTED_PASS.match(summary)
        outcome = death_reported(message, summary) or ("xpass" if unexpected else "fail")
    # Source lines and captured output may speak of other errors, so they have no say in the kind.
    evidence = message if summary in message else f"{message}\n{summary}"
    sample = parse_sample_index(f"{evidence}\n{text.traceback}") if is_whole_test and outcome in BAD else None
    log = "\n".join(filter(None, [text.traceback, text.output]))
    return Attempt(
        case,
        outcome,
        kind=_classified(without_figures(evidence)) if outcome == "fail" else None,
        message=message,
        log="" if log == message else log,
        seconds=seen.seconds,
        suite=suite,
        sample=sample,
        flaky=seen.flaky,
        expected_failure=outcome in ("xfail", "xpass"),
        mismatch=parse_mismatch(evidence) if outcome == "fail" else None,
    )
