"""How one kernel's statistics changed between two runs. Unknown figures, and figures in other units, are left out."""

from typing import Literal, NamedTuple, get_args

from optrack.model.kernels import Kernel, Stats
from optrack.model.shifts import Shift
from optrack.model.timings import Speed

#: Worst first.
KernelChange = Literal["lost", "hurt", "changed", "gained", "helped", "same"]
KERNEL_CHANGES: tuple[KernelChange, ...] = get_args(KernelChange)
#: What is always named, whichever way it goes.
Event = Literal["first_spill", "register_mode", "simd", "spill_gone"]
EVENTS: tuple[Event, ...] = get_args(Event)
#: Less of each is better.
Figure = Literal["spill_bytes", "spill_estimate", "code_bytes", "registers", "shared_bytes"]
FIGURES: tuple[Figure, ...] = get_args(Figure)
SPILL_FIGURES = ("spill_bytes", "spill_estimate")
_OF_SPILLS = ("spills", *SPILL_FIGURES)


class Difference(NamedTuple):
    change: KernelChange
    events: tuple[Event, ...] = ()
    #: The figures that are known on both sides in one unit, also those that stayed the same.
    shifts: tuple[Shift, ...] = ()
    #: Both sides spill, and there is no telling which spills more.
    spills_not_compared: bool = False


def has_register_modes(kernel: Kernel) -> bool:
    """From SPIR-V, `registers` is the size of the register file that was chosen. Otherwise it is how many are used."""
    return kernel.stage == "spv"


def has_other_code(before: Kernel, after: Kernel) -> bool:
    """By the native binary. Where that is unknown, other input to the compiler has to stand for it."""
    if before.binary_hash is None or after.binary_hash is None:
        return bool(before.stats and after.stats) and before.hash != after.hash
    return before.binary_hash != after.binary_hash


def spills(stats: Stats) -> bool | None:
    known = [bool(sign) for sign in (stats.spills, stats.spill_bytes, stats.spill_estimate) if sign is not None]
    return any(known) if known else None


def comparable(before: Kernel, after: Kernel, same_compiler: bool) -> tuple[Stats | None, Stats | None]:
    """The two builds' statistics, without what differs only because the spills of one could not be told."""
    old, new = before.stats, after.stats
    if old is None or new is None:
        return old, new
    # Then it is not known either whether Triton would have built it again.
    if spills(old) is None and not before.first_try and after.first_try and after.first_try.registers == old.registers:
        new = after.first_try
    same_code = before.hash == after.hash and (old.code_bytes, old.registers) == (new.code_bytes, new.registers)
    if same_compiler and same_code and None in (spills(old), spills(new)):
        known = new if spills(old) is None else old
        old, new = (each._replace(**{name: getattr(known, name) for name in _OF_SPILLS}) for each in (old, new))
    return old, new


def difference(before: Kernel, after: Kernel, same_compiler: bool) -> Difference | None:
    """None when nothing is known of both."""
    old, new = comparable(before, after, same_compiler)
    if old is None or new is None:
        return None
    modes = has_register_modes(after)
    in_bytes = old.spill_bytes is not None and new.spill_bytes is not None
    left_out = {"registers": modes, "spill_estimate": in_bytes or not same_compiler}
    both = [(figure, getattr(old, figure), getattr(new, figure)) for figure in FIGURES if not left_out.get(figure)]
    shifts = tuple(Shift(*each) for each in both if None not in each)
    spilling = spills(old), spills(new)
    happened = (
        spilling == (False, True),
        modes and _differ(old.registers, new.registers),
        _differ(old.simd, new.simd),
        spilling == (True, False),
    )
    events = tuple(event for event, true in zip(EVENTS, happened, strict=True) if true)
    if not shifts and not events:
        return None
    blind = spilling == (True, True) and not any(shift.measure in SPILL_FIGURES for shift in shifts)
    return Difference(_change(old, new, events, shifts), events, shifts, blind)


def with_speed(found: Difference, speed: Speed) -> Difference:
    """A confirmed time says more than the figures that only hint at it. One that is not confirmed is only shown."""
    if speed == "slower":
        return found._replace(change="hurt")
    if speed == "faster":
        return found._replace(change="changed" if found.change == "hurt" or found.events else "helped")
    doubted = (speed, found.change) in (("maybe_slower", "same"), ("maybe_slower", "helped"), ("maybe_faster", "same"))
    return found._replace(change="changed") if doubted else found


def _differ(old: int | None, new: int | None) -> bool:
    return old is not None and new is not None and old != new


def _change(old: Stats, new: Stats, events: tuple[Event, ...], shifts: tuple[Shift, ...]) -> KernelChange:
    grew = {shift.measure for shift in shifts if shift.after > shift.before}
    shrank = {shift.measure for shift in shifts if shift.after < shift.before}
    # A spill or a narrower SIMD costs more than any saving in size makes up for.
    if "first_spill" in events or grew.intersection(SPILL_FIGURES):
        return "hurt"
    if "simd" in events and (new.simd or 0) < (old.simd or 0):
        return "hurt"
    # The larger register file leaves room for fewer threads, which is a plain loss where nothing spilled before.
    if "register_mode" in events and (new.registers or 0) > (old.registers or 0) and spills(old) is False:
        return "hurt"
    # Only a timing could say what such a trade is worth.
    if "register_mode" in events or "simd" in events:
        return "changed"
    better = bool(shrank) or "spill_gone" in events
    return "changed" if grew and better else "hurt" if grew else "helped" if better else "same"
