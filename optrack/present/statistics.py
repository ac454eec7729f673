"""Kernel statistics in words and rows, as the terminal, the reports and the TUI show them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from optrack.compare.speed import why_not_timed
from optrack.compare.statistics import KernelComparison, KernelListing, KernelPair, Total
from optrack.model.kernel_changes import Event, has_register_modes, spills
from optrack.model.kernels import NO_BINARY, Kernel, Stats
from optrack.model.measures import MEASURES, figure
from optrack.model.shifts import Shift
from optrack.model.text import listing, plural
from optrack.model.timings import SHORTEST, Speed, TimeChange

#: A check or a report lists this many kernels, and past them only those that have to be named.
BRIEF = 5
STATS_HEADER = ("code bytes", "registers", "SIMD", "spills", "shared bytes")
_EVENTS = {
    "first_spill": "began to spill",
    "register_mode": "changed register mode",
    "simd": "changed SIMD width",
    "spill_gone": "stopped spilling",
}
_SPEEDS: dict[Speed, str] = {
    "slower": "slower",
    "maybe_slower": "maybe slower",
    "too_noisy": "too noisy to judge",
    "faster": "faster",
    "maybe_faster": "maybe faster",
    "same": "same",
    "too_short": "too short to judge",
}


class KernelRow(NamedTuple):
    change: str
    kernel: str
    summary: str
    #: Empty where the kernel is itself the case.
    cases: str


KERNEL_HEADER = ("Change", "Kernel", "Detail", "Cases")


def _number(value: int | None) -> str:
    return "?" if value is None else f"{value:,}"


def _spill(stats: Stats) -> str:
    if stats.spill_bytes:
        return f"{stats.spill_bytes:,} bytes"
    if stats.spill_estimate:
        return f"{stats.spill_estimate:,} in IGC's own units"
    return {True: "an unknown amount", False: "none", None: "?"}[spills(stats)]


def stats_cells(stats: Stats | None) -> tuple[str, ...]:
    """Under `STATS_HEADER`."""
    if stats is None:
        return ("no binary", "", "", "", "")
    return *map(_number, (stats.code_bytes, stats.registers, stats.simd)), _spill(stats), _number(stats.shared_bytes)


def retry_note(kernel: Kernel) -> str:
    first = kernel.first_try
    if first == NO_BINARY:
        return "built again after the first build failed"
    return f"built again after spilling {_spill(first)} with {_number(first.registers)} registers" if first else ""


def _served(kernel: str, cases: Sequence[str]) -> str:
    return listing([case for case in cases if case != kernel], 3)


def is_too_short(stats: Stats | None) -> bool:
    return stats is not None and stats.microseconds is not None and stats.microseconds < SHORTEST


def of_case(before: Sequence[Kernel], after: Sequence[Kernel]) -> list[tuple[str, str]]:
    """Each kernel of a case by its name, with its figures, and what those were where they have changed."""
    rows, unmatched = [], list(before)
    for kernel in after:
        old = next((each for each in unmatched if each.name == kernel.name), None)
        unmatched = [each for each in unmatched if each is not old]
        cells = zip(STATS_HEADER, stats_cells((old or kernel).stats), stats_cells(kernel.stats), strict=True)
        figures = [
            f"{name} {f'{was} → ' * (was not in (now, ''))}{now}" for name, was, now in cells if {was, now} != {"?"}
        ]
        rows.append((kernel.name, ", ".join(figures) if kernel.stats else "no binary"))
    return rows


def listing_header(found: KernelListing) -> tuple[str, ...]:
    return "kernel", *(["µs"] if found.run.options.timed else []), *STATS_HEADER, "note", "cases"


def listing_rows(found: KernelListing) -> list[tuple[str, ...]]:
    rows = []
    for key, (kernel, cases) in found.kernels.items():
        microseconds = kernel.stats.microseconds if kernel.stats else None
        time = ["?" if microseconds is None else f"{microseconds:,.1f}"] if found.run.options.timed else []
        notes = [retry_note(kernel), _SPEEDS["too_short"] if is_too_short(kernel.stats) else ""]
        rows.append((key, *time, *stats_cells(kernel.stats), "; ".join(filter(None, notes)), _served(key, cases)))
    return rows


def listing_summary(found: KernelListing) -> str:
    built = [use.kernel.stats for use in found.kernels.values() if use.kernel.stats]
    sizes = [stats.code_bytes for stats in built if stats.code_bytes is not None]
    parts = [
        plural(len(found.kernels), "kernel"),
        *([f"{sum(sizes):,} bytes of code"] if sizes else []),
        *([f"{n:,} with spills"] if (n := sum(bool(spills(stats)) for stats in built)) else []),
        *([f"{n:,} with no binary"] if (n := len(found.kernels) - len(built)) else []),
    ]
    return f"{found.run.title}: {', '.join(parts)}"


def _describe_event(event: Event, before: Kernel, after: Kernel) -> str:
    old, new = before.stats or Stats(), after.stats or Stats()
    if event == "register_mode":
        why = retry_note(after) or ("the first build now serves" if before.first_try else "")
        return f"register mode {old.registers} → {new.registers}" + (f" ({why})" if why else "")
    if event == "simd":
        return f"SIMD width {old.simd} → {new.simd}"
    return f"first spill ({_spill(new)})" if event == "first_spill" else f"no longer spills (was {_spill(old)})"


def _describe_whole(kernel: Kernel) -> str:
    stats = kernel.stats or Stats()
    registers = "register mode" if has_register_modes(kernel) else "registers"
    parts = [
        stats.code_bytes is not None and f"code {stats.code_bytes:,} bytes",
        stats.registers is not None and f"{registers} {stats.registers}",
        spills(stats) and f"spills {_spill(stats)}",
    ]
    return ", ".join(part for part in parts if part)


def _describe_time(time: TimeChange) -> str:
    figures = f"{_SPEEDS[time.speed]}: {time.before.median:,.1f} → {time.after.median:,.1f} µs"
    if time.speed in ("too_short", "too_noisy"):
        return figures
    if time.fresh is None:
        return f"{figures} ({time.percent:+,.1f}%, not confirmed)"
    return f"{figures} ({time.percent:+,.1f}% when timed again{' in turns' if time.fresh.base_samples else ''})"


def phrases(pair: KernelPair) -> list[str]:
    """What has changed, the weightiest first."""
    before, after, found = pair.before, pair.after, pair.difference
    if pair.change == "lost":
        return ["no longer builds" if after else "no longer generated"]
    assert after is not None
    if pair.change == "gained" or before is None:
        return ["builds now" if before else "newly generated", *filter(None, [_describe_whole(after)])]
    spill_named = {"first_spill", "spill_gone"}.intersection(found.events)
    moved = [m for m in found.shifts if m.percent and not (spill_named and m.measure.startswith("spill"))]
    return [
        *([_describe_time(pair.time)] if pair.time and pair.time.speed != "same" else []),
        *(_describe_event(event, before, after) for event in found.events),
        *map(Shift.describe, moved),
        *(["spills in both, in different units"] if found.spills_not_compared else []),
        *(["its input changed too"] if before.hash != after.hash else []),
    ]


def limit_phrases(pair: KernelPair) -> list[str]:
    return [f"past a limit: {excess.describe()}" for excess in pair.excesses]


def row(pair: KernelPair) -> KernelRow:
    summary = "; ".join([*phrases(pair), *limit_phrases(pair)])
    return KernelRow(pair.change, pair.kernel, summary, _served(pair.kernel, pair.served))


def foremost(pairs: Sequence[KernelPair], most: int) -> list[KernelPair]:
    """The worst, and every other that is lost, slower, past a limit, or has a change that is always named."""
    return [
        pair
        for number, pair in enumerate(pairs)
        if number < most
        or pair.difference.events
        or pair.excesses
        or pair.change == "lost"
        or (pair.time and pair.time.speed == "slower")
    ]


def headline(comparison: KernelComparison) -> str:
    counts = [f"{n:,} {change}" for change, n in comparison.counts.items() if n]
    counts += [f"{comparison.not_compared:,} not compared"] if comparison.not_compared else []
    events = [f"{n:,} {_EVENTS[event]}" for event, n in comparison.events.items() if n]
    code = f"the code of {comparison.code_changed:,} changed" if comparison.code_changed else ""
    return "Kernels: " + "; ".join(filter(None, [", ".join(counts), ", ".join(events), code]))


def _describe_total(total: Total) -> str:
    return f"{total.shift.describe()} in {plural(total.kernels, 'kernel')}"


def totals(comparison: KernelComparison) -> list[str]:
    lines = [f"Total {_describe_total(t)}" for t in comparison.totals if t.shift.before or t.shift.after]
    if count := comparison.spills_not_compared:
        lines.append(f"The spills of {plural(count, 'kernel')} are not compared, since the runs' units may differ")
    return lines + time_lines(comparison)


def _how_to_confirm(comparison: KernelComparison) -> str:
    base, new = comparison.base, comparison.new
    return f"run `optrack kernels {base.id} {new.id} --measure` on the device and driver of {new.title}"


def _why_no_times(comparison: KernelComparison) -> str:
    return why_not_timed(comparison.base, comparison.new) or "no two launches that passed do the same work"


def _launch_counts(comparison: KernelComparison, speeds: Iterable[Speed]) -> str:
    counts = [(comparison.speeds[speed], _SPEEDS[speed]) for speed in speeds]
    return ", ".join(f"{n:,} {what}" for n, what in (*counts, (comparison.launches_not_compared, "not compared")) if n)


def time_lines(comparison: KernelComparison) -> list[str]:
    if not (comparison.base.options.timed or comparison.new.options.timed):
        return []
    if not comparison.times:
        return [f"Times are not compared: {_why_no_times(comparison)}"]
    counts = _launch_counts(comparison, comparison.speeds)
    doubtful = any(change.unconfirmed for change in comparison.times)
    return [f"Timed launches: {counts}", *([f"To confirm them, {_how_to_confirm(comparison)}"] if doubtful else [])]


def slowdown_notes(comparison: KernelComparison) -> list[str]:
    """Where `max_slowdown` could not be applied."""
    if not comparison.times:
        replay = comparison.new.traits.subject == "launch"
        return [f"max_slowdown was not applied: {_why_no_times(comparison)}."] if replay else []
    count = plural(doubtful := comparison.speeds["maybe_slower"], "launch", "launches")
    note = f"max_slowdown was not applied to {count} that may be slower. To confirm, {_how_to_confirm(comparison)}."
    others = _launch_counts(comparison, ("too_noisy", "too_short"))
    return [note] * bool(doubtful) + [f"max_slowdown was not applied to some launches: {others}."] * bool(others)


class Brief(NamedTuple):
    """What a check or a report says of the kernels."""

    headline: str
    rows: list[KernelRow]
    #: Where to find the kernels that are not listed, if there are any.
    more: list[str]
    totals: list[str]

    @property
    def lines(self) -> list[str]:
        return [*self.more, *self.totals]


def _steps(pair: KernelPair) -> str:
    """Such as "code grew by 384 bytes". Empty where there is more to tell than that."""
    if pair.difference.events or pair.excesses or (pair.time and pair.time.speed != "same"):
        return ""
    return ", ".join(
        f"{MEASURES[name].title} {'grew' if after > before else 'fell'} by {figure(name, abs(after - before))}"
        for name, before, after, *_ in pair.difference.shifts
        if before != after
    )


def _shared(pairs: Sequence[KernelPair]) -> dict[str, list[KernelPair]]:
    """The kernels whose figures moved by the same amounts, the largest group first."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[_steps(pair)].append(pair)
    return {steps: alike for steps, alike in sorted(groups.items(), key=lambda g: -len(g[1])) if steps and alike[2:]}


def brief(comparison: KernelComparison, most_rows: int) -> Brief:
    shared = dict(list(_shared(comparison.kernels).items())[: min(BRIEF, most_rows)])
    grouped = {id(pair) for alike in shared.values() for pair in alike}
    rest = [pair for pair in comparison.kernels if id(pair) not in grouped]
    shown = foremost(rest, BRIEF)[:most_rows]
    rows = [*map(row, shown)]
    for steps, alike in shared.items():
        served = listing(list(dict.fromkeys(case for pair in alike for case in pair.served)), 3)
        rows.append(KernelRow(alike[0].change, plural(len(alike), "kernel"), f"in each, {steps}", served))
    lines = totals(comparison) if comparison.kernels or comparison.spills_not_compared else time_lines(comparison)
    hidden, command = len(rest) - len(shown), f"optrack kernels {comparison.base.id} {comparison.new.id} --all"
    more = [f"+{plural(hidden, 'more kernel')}, listed by {command}"] * bool(hidden)
    return Brief(headline(comparison), rows, more, lines)
