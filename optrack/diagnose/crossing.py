"""Finds a case's first wrong launch, and tries each side of it with the other side's compiler."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from optrack.backends.pipeline import PIPELINE
from optrack.backends.variables import is_read_below_triton
from optrack.backends.vendors import COMPILERS
from optrack.compare.evidence import Evidence
from optrack.config.settings import Settings
from optrack.diagnose.launch_pairs import LaunchPair, launch_pairs
from optrack.diagnose.replayer import Replayer
from optrack.model.crossing import Crossed, judge_crossing
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding
from optrack.model.results import Attempt
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import LAYER_OF, Changes, Stack, stack_changes
from optrack.runner.replay.sources import Source
from optrack.runner.request import request_of
from optrack.store.database import Db

_COMPILERS = ("igc", "ptxas")
_DECIDING = ("torch", "triton", "driver", "compiler", *_COMPILERS)


class WrongPair(NamedTuple):
    pair: LaunchPair
    attempt: Attempt
    #: On the bad run's stack.
    today: Replayer
    sentence: str


def pairs_of(db: Db, evidence: Evidence) -> list[LaunchPair]:
    before = evidence.explanation.before if evidence.explanation else None
    return launch_pairs(db, evidence.good, evidence.run, before, evidence.result)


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


def find_wrong_launch(db: Db, evidence: Evidence, settings: Settings) -> WrongPair:
    """Raises NoVerdict where there is none."""
    run, pairs = evidence.run, pairs_of(db, evidence)
    today = Replayer(request_of(run, settings))
    wrong = today.first_wrong(pairs)
    require_stack_of(run, today.stack)
    if wrong is None:
        raise NoVerdict(
            f"Given the good run's inputs, no launch goes wrong ({len(pairs):,} tried). The fault may lie in eager,"
            " in a library, between launches, or in a launch that was not recorded."
        )
    pair, attempt = wrong
    among = f"is the first of {len(pairs):,} to go wrong" if pairs[1:] else "goes wrong"
    varies = " It also differs from one time to the next, so it may be a race." if attempt.output_varies else ""
    fate = attempt.kind or attempt.outcome
    sentence = f"A launch of {pair.bad.launch.kernel} {among} on the good run's inputs ({fate}).{varies}"
    return WrongPair(pair, attempt, today, sentence)


def _is_right(replayer: Replayer, source: Source, stage: str | None, wrong: Attempt) -> bool | None:
    """Failing in a third way, as a binary that today's driver will not load, says nothing."""
    with suppress(InputError):
        attempt = replayer.attempt(source, stage)
        if attempt.outcome == "pass" or (attempt.outcome, attempt.kind) == (wrong.outcome, wrong.kind):
            return attempt.outcome == "pass"
    return None


def _compiler_layers(run: Run) -> tuple[str, ...]:
    """With no compiler of its own on record, the driver is what builds a kernel."""
    return _COMPILERS if any(run.stack[name] for name in _COMPILERS) else ("driver",)


def _with_old_compiler(good: Run, bad: Run, settings: Settings, source: Source, wrong: Attempt) -> bool | None:
    """The good run's stack, places and toggles may still lead to it."""
    with suppress(InputError):
        old, layers = Replayer(request_of(good, settings)), _compiler_layers(bad)
        right = _is_right(old, source, None, wrong)
        stated = any(LAYER_OF.get(name) in layers for name in good.options.overrides)
        # If they lead to the old runtime too, either may have put it right.
        old_runtime = right and _moved_since(bad, old.stack, ("driver",))
        return None if stated or old_runtime or _moved_since(good, old.stack, layers) else right
    return None


def cross(good: Run, bad: Run, wrong: WrongPair, settings: Settings) -> Finding:
    pair, attempt, today, sentence = wrong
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
            right = _with_old_compiler(good, bad, settings, pair.bad, attempt)
            crossed = crossed._replace(bad_module_with_old_compiler=right)
    else:
        crossed = crossed._replace(old_binary=_is_right(today, pair.good, "binary", attempt))
        if other_compiler and crossed.old_binary is None:
            right = _with_old_compiler(good, bad, settings, pair.good, attempt)
            crossed = crossed._replace(good_module_with_old_compiler=right)
    module = next((PIPELINE[key].title for key in pair.good.launch.contents if key in COMPILERS), "module")
    return judge_crossing(sentence, crossed, module, good.uid)
