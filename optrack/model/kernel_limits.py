"""The limits that the user sets on kernels, and which of them a kernel is past."""

from collections.abc import Sequence
from typing import NamedTuple

from optrack.model.kernel_changes import SPILL_FIGURES, Event, comparable, difference, spills
from optrack.model.kernels import Kernel, Stats
from optrack.model.measures import LAUNCH
from optrack.model.runs import Run
from optrack.model.shifts import Shift

FAILING_EVENTS: tuple[Event, ...] = ("first_spill", "register_mode", "simd")
_LIMIT_ON = {"code_bytes": "max_code_growth", **dict.fromkeys(SPILL_FIGURES, "max_spill_growth")}


class Limits(NamedTuple):
    """The `[kernels]` table of optrack.toml. Growth is in percent, for each kernel."""

    max_code_growth: float | None = None
    max_spill_growth: float | None = None
    fail_on: tuple[Event, ...] = ()
    max_slowdown: float | None = None
    max_compile_growth: float | None = None

    @property
    def on_statistics(self) -> bool:
        return self._replace(max_slowdown=None, max_compile_growth=None) != NO_LIMITS

    def __bool__(self) -> bool:
        """Whether kernels have any."""
        return self.on_statistics or self.max_slowdown is not None

    def on(self, measure: str) -> tuple[str | None, float | None]:
        """The name of the limit on a noisy measure, and its percent if it is set."""
        name = {LAUNCH: "max_slowdown", "compile_s": "max_compile_growth"}.get(measure)
        return name, getattr(self, name) if name else None


NO_LIMITS = Limits()


class Built(NamedTuple):
    """A kernel in one run."""

    kernel: Kernel
    run: Run
    #: It was accepted with --force, though its case had a kernel past a limit.
    forced: bool = False

    def same_compiler(self, other: "Built") -> bool:
        return same_compiler(self.run, other.run)


def compiler_of(run: Run) -> str | None:
    return run.stack.get("igc") or run.stack.get("ptxas")


def same_compiler(one: Run, other: Run) -> bool:
    return compiler_of(one) is not None and compiler_of(one) == compiler_of(other)


def excesses(accepted: Sequence[Built], now: Built, limits: Limits) -> list[Shift]:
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
        return f"{lacking[0]} needs a figure that {then.run.title} or {now.run.title} does not have"
    found = difference(then.kernel, now.kernel, now.same_compiler(then))
    if found and found.spills_not_compared and limits.max_spill_growth is not None:
        runs = f"{then.run.title} and {now.run.title}"
        return f"max_spill_growth cannot be applied, as {runs} give spills in different units"
    return None


def _past(then: Built, now: Built, limits: Limits) -> list[Shift]:
    found = difference(then.kernel, now.kernel, now.same_compiler(then))
    if found is None:
        return []
    old, new = comparable(then.kernel, now.kernel, now.same_compiler(then))
    assert old and new
    events = {
        "first_spill": Shift("spills", 0, 1),
        "register_mode": Shift("registers", old.registers or 0, new.registers or 0),
        "simd": Shift("simd", old.simd or 0, new.simd or 0),
    }
    past = [events[event]._replace(limit=event) for event in found.events if event in limits.fail_on]
    growths = {"max_spill_growth": events["first_spill"]} if "first_spill" in found.events else {}
    growths |= {_LIMIT_ON[each.measure]: each for each in found.shifts if each.measure in _LIMIT_ON}
    for limit, shift in sorted(growths.items()):
        if (allowed := getattr(limits, limit)) is not None and shift.percent > allowed:
            past.append(shift._replace(limit=limit, allowed=allowed))
    return [shift._replace(since=then.run, kernel=now.kernel.case) for shift in past]
