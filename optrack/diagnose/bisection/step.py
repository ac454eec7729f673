"""One point of a search, and how the case fared there."""

from dataclasses import dataclass

from optrack.model.measures import figure, median
from optrack.model.text import plural

PASS, UNTESTABLE = "pass", "untestable"


@dataclass(frozen=True)
class Step:
    """How the case fared at one point of a bisection."""

    name: str
    #: `pass`, the symptom of its failure, or `untestable`.
    state: str
    #: The first, where noise has called for more.
    run: int | None = None
    attempts: int = 0
    bad_attempts: int = 0
    note: str = ""
    #: In a search on a number, that of each attempt.
    values: tuple[float, ...] = ()
    #: In a search on bits, the hashes of the output and of the inputs.
    bits: str | None = None
    inputs: str | None = None

    def reading(self, measure: str | None) -> str:
        if measure and self.values:
            return figure(measure, median(self.values))
        return self.bits[-8:] if self.bits else self.state

    def describe(self, measure: str | None = None) -> str:
        rate = f"{self.bad_attempts} of {self.attempts}" if self.bad_attempts else plural(self.attempts, "attempt")
        facts = [rate, f"run {self.run}"] if self.run else []
        return f"{self.name}: {self.reading(measure)} ({', '.join(filter(None, [*facts, self.note]))})"
