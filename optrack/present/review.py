"""A comparison with all that is said about it. The terminal, the reports and the TUI show the same review."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from optrack.compare.attribution import Attribution, weigh
from optrack.compare.clusters import Cluster, traits
from optrack.compare.comparison import Comparison
from optrack.compare.history import findings_among
from optrack.compare.standing import FixedIssue, Standing
from optrack.compare.statistics import KernelComparison
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.measures import MEASURES, figure
from optrack.model.results import Result
from optrack.model.runs import Run, describe_change
from optrack.model.stack import import_changes, known_for_one, stack_changes
from optrack.model.text import listing, plural
from optrack.present.effects import EffectView, drift_words, view_of
from optrack.present.numbers import NumbersView, slow_host, slower_by
from optrack.present.records import Records
from optrack.present.results import summarise
from optrack.present.runs import quick_notes
from optrack.present.statistics import slowdown_notes, time_lines
from optrack.store.database import Db

_MOST_NAMED = 10


class FlipRow(NamedTuple):
    """A flip in words, as the terminal, every report and the TUI show it."""

    case: str
    before: str
    after: str
    summary: str
    first_diff: str | None

    @property
    def transition(self) -> str:
        return f"{self.before} → {self.after}"

    @property
    def cells(self) -> tuple[str, str, str]:
        return self.transition, self.summary, f"first diff: {self.first_diff}" if self.first_diff else ""


def elsewhere(run: Run | None) -> str:
    """A flip's side that comes from neither of the two runs names its own."""
    return f" in {replace(run, label=None).title}" if run else ""


def _state(result: Result | None) -> str:
    if result is None:
        return "absent"
    return (result.symptom if result.bad else result.outcome) + " (flaky)" * bool(result.flaky)


def _sides(flip: Flip) -> tuple[str, str]:
    """Where both pass, what has moved says more than the outcomes."""
    if flip.change == "drift":
        return _state(flip.before), "other bits"
    if not (shift := flip.shift) or flip.subject.bad:
        return _state(flip.before), _state(flip.after)
    if shift.measure == "spills":
        return "no spills", "spills"
    unit = "" if MEASURES[shift.measure].unit else f"{MEASURES[shift.measure].title} "
    return unit + figure(shift.measure, shift.before), figure(shift.measure, shift.after)


