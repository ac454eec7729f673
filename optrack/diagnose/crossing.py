"""Tries each side of a subject's first wrong launch with the other side's compiler."""

from collections.abc import Collection
from contextlib import suppress

from optrack.backends.pipeline import PIPELINE
from optrack.backends.variables import is_read_below_triton
from optrack.backends.vendors import COMPILERS
from optrack.diagnose.replayer import Replayer, WrongLaunch
from optrack.diagnose.subjects.base import Subject
from optrack.model.crossing import Crossed, judge_crossing
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding
from optrack.model.results import Attempt
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import LAYER_OF, Changes, Stack, stack_changes
from optrack.runner.replay.sources import LaunchToReplay

_COMPILERS = ("igc", "ptxas")
_DECIDING = ("torch", "triton", "driver", "compiler", *_COMPILERS)


def _moved_since(run: Run, stack: Stack, layers: Collection[str]) -> Changes:
    """What was stated with --stack cannot be seen, and is taken on trust."""
    changes = stack_changes(run.stack, stack)
    return {
        name: pair for name, pair in changes.items() if LAYER_OF[name] in layers and name not in run.options.overrides
    }


def require_stack_of(run: Run, stack: Stack) -> None:
    """What is measured on another stack says nothing of the run's failure."""
    # A suite on the CPU launches through OpenCL, which names it otherwise.
    layers = _DECIDING if run.stack["device"] == "cpu" else (*_DECIDING, "device")
    if moved := _moved_since(run, stack, layers):
        listed = "; ".join(describe_change(name, *values) for name, values in moved.items())
        raise InputError(f"The stack here is not that of {run.title} ({listed}).")


def wrong_launch_of(subject: Subject) -> WrongLaunch:
    """On the stack of its run. Raises NoVerdict where there is none."""
    wrong = subject.wrong_launch()
    require_stack_of(subject.run, subject.replayer.stack)
    if wrong is None:
        raise NoVerdict(
            f"Given the good run's inputs, no launch goes wrong ({len(subject.launch_pairs):,} tried). The fault may"
            " lie in eager, in a library, between launches, or in a launch that was not recorded."
        )
    return wrong


def _described(wrong: WrongLaunch, launches: int) -> str:
    pair, attempt = wrong
    among = f"is the first of {launches:,} to go wrong" if launches > 1 else "goes wrong"
    varies = " It also differs from one time to the next, so it may be a race." if attempt.output_varies else ""
    fate = attempt.kind or attempt.outcome
    return f"A launch of {pair.bad.launch.kernel} {among} on the good run's inputs ({fate}).{varies}"


def _is_right(replayer: Replayer, source: LaunchToReplay, stage: str | None, wrong: Attempt) -> bool | None:
    """Failing in a third way, as a binary that today's driver will not load, says nothing."""
    with suppress(InputError):
        attempt = replayer.attempt(source, stage)
        if attempt.outcome == "pass" or (attempt.outcome, attempt.kind) == (wrong.outcome, wrong.kind):
            return attempt.outcome == "pass"
    return None


def _compiler_layers(run: Run) -> tuple[str, ...]:
    """With no compiler of its own on record, the driver is what builds a kernel."""
    return _COMPILERS if any(run.stack[name] for name in _COMPILERS) else ("driver",)


def _with_old_compiler(subject: Subject, good: Run, source: LaunchToReplay, wrong: Attempt) -> bool | None:
    """The good run's stack, places and toggles may still lead to it."""
    with suppress(InputError):
        bad = subject.facts.run
        old, layers = Replayer(subject.request_of(good)), _compiler_layers(bad)
        right = _is_right(old, source, None, wrong)
        stated = any(LAYER_OF.get(name) in layers for name in good.options.overrides)
        # If they lead to the old runtime too, either may have put it right.
        old_runtime = right and _moved_since(bad, old.stack, ("driver",))
        return None if stated or old_runtime or _moved_since(good, old.stack, layers) else right
    return None


def cross(subject: Subject, good: Run) -> Finding:
    wrong = wrong_launch_of(subject)
    (pair, attempt), today, bad = wrong, subject.replayer, subject.facts.run
    sentence = _described(wrong, len(subject.launch_pairs))
    if pair.stage == "binary":
        return Finding(["runtime"], f"{sentence} It is the recorded binary, so it follows the runtime.", base=good.uid)
    changes = run_changes(good, bad)
    layers = _compiler_layers(bad)
    other_compiler = any(LAYER_OF.get(n) in layers or is_read_below_triton(n.removeprefix("env.")) for n in changes)
    crossed = Crossed(pair.same_module, not other_compiler, varies=attempt.output_varies)
    if not pair.same_module:
        crossed = crossed._replace(good_module_today=_is_right(today, pair.good, None, attempt))
    if crossed.good_module_today:
        if other_compiler and pair.stage is None:
            right = _with_old_compiler(subject, good, pair.bad, attempt)
            crossed = crossed._replace(bad_module_with_old_compiler=right)
    else:
        crossed = crossed._replace(old_binary=_is_right(today, pair.good, "binary", attempt))
        if other_compiler and crossed.old_binary is None:
            right = _with_old_compiler(subject, good, pair.good, attempt)
            crossed = crossed._replace(good_module_with_old_compiler=right)
    module = next((PIPELINE[key].title for key in pair.good.launch.contents if key in COMPILERS), "module")
    return judge_crossing(sentence, crossed, module, good.uid)
