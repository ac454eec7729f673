"""Tries whether a case that passes is still as slow, as big or as drifted as a stored run found it."""

from dataclasses import replace
from pathlib import Path

from optrack.compare.readings import STATISTICS, statistic
from optrack.diagnose.bisection.gauges import gauge_for
from optrack.diagnose.bisection.probe import RunProbe
from optrack.diagnose.bisection.search import END_ATTEMPTS, fit_for
from optrack.diagnose.bisection.step import PASS, Step
from optrack.diagnose.subjects.base import Subject
from optrack.diagnose.subjects.kernel import SCRIPT, write_kernel
from optrack.model.errors import OptrackError
from optrack.model.measures import BITS, figure, median
from optrack.model.progress import Progress
from optrack.model.shifts import Shift
from optrack.model.text import hex_digest, plural
from optrack.present.bug_report import Reproducer, other_stack
from optrack.store import kernels, runs


def shows(step: Step, shift: Shift) -> bool:
    """A number has to be more than halfway from what it was to what it became."""
    if step.state != PASS or shift.measure == BITS:
        return step.bits == hex_digest(int(shift.after))
    return (median(step.values) - shift.before) / (shift.after - shift.before) > 1 / 2


def _grown_kernel(subject: Subject, shift: Shift, folder: Path) -> list[str]:
    """Writes the largest of the kernels that changed, and returns the commands that build it."""
    unchanged = {(each.name, each.stats) for each in kernels.of_result(subject.db, subject.facts.before)}
    changed = [(each, module) for each, module in subject.kernels() if (each.name, each.stats) not in unchanged]
    if shift.measure not in STATISTICS or not (kept := [(each, module) for each, module in changed if module]):
        return []
    kernel, module = max(kept, key=lambda pair: statistic(pair[:1], shift.measure) or 0)
    return [write_kernel(folder, kernel, module, subject.run.variant.env)]


def measure_again(subject: Subject, shift: Shift, folder: Path) -> Reproducer:
    """The case's own command is its reproducer, so that is what is tried."""
    commands = _grown_kernel(subject, shift, folder)
    built = f" {SCRIPT} builds the largest kernel that changed, and needs no GPU." * bool(commands)
    gauge, path = gauge_for(shift.measure, ()), subject.db.path
    try:
        request = replace(fit_for(shift.measure, subject.alone()), repeat=END_ATTEMPTS)
        step = RunProbe(path, Progress()).measure("again", request, gauge)
    except OptrackError as error:
        return Reproducer(f"The case was NOT measured again: {error}{built}", commands=commands)
    here = next(run for run in runs.listed(subject.db, with_bisect_steps=True) if run.id == step.run)
    if step.state != PASS:
        fate = f"could NOT be measured, since {step.note}"
    elif shift.measure == BITS:
        fate = f"gave {'the same bits as' if shows(step, shift) else 'OTHER bits than'} in {subject.facts.run.title}"
    else:
        values = ", ".join(figure(shift.measure, value) for value in step.values)
        fate = f"gave {values}, which {'shows' if shows(step, shift) else 'does NOT show'} the change"
    sentence = f"Run alone for {plural(step.attempts, 'attempt')}, the case {fate}."
    return Reproducer(sentence + other_stack(subject.run, here.stack) + built, shows(step, shift), None, commands)
