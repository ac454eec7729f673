"""The limits that the user sets on kernels, and which of them a kernel is past."""

from collections.abc import Sequence
from typing import NamedTuple

from optrack.model.kernel_changes import SPILL_FIGURES, Event, comparable, difference, spills
from optrack.model.kernels import Kernel, Stats
from optrack.model.runs import Run

FAILING_EVENTS: tuple[Event, ...] = ("first_spill", "register_mode", "simd")


class Limits(NamedTuple):
    """The `[kernels]` table of optrack.toml. Growth is in percent, for each kernel."""

    max_code_growth: float | None = None
    max_spill_growth: float | None = None
    fail_on: tuple[Event, ...] = ()
    max_slowdown: float | None = None

    def __bool__(self) -> bool:
        return self != NO_LIMITS


NO_LIMITS = Limits()


class Built(NamedTuple):
    """A kernel in one run."""

    kernel: Kernel
    #: The version of the vendor's compiler, if it is known.
    compiler: str | None
    run: str
    #: It was accepted with --force, though its case had a kernel past a limit.
    forced: bool = False

    def same_compiler(self, other: "Built") -> bool:
        return self.compiler is not None and self.compiler == other.compiler


def compiler_of(run: Run) -> str | None:
    return run.stack.get("igc") or run.stack.get("ptxas")


class Excess(NamedTuple):
    #: A limit on growth, or an entry of `fail_on`.
    limit: str
    #: The accepted kernel that it was measured against.
    since: Built
    percent: float | None = None
    allowed: float | None = None


def excesses(accepted: Sequence[Built], now: Built, limits: Limits) -> list[Excess]:
    """`accepted` is oldest first, and ends with the baseline's.

    Held only to the newest, a kernel could grow by just under its limit each week. So every accepted build binds,
    back to the last one that was forced although it was past a limit.
    """
    terms: list[Built] = []
    for built in accepted:
        loosens = built.forced and any(_past(term, built, limits) for term in terms)
        terms = [built] if loosens else [*terms, built]
    return next(filter(None, (_past(term, now, limits) for term in reversed(terms))), [])


def why_unchecked(then: Built, now: Built, limits: Limits) -> str | None:
    """Why one of the limits cannot be applied to these two builds of a kernel."""
    old, new = (each or Stats() for each in comparable(then.kernel, now.kernel, now.same_compiler(then)))
    retry_unknown = spills(old) is None and new == now.kernel.first_try
    wanted = {
        "max_code_growth": limits.max_code_growth is not None and None in (old.code_bytes, new.code_bytes),
        "max_spill_growth": limits.max_spill_growth is not None and None in (spills(old), spills(new)),
        "first_spill": "first_spill" in limits.fail_on and None in (spills(old), spills(new)),
        # Not every vendor has these two.
        "simd": "simd" in limits.fail_on and (old.simd is None) != (new.simd is None),
        "register_mode": "register_mode" in limits.fail_on
        and (retry_unknown or (old.registers is None) != (new.registers is None)),
    }
    if lacking := [limit for limit, unknown in wanted.items() if unknown]:
        return f"{lacking[0]} needs a figure that {then.run} or {now.run} does not have"
    found = difference(then.kernel, now.kernel, now.same_compiler(then))
    if found and found.spills_not_compared and limits.max_spill_growth is not None:
        return f"max_spill_growth cannot be applied, as {then.run} and {now.run} give spills in different units"
    return None


def _past(then: Built, now: Built, limits: Limits) -> list[Excess]:
    found = difference(then.kernel, now.kernel, now.same_compiler(then))
    if found is None:
        return []
    past = [Excess(event, then) for event in found.events if event in limits.fail_on]
    growths = {"max_code_growth": 0.0, "max_spill_growth": float("inf") if "first_spill" in found.events else 0.0}
    for measure in found.measures:
        if measure.figure == "code_bytes":
            growths["max_code_growth"] = measure.percent
        elif measure.figure in SPILL_FIGURES:
            growths["max_spill_growth"] = measure.percent
    for limit, percent in growths.items():
        if (allowed := getattr(limits, limit)) is not None and percent > allowed:
            past.append(Excess(limit, then, percent, allowed))
    return past


def describe_excess(excess: Excess) -> str:
    if excess.percent is None:
        return f"{excess.limit} is in fail_on"
    growth = "from nothing" if excess.percent == float("inf") else f"+{excess.percent:,.1f}%"
    what = {"max_code_growth": "code", "max_spill_growth": "spills", "max_slowdown": "time"}[excess.limit]
    return f"{what} {growth} since {excess.since.run}, and {excess.limit} is {excess.allowed:g}"
