"""Reads a failure's message: its figures, the cause that it shares with others, and how a lit test ended."""

import re

from optrack.model.results import Kind, Mismatch, Outcome

_NUMBER = r"([-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan|inf))"
_ELEMENTS = re.compile(r"Mismatched elements: (\d{1,18}) / (\d{1,18})")
_MAX_ABS = re.compile(rf"(?:Greatest a|Max a|A)bsolute difference(?: among violations)?: {_NUMBER}")
_MAX_REL = re.compile(rf"(?:Greatest r|Max r|R)elative difference(?: among violations)?: {_NUMBER}")
_FIGURES = re.compile(rf"(elements|difference): {_NUMBER}(?: / \d+ \([\d.]+%\)| at index \([\d, ]*\))?")
_SAMPLE = re.compile(r"(?:Caused by sample input at index |PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=)(\d{1,9})")

_DIAGNOSTIC = re.compile(r"\b(?:error|fatal error|LLVM ERROR|IGC: Internal Compiler Error): .*")
# Short hex numbers are driver error codes, which tell causes apart; only pointer-sized ones are masked.
_MASKS = [
    (re.compile(r"(?<![\w.])(?:[A-Za-z]:)?(?:[/\\][\w.+~@%=-]+){2,}(?::\d+){0,2}"), "<path>"),
    (re.compile(r"\b0x[0-9a-fA-F]{9,}\b"), "<address>"),
    (re.compile(r"\b[a-z0-9]{32,}\b"), "<hash>"),
    (re.compile(r"\b(?:triton|cpp)_(?:[a-z]{3}_)?fused\w*"), "<kernel>"),
    (re.compile(r"\b(tmp|buf|arg|line |pid |gw)\d+\w*"), r"\1<n>"),
    (re.compile(r"\b\d+(?:\.\d+)? (?=s\b|[KMG]i?B\b|bytes\b)"), "<n> "),
]

# What lit prints.
_TIMEOUT = re.compile(r"Reached timeout of \d+ seconds")
# lit's own shell reports a signal as a negative status, bash as 128 plus the signal, and Windows as an NTSTATUS.
_SIGNALLED = re.compile(
    r"(?:^Exit Code:|command failed with exit status:) (-(?:4|6|7|8|9|11)|13[24-79]|0x[8c]0000[0-9a-f]{3}|32212\d{5})$",
    re.MULTILINE | re.IGNORECASE,
)
# In bash, a pipeline's status is FileCheck's, and only these words show that the command before it died.
_REAPED = re.compile(r"(?:line \d+:|^) +\d+ (Segmentation fault|Aborted|Bus error|Illegal instruction|Killed)", re.M)
_STACK_DUMP = re.compile(r"^(?:# \| )?Stack dump:$", re.MULTILINE)
_PRINTED = re.compile(r"^# \| (.*)", re.MULTILINE)
# The commands themselves may hold the word `error` too.
_COMMAND = re.compile(r"# (?:error: command failed|RUN|executed command)|RUN: at line|\+ |\$ |: 'RUN")
_LIT_ERROR = re.compile(r"\berror: ", re.IGNORECASE)


def parse_mismatch(message: str) -> Mismatch | None:
    """The figures in torch's or NumPy's words."""
    counts = _ELEMENTS.search(message)
    if not counts and "Scalars are not" not in message:
        return None
    max_abs, max_rel = (float(match[1]) if (match := p.search(message)) else None for p in (_MAX_ABS, _MAX_REL))
    return Mismatch(int(counts[1]) if counts else 1, int(counts[2]) if counts else 1, max_abs, max_rel)


def without_figures(message: str) -> str:
    """With a 0 for how many elements are wrong, where, and by how much."""
    return _FIGURES.sub(r"\1: 0", message)


def parse_sample_index(message: str) -> int | None:
    match = _SAMPLE.search(message)
    return int(match[1]) if match else None


def cause_of(kind: Kind | None, message: str) -> str:
    """The part of a message that is the same for every case that fails for the same reason."""
    if kind == "mismatch":
        return "values differ from the reference"
    if kind == "grad_mismatch":
        return "gradients differ from the reference"
    headline = message.lstrip().partition("\n")[0][:600]
    # A compiler's failure has a fixed headline, with the reason far below it.
    if kind == "compile_error" and (diagnostic := _DIAGNOSTIC.search(message)) and diagnostic[0][:600] not in headline:
        headline += f": {diagnostic[0][:600]}"
    for pattern, mask in _MASKS:
        headline = pattern.sub(mask, headline)
    return " ".join(headline.split())[:300]


def _lit_death(output: str) -> str | None:
    if signalled := _SIGNALLED.search(output):
        return f"A RUN line died with status {signalled[1]}."
    if reaped := _REAPED.search(output):
        return f"A RUN line died: {reaped[1]}."
    # `not --crash` asks for the crash.
    return "A RUN line died with a stack dump." if _STACK_DUMP.search(output) and "--crash" not in output else None


def explain_lit_failure(output: str, timed_out: bool = False) -> tuple[Outcome, str]:
    """The outcome and the message. A local run and an import both ask here, so that they agree."""
    output = "\n".join(map(str.rstrip, output.split("\n")))
    timeout = _TIMEOUT.search(output)
    if timeout or timed_out:
        return "timeout", timeout[0] if timeout else ""
    if death := _lit_death(output):
        return "crash", death
    lines = _PRINTED.findall(output) or [line for line in output.split("\n") if not _COMMAND.match(line)]
    return "fail", next(filter(_LIT_ERROR.search, lines), output.strip().partition("\n")[0]).strip()