@dataclass(frozen=True)
class Review:
    """A comparison with all that is said about it. It stays usable after its database is closed or pruned."""

    db: InitVar[Db]
    comparison: Comparison
    #: It is shown by the check that made it, which shows its other runs too.
    of_check: bool = False
    records: Records = field(init=False, compare=False, repr=False)

    def __post_init__(self, db: Db) -> None:
        object.__setattr__(self, "records", Records(db, self.comparison, self.of_check))

    @property
    def base(self) -> Run:
        return self.comparison.base

    @property
    def new(self) -> Run:
        return self.comparison.new

    @property
    def flips(self) -> Sequence[Flip]:
        """Worst first."""
        return self.comparison.flips

    @property
    def exit_code(self) -> int:
        return self.comparison.exit_code

    @property
    def clusters(self) -> list[Cluster]:
        return self.records.clusters

    @property
    def failed_checks(self) -> list[Run]:
        return [run for _, run in self.records.failed_checks]

    @property
    def kernels(self) -> KernelComparison | None:
        """None unless both runs have kernel statistics."""
        return None if self.records.kernels.lacking else self.records.kernels

    @cached_property
    def numbers(self) -> NumbersView:
        """False where there is nothing to say of them."""
        return NumbersView(self.comparison, self.records.past)

    @cached_property
    def effects(self) -> list[EffectView]:
        """The cases that pass on both sides and are not the same there, grouped by the change that they share."""
        return list(map(view_of, self.records.effects))

    @cached_property
    def verdict(self) -> str:
        failed = listing([run.title for run in self.failed_checks])
        quick = "; a quick check" * bool(self.new.options.quick) + "; a trial" * (self.new.purpose == "trial")
        host = "; the host looks slow" if slow_host(self.comparison) else ""
        return self._own_verdict() + host + quick + (f"; but the last check failed in {failed}" if failed else "")

    def _own_verdict(self) -> str:
        comparison = self.comparison
        if comparison.blocking:
            counts = Counter(map(_failure_word, comparison.blocking))
            tickets = list(dict.fromkeys(flip.lapsed.issue for flip in comparison.blocking if flip.lapsed))
            lapsed = f"; no longer covered by {listing(tickets, 2)}" if tickets else ""
            return "FAIL: " + ", ".join(f"{n:,} {word}" for word, n in counts.items()) + lapsed
        if reason := comparison.why_no_verdict():
            return f"NO VERDICT: {reason}"
        counts_by_word = Counter(_harmless_word(flip) for flip in comparison.flips)
        others = [f"{n:,} {word}" for word, n in counts_by_word.items()]
        others += [f"{comparison.new.bad_cases:,} failing in all"] if comparison.new.bad_cases else []
        return "OK: no new regression" + (f" ({', '.join(others)})" if others else "")

    @property
    def coverage(self) -> str:
        compared, left_out = self.comparison.compared, self.comparison.not_compared
        why = f"; {left_out:,} not selected or not reached in one of the runs" if left_out else ""
        why = f"; a replay cannot see {left_out:,}" if left_out and self.new.options.quick else why
        return f"Compared {compared:,} of {plural(compared + left_out, 'case')}{why}"

    @property
    def changes(self) -> list[str]:
        """What differs between the two runs, a line each."""
        return [describe_change(name, *values) for name, values in self.comparison.changed.items()]

    @cached_property
    def notes(self) -> list[str]:
        """What the reader has to know before trusting the verdict."""
        comparison, base, new = self.comparison, self.base, self.new
        warnings = {w: [run.title for run in (base, new) if w in run.warnings] for w in (*base.warnings, *new.warnings)}
        remarks = dict.fromkeys(f"{run.title}: {run.note}" for run in (base, new) if run.note)
        notes = [
            f"The last check failed in {r.title}: `optrack flips {its_base.id} {r.id}`."
            for its_base, r in self.records.failed_checks
        ]
        notes += [*remarks, *(f"{' and '.join(titles)}: {warning}" for warning, titles in warnings.items())]
        notes += quick_notes(new, bool(comparison.limits)) + self._selection_notes() + self._waiver_and_limit_notes()
        if (base.options.timed or new.options.timed) and not self.kernels:
            notes += [f"{line}." for line in time_lines(self.records.kernels)]
        notes += filter(None, [self.records.recording_note if not new.options.quick else None])
        # What is unproven has a section of its own.
        if comparison.blocking and (reason := replace(comparison, unproven=()).why_no_verdict()):
            notes.append(f"{reason[0].upper()}{reason[1:]}.")
        if base.id == new.id:
            notes.append(f"Both sides are {new.title}.")
        if base.engine != new.engine:
            notes.append(
                f"The engines differ ({base.engine}, {new.engine}). They may skip other cases, or use other tolerances."
            )
        if unknown := known_for_one(base.stack, new.stack):
            notes.append(f"Only one run recorded these, so they may have changed unseen: {', '.join(unknown)}.")
        imports = import_changes(base.options.imported, new.options.imported)
        same_stack = not stack_changes(base.stack, new.stack) and not imports
        toggled = same_stack and base.variant.changes_to(new.variant)
        if same_stack and not toggled and new.is_check and base.id != new.id:
            notes.append(f"The stack is the same as in {base.title}. Did the upgrade take?")
        if toggled and (evidence := self.records.no_effect):
            notes.append(f"The toggles had no effect: {evidence}.")
        # Those that pass are named among the effects.
        if comparison.other_inputs and comparison.other_inputs > sum(e.other_inputs for e in self.records.touched):
            notes.append(f"{plural(comparison.other_inputs, 'case')} had other inputs in the two runs.")
        if reusing := [run.title for run in (base, new) if run.options.reuse]:
            notes.append(f"Reuse of Inductor's generated code was on in {' and '.join(reusing)}.")
        notes += [f"{run.title}: {run.options.coverage}" for run in (base, new) if run.options.coverage]
        return notes + ([new.options.confirmation] if new.options.confirmation else [])

    def _waiver_and_limit_notes(self) -> list[str]:
        comparison = self.comparison
        by_ticket = defaultdict(list)
        for case in comparison.newly_waived:
            by_ticket[comparison.waived[case].issue].append(case)
        notes = [
            f"{ticket} covers for the first time: {listing(cases, _MOST_NAMED)}." for ticket, cases in by_ticket.items()
        ]
        return notes + (
            slowdown_notes(comparison.kernels)
            if comparison.kernels and comparison.limits.max_slowdown is not None
            else []
        )

    def _selection_notes(self) -> list[str]:
        comparison, base, new = self.comparison, self.base, self.new
        notes = []
        if failures := [result.case for result in comparison.lone_failures]:
            count = plural(len(failures), "failing case")
            notes.append(f"{count} not compared, being in {new.title} only: {listing(failures, _MOST_NAMED)}.")
        if new.is_check or (new.selection.name and base.selection.name == new.selection.name):
            for verb, cases in (("added", comparison.added), ("dropped", comparison.dropped)):
                if cases:
                    notes.append(
                        f"{plural(len(cases), 'case')} {verb} since {base.title}: {listing(cases, _MOST_NAMED)}."
                    )
        return notes

    @property
    def first_diffs(self) -> dict[str, str | None]:
        return self.records.first_diffs

    @property
    def standing(self) -> list[Standing]:
        """Bad or flaky in the new run, and not a flip."""
        return self.records.standing

    @property
    def fixed_issues(self) -> list[FixedIssue]:
        return self.records.fixed_issues

    def traits(self, group: Cluster) -> list[str]:
        """What sets the cluster's cases apart from those that pass."""
        if group.change in ("vanished", "drift") or group.flips[0].shift:
            return []
        return traits([flip.case for flip in group.flips], self.records.families(group.flips)[group.change == "fixed"])

    def attribution(self, *flips: Flip) -> Attribution:
        """Which of the differences between the two runs these flips follow."""
        # What is expected of a case may go back to before the base.
        base = flips[0].since or self.base
        found = weigh(base, self.new, flips, self.records.ruled_out(flips), self.records.findings())
        return replace(found, sentence=f"Since {base.title}: {found.sentence}") if base.uid != self.base.uid else found

    def findings(self, *flips: Flip) -> list[SavedFinding]:
        """What searches have found out about the side of these flips that fails, or is the worse."""
        stored = self.records.findings()
        failing = [flip.after for flip in flips if flip.after and flip.change != "fixed"]
        fixed = [flip.before for flip in flips if flip.before and flip.change == "fixed"]
        return findings_among(stored, self.new, failing, self.base) + findings_among(stored, self.base, fixed)

    def row(self, flip: Flip) -> FlipRow:
        """The flip in words, as a row of a table."""
        before, after = _sides(flip)
        before, after = before + elsewhere(flip.since), after + elsewhere(flip.found_in)
        return FlipRow(flip.case, before, after, self.summary(flip), self.first_diffs[flip.case])

    def summary(self, flip: Flip) -> str:
        """One line on a flip: its figures, how often it fails, and whether its inputs differ."""
        if flip.change == "drift" and flip.before and flip.after:
            return drift_words(flip.before.error_ratio, flip.after.error_ratio)
        if flip.shift and not flip.shift.kernel:
            lapse = flip.worse.detail if flip.worse and flip.lapsed else ""
            moved = slower_by(flip.shift.percent)
            return "; ".join(filter(None, [flip.shift.describe() if flip.shift.limit else moved, lapse]))
        line = summarise(flip.subject, self.records.detail(flip.subject))
        line = f"was: {line}" if line and flip.subject is not flip.after else line
        return "; ".join(
            filter(None, [line, flip.worse and flip.worse.detail, "inputs differ" if flip.inputs_differ else ""])
        )


def _harmless_word(flip: Flip) -> str:
    if flip.known and flip.alarming:
        return "known"
    return flip.shift.speed.replace("_", " ") if flip.shift else flip.change


def _failure_word(flip: Flip) -> str:
    if flip.found_in:
        return "still failing on this stack"
    if flip.worse and flip.change == "changed":
        return "with a kernel past a limit" if flip.worse.name == "past a limit" else "got worse"
    words = {"flaky": "turned flaky", "changed": "failed in a new way", "appeared": "appeared bad"}
    return words.get(flip.change, flip.change)
