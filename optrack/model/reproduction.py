"""What came of running a case again for its ticket."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from optrack.model.failures import cause_of
from optrack.model.kernels import Kernel
from optrack.model.results import Attempt, Result
from optrack.model.stack import Stack
from optrack.model.text import printable


@dataclass(frozen=True)
class Trial:
    #: None when it hung.
    code: int | None
    output: str
    #: `pass`, a failure's kind, `crash` or `timeout`.
    symptom: str


@dataclass(frozen=True)
class Reproduction:
    #: Today's, and how the case fared on it.
    stack: Stack
    attempt: Attempt
    #: How repro.py runs by default: direct or compile. None where there is no repro.py.
    mode: str | None = None
    trial: Trial | None = None
    #: The same under the toggles of the good run.
    good_trial: Trial | None = None
    dumps: list[str] = field(default_factory=list)

    @property
    def reproduced(self) -> bool | None:
        return None if self.trial is None else self.trial.symptom == _symptom(self.attempt)


def _symptom(attempt: Attempt) -> str:
    return "mismatch" if attempt.kind == "grad_mismatch" else attempt.kind or attempt.outcome


@dataclass(frozen=True)
class Rebuild:
    """The same for a kernel, which needs only its module and the compiler."""

    file: str
    #: The compiler's command, and then its retry if there was one.
    lines: Sequence[Sequence[str]]
    #: Today's compiler, and how the kernel fared with it, or else why it could not be tried.
    versions: Stack = field(default_factory=dict)
    attempt: Attempt | None = None
    untried: str = ""

    def reproduces(self, result: Result, message: str, kernel: Kernel) -> bool | None:
        """The same failure for the same reason, or for a kernel that builds, the same code."""
        if (now := self.attempt) is None:
            return None
        same_code = now.kernels[0].binary_hash == kernel.binary_hash
        same_cause = cause_of(now.kind, printable(now.message)) == cause_of(result.kind, message)
        return now.outcome == result.outcome and same_code and same_cause


@dataclass(frozen=True)
class WrongLaunch:
    """A launch that went wrong when it was replayed just now, and what the script that replays it did."""

    attempt: Attempt
    #: None after a timeout.
    code: int | None
    output: str

    @property
    def reproduced(self) -> bool:
        if self.attempt.outcome == "fail":
            return bool(self.code) and self.attempt.message.partition("\n")[0][:200] in self.output
        # A shell reports a signal as 128 plus its number.
        return self.code is None if self.attempt.outcome == "timeout" else not 0 <= (self.code or 0) <= 128
