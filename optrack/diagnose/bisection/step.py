"""One point of a search, and how the case fared there."""

from dataclasses import dataclass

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
