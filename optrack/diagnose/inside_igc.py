"""Has the IGCs of two runs build one kernel with their dumps on, to say where they part."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from optrack.backends import igc_dumps
from optrack.backends.ocloc import OCLOC
from optrack.compare.explain import Explanation
from optrack.config.settings import Settings
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding, SavedFinding
from optrack.model.kernels import Kernel
from optrack.model.runs import Run
from optrack.model.stack import compiler_version
from optrack.model.variant import Variant
from optrack.present.results import TITLES
from optrack.store import interned, kernels
from optrack.store.database import Db

#: Only these of a run's variables are set again. The run may be another host's, and others could start any program.
_OF_IGC = ("IGC_", "NEO", "LD_LIBRARY_PATH")


class Sides(NamedTuple):
    """One module, as two runs built it."""

    old: Kernel
    new: Kernel


def sides_of(db: Db, found: Explanation) -> Sides | None:
    """Of the kernels that IGC was given alike and built otherwise: one that it did not build, or else grew most."""
    if not (found.base.stack["igc_build"] and found.new.stack["igc_build"]):
        return None
    olds = {kernel.case: kernel for kernel in kernels.of_result(db, found.before) if kernel.stage == OCLOC.stage}
    pairs = [Sides(olds[new.case], new) for new in kernels.of_result(db, found.after) if new.case in olds]

    def growth(pair: Sides) -> float:
        old, new = (each.stats and each.stats.code_bytes for each in pair)
        return abs(new - old) if old and new else float("inf")

    # A driver that builds a kernel itself leaves no binary even when all is well.
    unbuilt = found.before.bad != found.after.bad
    differing = (p for p in pairs if p.old.binary_hash != p.new.binary_hash and (unbuilt or growth(p) < float("inf")))
    return max(differing, key=growth, default=None)


def _trace(run: Run, kernel: Kernel, module: bytes, settings: Settings) -> igc_dumps.Trace:
    # `explain` comes here for every case, and few of them need a compiler.
    from optrack.runner.request import request_of
    from optrack.runner.scratch import Scratch
    from optrack.runner.target import environment
    from optrack.runner.toolchain import choose_toolchain

    request = request_of(run, settings)
    given = Variant({name: value for name, value in request.target.given.env.items() if name.startswith(_OF_IGC)})
    target = replace(request.target, given=given)
    tool = choose_toolchain(target, [kernel.stage], environment(target))
    if tool.versions.get("igc_build") != run.stack["igc_build"]:
        raise NoVerdict(f"{tool.path} does not load the IGC of {run.title} ({run.stack['igc'] or 'unknown'}).")
    if not kernel.build.arch:
        raise NoVerdict(f"The architecture of {kernel.name} is not recorded.")
    with closing(Scratch()) as scratch:
        tool = replace(tool, env={**tool.env, **igc_dumps.variables(folder := scratch.root / "dumps")}).within(scratch)
        # Only the first try, since a retry with more registers would write over its dumps.
        built = tool.build(kernel, module, request.timeout, scratch.watch, retry=False)
        first = kernel.first_try or kernel.stats
        if (built.outcome == "pass") != bool(first and first.code_bytes):
            raise NoVerdict(f"With its dumps on, IGC does not do as in {run.title} ({built.outcome}).")
        trace = igc_dumps.read(folder)
    if built.outcome == "pass" and not (trace.dumps and trace.opcodes):
        raise NoVerdict(f"The IGC of {run.title} writes no dumps.")
    return trace if built.outcome == "pass" else trace._replace(opcodes=Counter())


def inside_igc(db: Db, base: Run, new: Run, sides: Sides, settings: Settings) -> Finding | None:
    """None for a build that fails before IGC begins. Raises NoVerdict or InputError where an IGC is not at hand."""
    if not (module := interned.text(db, sides.new.input_hash)):
        raise NoVerdict(f"The SPIR-V of {sides.new.name} was not kept.")
    unbuilt = [(run, kernel) for run, kernel in zip((base, new), sides, strict=True) if not kernel.stats]
    traces = [_trace(*side, module, settings) for side in unbuilt or zip((base, new), sides, strict=True)]
    if stopped := [trace for trace in traces if not trace.opcodes]:
        if not stopped[-1].began:
            return None
        culprit, said = igc_dumps.where_it_stops(stopped[-1])
        which = unbuilt[0][0] if unbuilt else base if traces[1].opcodes else new
        opening = f"{sides.new.name} under {compiler_version(which.stack)}."
    else:
        culprit, said = igc_dumps.where_they_part(*traces)
        retried = ", before Triton's retry with more registers" * any(kernel.first_try for kernel in sides)
        opening = f"{sides.new.name}, from {base.title} to {new.title}, built with IGC_ShaderDumpEnableAll=1{retried}."
    return Finding(culprit, f"{opening} {said}", base=base.uid)


def with_dumps(db: Db, found: Explanation, settings: Settings) -> Explanation:
    """Adds the answer where the question arises, unless a diagnosis has stored one. It writes nothing."""
    if any(each.question == "dumps" for each in found.findings) or not (sides := sides_of(db, found)):
        return found
    try:
        finding = inside_igc(db, found.base, found.new, sides, settings)
    except (InputError, NoVerdict, OSError) as error:
        return replace(found, unanswered=[*found.unanswered, f"{TITLES['dumps']}: {error}"])
    added = [SavedFinding(found.case, "dumps", finding, found.after.symptom, ())] if finding else []
    return replace(found, findings=[*found.findings, *added])
