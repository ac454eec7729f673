"""Attempts, and the result that is derived from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from optrack.model.cases import Case
from optrack.model.kernels import Kernel
from optrack.model.launches import Recording
from optrack.model.measures import as_text, from_text, medians
from optrack.model.profiles import KernelTime
from optrack.model.timings import Timing

Outcome = Literal["pass", "fail", "crash", "timeout", "skip", "xfail", "xpass"]
Kind = Literal["mismatch", "grad_mismatch", "metadata", "compile_error", "driver_error", "oom", "exception"]
#: `confirm` ran alone in a fresh process; `replay` ran after the cases that came before its first attempt.
Role = Literal["first", "repeat", "confirm", "replay"]

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
KINDS: tuple[Kind, ...] = get_args(Kind)
BAD = frozenset({"fail", "crash", "timeout"})
PASSING = frozenset({"pass", "xpass"})
#: The kinds of failure in which a case ran to its end, and gave other numbers.
WRONG_VALUES = frozenset({"mismatch", "grad_mismatch"})
#: The ways to go wrong: a failure's kind, or an outcome that has none.
SYMPTOMS = (*KINDS, "crash", "timeout")

_WORST_FIRST = ("crash", "timeout", "fail", "xfail", "xpass", "pass", "skip")


class Mismatch(NamedTuple):
    wrong: int
    total: int
    max_abs: float | None
    max_rel: float | None

    def describe(self) -> str:
        if not self.total and self.max_abs is not None:
            return f"an error of {self.max_abs:g}"
        largest = "" if self.max_abs is None else f", by up to {self.max_abs:g}"
        return f"{self.wrong:,} of {self.total:,} wrong{largest}"


class Crash(NamedTuple):
    """What the machine said of a crash, a hang or a lost device. Each text is empty where there is none."""

    host: str
    python_stack: str
    backtrace: str
    why_no_backtrace: str
    #: The kernel log's lines about GPUs.
    kernel_log: str
    why_no_kernel_log: str

    def describe_backtrace(self) -> str:
        return self.backtrace or f"There is none, because {self.why_no_backtrace}."

    def describe_kernel_log(self) -> str:
        if self.why_no_kernel_log:
            return f"It cannot be read on {self.host} ({self.why_no_kernel_log})."
        if self.kernel_log:
            return f"The GPU's lines on {self.host} while this case ran.\n{self.kernel_log}"
        return f"It has no line about a GPU on {self.host} while this case ran."


class Inputs(NamedTuple):
    hash: int
    description: str


class Artifact(NamedTuple):
    """One stage of one kernel. The hash leaves out noise; the content, where kept, does not."""

    kernel: str
    stage: str
    hash: int
    content: bytes | None = None


@dataclass(frozen=True, slots=True)
class Attempt:
    """One execution of a case, with all that was recorded."""

    case: str
    outcome: Outcome
    kind: Kind | None = None
    message: str = ""
    log: str = ""
    seconds: float = 0.0
    suite: str = ""
    role: Role = "first"
    #: For a whole OpInfo test, the sample that it stopped at.
    sample: int | None = None
    #: The suite's own runner tried it again, and the tries disagreed.
    flaky: bool = False
    expected_failure: bool = False
    inputs: Inputs | None = None
    output_hash: int | None = None
    #: The output differs from one execution to the next, as with atomics.
    output_varies: bool = False
    reference_hash: int | None = None
    #: The largest error as a fraction of the tolerance: above 1 fails.
    error_ratio: float | None = None
    mismatch: Mismatch | None = None
    elements: Mapping[str, Any] | None = None
    #: None when kernels were not recorded; empty when the case generated none.
    artifacts: tuple[Artifact, ...] | None = None
    #: Those of the artifacts that a GPU vendor's compiler builds, each with its flags and statistics.
    kernels: tuple[Kernel, ...] = ()
    params: Mapping[str, str] = field(default_factory=dict)
    #: None when launches were not recorded.
    recording: Recording | None = None
    #: None unless it is a launch that was timed.
    timing: Timing | None = None
    #: Empty unless it is a graph that was timed.
    profile: tuple[KernelTime, ...] = ()
    crash: Crash | None = None
    #: By their names in `MEASURES`.
    measures: Mapping[str, float] = field(default_factory=dict)


class Result(NamedTuple):
    """A case's verdict in one run. It is small, so that 75,000 fit in memory; the ids lead to the rest."""

    case: Case
    outcome: Outcome
    kind: Kind | None = None
    flaky: bool = False
    attempts: int = 1
    bad_attempts: int = 0
    #: It passes alone, and fails after the cases that came before it.
    order_dependent: bool = False
    expected_failure: bool = False
    sample: int | None = None
    ms: int = 0
    error_ratio: float | None = None
    inputs_id: int | None = None
    output_hash: int | None = None
    reference_hash: int | None = None
    kernels_id: int | None = None
    cause_id: int | None = None
    detail_id: int | None = None
    output_varies: bool = False
    #: Its measures as they are stored.
    measured: str | None = None

    @property
    def measures(self) -> dict[str, float]:
        """Of several attempts, the median of those that ended as the worst did."""
        return from_text(self.measured)

    @property
    def bad(self) -> bool:
        return self.outcome in BAD

    @property
    def symptom(self) -> str:
        return self.kind or self.outcome

    @property
    def clean_pass(self) -> bool:
        return self.outcome in PASSING and not self.flaky

    @property
    def where(self) -> Case:
        """The case, narrowed to the sample that a whole test stopped at."""
        return self.case.with_sample(self.sample)


@dataclass(frozen=True)
class Detail:
    message: str = ""
    mismatch: Mismatch | None = None
    elements: Mapping[str, Any] | None = None
    log_hash: int | None = None
    crash: Crash | None = None
    profile: tuple[KernelTime, ...] = ()


def derive(attempts: Sequence[tuple[Role, Result]]) -> Result:
    """The worst attempt speaks for the case: keeping the best would turn a flaky test green."""
    results = [result for _, result in attempts]
    worst = min(results, key=lambda result: _WORST_FIRST.index(result.outcome))
    alone = [result for role, result in attempts if role == "confirm"]
    in_company = [result for role, result in attempts if role != "confirm"]
    order_dependent = (
        any(role == "replay" for role, _ in attempts)
        and all(result.bad for result in in_company)
        and bool(alone)
        and all(result.clean_pass for result in alone)
    )
    verdicts = {(result.bad, result.outcome in PASSING) for result in results}
    passing_outputs = {result.output_hash for result in results if result.outcome in PASSING}
    return worst._replace(
        flaky=(len(verdicts) > 1 and not order_dependent) or any(result.flaky for result in results),
        attempts=len(results),
        bad_attempts=sum(result.bad for result in results),
        order_dependent=order_dependent,
        output_varies=len(passing_outputs) > 1 or any(result.output_varies for result in results),
        measured=as_text(medians([result.measures for result in results if result.outcome == worst.outcome])),
    )
