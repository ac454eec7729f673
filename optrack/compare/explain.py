"""Says where two runs of a case first differ, and what changed in the layer that makes that stage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optrack.backends.pipeline import PIPELINE
from optrack.backends.spirv_tools import gist_of, too_old
from optrack.compare import stages
from optrack.compare.attribution import Attribution, attribute
from optrack.compare.history import findings_on, result_in
from optrack.compare.judging import Judge
from optrack.config import settings
from optrack.kernels import ir
from optrack.kernels.hashing import STAGES
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.findings import SavedFinding
from optrack.model.launches import XPU_SIM
from optrack.model.profiles import Loss, losses
from optrack.model.results import BAD, WRONG_VALUES, Artifact, Result
from optrack.model.runs import Run, describe_change, possible_causes
from optrack.model.stack import LAYERS, short_value
from optrack.model.text import plural
from optrack.store import interned, kernels, results, runs
from optrack.store.database import Db

_LAYER_NAMES = {
    "igc": "IGC",
    "oneapi": "oneAPI",
    "ptxas": "ptxas",
    "triton": "Triton",
    "compiler": "the C++ compiler",
    "torch": "torch",
    "os": "the OS",
}
#: The layers that make a stage. Triton makes the rest.
_MAKERS = {
    "inputs": ("torch", "device"),
    "source": ("torch", "device"),
    "binary": ("igc", "ptxas", "driver", "compiler", "triton", "device"),
    "reference": ("torch", "driver", "oneapi", "igc", "device"),
    "none": ("driver", "oneapi", "device", "os", "torch"),
}
_OPENINGS = {
    "inputs": "Other inputs, so the results cannot be compared",
    "reference": "Same kernels, but the eager result moved",
    "none": "The same native binary on both sides, so the difference comes from the runtime or the hardware",
}


@dataclass(frozen=True)
class Explanation:
    """Where two runs of a case first differ, and how its output is wrong."""

    base: Run
    new: Run
    case: Case
    before: Result
    after: Result
    first_diff: str | None
    sentence: str
    #: Of the cases that pass on both sides, how many differ at that stage too.
    passing_that_differ: int
    passing: int
    diff: list[str]
    #: The validator's word on the new run's kernels, without the complaints that good kernels get too.
    validation: dict[str, str]
    #: Where the output is wrong, and how.
    elements: Mapping[str, Any] | None
    #: None when the case did not flip.
    attribution: Attribution | None
    #: What searches have found out about the side that fails.
    findings: Sequence[SavedFinding] = ()
    #: Why each search that was asked for just now has no answer.
    unanswered: Sequence[str] = ()
    #: For a script or a graph that both runs timed: each kernel, the one that lost the most time first.
    losses: Sequence[Loss] = ()
    #: For a graph that went wrong: which of its results is the first, and where in the model that is made.
    first_wrong: str | None = None

    @property
    def reach(self) -> str | None:
        if self.first_diff not in STAGES or not self.passing:
            return None
        return f"{self.passing_that_differ:,} of {plural(self.passing, 'passing case')} differ at that stage too."


def _what_changed(base: Run, new: Run, layers: tuple[str, ...]) -> str:
    changes, parts = possible_causes(base, new), []
    # An edited test can change any stage.
    for layer in (*layers, "suite"):
        if field := next((name for name in LAYERS.get(layer, ()) if name in changes), None):
            old, now = (short_value(field, value) for value in changes[field])
            subject = _LAYER_NAMES.get(layer, f"the {layer}") + ("'s files" if field.endswith("_build") else "")
            parts.append(f"{subject} changed from {old} to {now}")
    parts += [describe_change(name, *values) for name, values in changes.items() if "." in name or name == "engine"]
    return "; ".join(parts) or "no change was recorded in the tools that produce it"


def sentence(db: Db, base: Run, new: Run, before: Result, after: Result) -> str:
    """Such as "Same SPIR-V, other binary: IGC changed from A to B."."""
    stage = stages.first_diff(db, before, after)
    sets = interned.kernel_sets(db, [before.kernels_id, after.kernels_id])
    recorded = {artifact.stage for _, artifacts in sets.values() for artifact in artifacts}
    if stage is None:
        if len({rules for rules, _ in sets.values()}) > 1:
            return "The two runs hashed their kernels by different rules, so they are not compared."
        if before.kernels_id is not None and before.kernels_id == after.kernels_id and recorded:
            return "Every recorded stage is the same, but no native binary was recorded."
        old, now = ({a[1:3] for a in sets.get(side.kernels_id, (0, []))[1]} for side in (before, after))
        if new.traits.subject == "kernel" and old & now and before.bad != after.bad:
            return f"The same module builds on only one side: {_what_changed(base, new, _MAKERS['binary'])}."
        if not sets:
            return "Neither run recorded its kernels, so their code cannot be compared."
        return "A stage that could differ was not recorded on both sides."
    same_output = before.output_hash is not None and before.output_hash == after.output_hash
    if stage == "none" and same_output and before.symptom == after.symptom:
        toggles = [describe_change(name, *values) for name, values in base.variant.changes_to(new.variant).items()]
        return "Same kernels and same output" + (f": no effect from {'; '.join(toggles)}." if toggles else ".")
    if stage in _OPENINGS:
        opening = _OPENINGS[stage]
    elif earlier := [name for name in STAGES[: STAGES.index(stage)] if name in recorded]:
        opening = f"Same {PIPELINE[earlier[-1]].title}, other {PIPELINE[stage].title}"
    else:
        opening = f"Other {PIPELINE[stage].title}"
    return f"{opening}: {_what_changed(base, new, _MAKERS.get(stage, ('triton', 'device')))}."


def tool_folders(*runs: Run | None) -> list[str]:
    """Where the compilers of these runs lie. They are seldom on PATH, and a disassembler comes with them."""
    tools = []
    for run in runs:
        if run and ((simulated := run.stack["device"] == XPU_SIM) or run.traits.subject == "kernel"):
            stack = settings.load().stacks.get(run.options.stack_name) if run.options.stack_name else None
            fetched = str(settings.tools_folder() / "igc-new/ocloc") if simulated else ""
            tools.append(run.options.tool or (stack and stack.tool) or fetched)
    return list(dict.fromkeys(os.path.dirname(tool) for tool in tools if os.path.isabs(tool)))


def stage_diff(before: list[Artifact], after: list[Artifact], stage: str, folders: Sequence[str] = ()) -> list[str]:
    lines = []
    for old, now in ir.differing_pairs(before, after, stage):
        old_text, new_text = (ir.readable(artifact, folders) if artifact else "" for artifact in (old, now))
        lines += [f"--- {old.kernel if old else 'none'}.{stage}", f"+++ {now.kernel if now else 'none'}.{stage}"]
        if old_text is None or new_text is None:
            side = "base" if old_text is None else "new"
            lines.append(f"(the {side} run kept only this stage's hash; --keep all keeps the texts)")
        else:
            lines += list(ir.unified_diff(stage, old_text, new_text)) or ["(the code is the same; its data differs)"]
    return lines


def _validation(old: list[Artifact], now: list[Artifact], fixed: bool) -> dict[str, str]:
    """The validator rejects healthy kernels too, so a complaint counts only if the good side is known to lack it."""
    words = {artifact: word for artifact in now if (word := ir.validate(artifact))}
    validated = {artifact.stage for artifact in words}
    good = [ir.validate(artifact) for artifact in (now if fixed else old) if artifact.stage in validated]
    usual = {gist_of(word) for word in good if word}
    comparable = bool(good) and not any(word is None or too_old(word) for word in good)
    shown: dict[str, str] = {}
    for artifact, word in words.items():
        if advice := too_old(word):
            shown.setdefault(artifact.kernel, advice)
        elif word == "valid":
            shown.setdefault(artifact.kernel, word)
        elif comparable and gist_of(word) not in usual:
            # Autotuning compiles several kernels of one name, and a complaint about any of them comes first.
            shown[artifact.kernel] = word
    return shown


def _losses(db: Db, base: Run, new: Run, case: Case) -> list[Loss]:
    cases = runs.plan(db, new.id) if case == new.carrier else [case]
    before, after = (
        {result.case: interned.detail(db, result).profile for result in results.of_cases(db, run.id, cases)}
        for run in (base, new)
    )
    timed = (graph for graph in after if after[graph] and before.get(graph))
    found = [loss for graph in timed for loss in losses(graph, before[graph], after[graph])]
    return sorted(found, key=lambda loss: -loss.microseconds)


def explain(db: Db, base: Run, new: Run, case: Case, stage: str | None = None) -> Explanation:
    """The diff is of `stage`, or else of the first that differs."""
    if stage is not None and stage not in STAGES:
        raise InputError(f"There is no stage {stage!r}. Choose from {', '.join(STAGES)}.")
    before, after = result_in(db, base, case), result_in(db, new, case)
    if before is None and (earlier := kernels.moved(db, base, new).get(case)):
        before = result_in(db, base, earlier)
    if before is None or after is None:
        raise InputError(f"{case} has no result in {(new if before else base).title}.")
    first = stages.first_diff(db, before, after)
    old, now = stages.artifacts_of(db, before), stages.artifacts_of(db, after)
    spread = stages.spread(db, base, new)
    flip = next(Judge(db, base, new, None).judgements({before.case: (before, after)}))[1].flip
    return Explanation(
        base=base,
        new=new,
        case=case,
        before=before,
        after=after,
        first_diff=first,
        sentence=sentence(db, base, new, before, after),
        passing_that_differ=spread.differing_at[first or ""],
        passing=spread.passing,
        elements=interned.detail(db, after).elements or interned.detail(db, before).elements,
        attribution=attribute(db, base, new, [flip]) if flip else None,
        diff=stage_diff(
            *stages.reached_by_both(before, after, old, now), stage or first or "", tool_folders(new, base)
        ),
        validation=_validation(old, now, fixed=before.outcome in BAD and after.outcome not in BAD),
        findings=findings_on(db, base, [before]) if before.bad > after.bad else findings_on(db, new, [after], base),
        losses=_losses(db, base, new, case),
        first_wrong=interned.detail(db, after).message if Case(case).is_graph and after.kind in WRONG_VALUES else None,
    )
