"""What came of running a case again for its ticket."""

from dataclasses import dataclass, field

from optrack.model.results import Attempt
from optrack.model.stack import Stack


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
