"""The Markdown ticket, with the fields that a driver team asks for."""

from collections.abc import Iterator, Sequence

from optrack.backends.vendors import backend_of
from optrack.compare.evidence import Evidence
from optrack.model.repro import environment_of, native_command, optrack_command, with_environment
from optrack.model.reproduction import Reproduction, WrongLaunch
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import describe_stack, stack_changes
from optrack.model.text import clipped
from optrack.present import elements
from optrack.present.machine import machine_sections
from optrack.present.markdown_syntax import code, fenced, inline, table
from optrack.present.results import TITLES, finding_text
from optrack.store import interned
from optrack.store.database import Db

_FIELDS = {
    **{"device_name": "Device", "driver": "Driver", "agama": "Agama", "runtime": "Compute runtime"},
    **{"level_zero": "Level Zero", "igc": "IGC", "triton": "Triton", "triton_commit": "Triton commit"},
    **{"oneapi": "oneAPI", "sycl": "SYCL runtime", "unified_runtime": "Unified Runtime"},
    **{"torch": "torch", "torch_commit": "torch commit", "compiler": "C++ compiler", "python": "Python"},
    **{"os": "Distribution", "kernel": "Kernel"},
}
_MOST_DIFF_LINES = 80
REDUCED = "reduced"


def reproducer_sentence(made: Reproduction | str, run: Run) -> str:
    if isinstance(made, str):
        return f"There is no repro.py, because {made}"
    changes = "; ".join(describe_change(name, *values) for name, values in stack_changes(run.stack, made.stack).items())
    where = f" The stack here is not that of {run.title} ({changes})." if changes else ""
    if made.trial is None:
        fate: str = made.attempt.kind or made.attempt.outcome
        if fate in ("pass", "xpass", "skip"):
            return f"There is no repro.py, because the case did not fail when it was run again ({fate}).{where}"
        return f"The case failed again ({fate}), but cannot be cut out of its test, so there is no repro.py.{where}"
    how = "runs Inductor's generated code directly" if made.mode == "direct" else "compiles the op's graph"
    if not made.reproduced:
        fate = "passed" if made.trial.code == 0 else f"failed in another way ({made.trial.symptom})"
        return f"repro.py does NOT reproduce the failure: it {how}, and {fate}.{where}"
    good = made.good_trial and ("passed" if made.good_trial.code == 0 else "failed too")
    under_good = f" Under the good run's toggles it {good}." if good else ""
    return f"repro.py {how}, and failed as the case does ({made.trial.symptom}).{under_good}{where}"


def launch_sentence(wrong: WrongLaunch | str) -> str:
    if isinstance(wrong, str):
        return f"There is no launch to replay, because {wrong}"
    attempt = wrong.attempt
    fate = "failed in the same way" if wrong.reproduced else "does NOT reproduce that"
    return (
        f"The launch {attempt.case} in launch/ goes wrong ({attempt.kind or attempt.outcome})."
        f" replay.sh makes that launch without torch, and {fate}."
    )


def _named(run: Run | None) -> str:
    return inline(f"{describe_stack(run.stack)}, on {run.started[:10]}") if run else "none recorded"


def lead(evidence: Evidence, reproducer: str) -> Iterator[str]:
    """What broke it, then the pass, the side, the workaround and the reproducer."""
    good, explanation = evidence.good, evidence.explanation
    if good and explanation:
        changes = "; ".join(describe_change(name, *values) for name, values in run_changes(good, evidence.run).items())
        follows = f" {inline(explanation.attribution.sentence)}" if explanation.attribution else ""
        yield f"From the good run to the bad one: {inline(changes or 'nothing recorded')}.{follows}"
        yield inline(" ".join(filter(None, [explanation.sentence, explanation.reach])))
    points = [(TITLES[each.question], finding_text(each)) for each in evidence.findings]
    points.append(("Reproducer", reproducer))
    if reduction := evidence.reduction:
        points.append(("Smaller reproducer", f"It is in {REDUCED}/. {reduction.sentence}"))
    yield "\n".join(f"- **{title}:** {inline(text)}" for title, text in points)


def _diff(title: str, lines: Sequence[str], rest: str) -> Iterator[str]:
    cut = [f"(cut short; {rest})"] if len(lines) > _MOST_DIFF_LINES else []
    yield from (title, fenced("\n".join([*(line[:200] for line in lines[:_MOST_DIFF_LINES]), *cut]), "diff"))


def diff_sections(evidence: Evidence) -> Iterator[str]:
    for finding in (each.finding for each in evidence.findings if each.finding.diff):
        title = f"## LLVM IR across {inline(str(finding.culprit))}"
        yield from _diff(title, finding.diff.splitlines(), "all of it is in pass.diff")
    if (explanation := evidence.explanation) and explanation.diff:
        yield from _diff(f"## Diff of {explanation.first_diff}, good to bad", explanation.diff, "both sides are in ir/")


def _sections(
    db: Db, evidence: Evidence, made: Reproduction | str | None, wrong: WrongLaunch | str | None, sentence: str
) -> Iterator[str]:
    run, result, good, explanation = evidence.run, evidence.result, evidence.good, evidence.explanation
    detail = interned.detail(db, result)
    device = run.stack["device_name"] or "an unknown device"
    yield f"# {code(result.case)}: {inline(result.symptom)} on {inline(device)}"
    yield from lead(evidence, sentence)
    yield "## Stack"
    sides = [run, *([good] if good else [])]
    rows = [[title, *(inline(side.stack[name] or "unknown") for side in sides)] for name, title in _FIELDS.items()]
    rows.append(["Toggles", *(code(side.variant.describe()) for side in sides)])
    yield table(["", "Bad", "Good"][: 1 + len(sides)], rows)
    yield f"- Last good with these toggles: {_named(evidence.last_good)}\n- First bad: {_named(evidence.first_bad)}"
    yield "## Steps"
    if isinstance(wrong, WrongLaunch):
        yield fenced(with_environment(environment_of(run), ["sh", "replay.sh"]), "sh")
    if isinstance(made, Reproduction) and made.trial:
        yield fenced(with_environment(environment_of(run), ["python", "repro.py"]), "sh")
    if made is None:
        yield from ("With optrack:", fenced(optrack_command(run, result.case), "sh"))
        yield from ("## Expected", "The kernel leaves its memory as it was recorded.")
    else:
        yield "In the test's own suite, or with optrack:"
        yield fenced(f"{native_command(run, result.case, result.sample)}\n{optrack_command(run, result.case)}", "sh")
        yield from ("## Expected", "The compiled op agrees with eager." if result.inputs_id else "The test passes.")
    if given := interned.inputs(db, [result.inputs_id]).get(result.inputs_id):
        yield f"Inputs: {code(given.description)}"
    yield "## Actual"
    yield fenced(clipped(detail.message, 3000) or result.outcome)
    if record := detail.elements:
        yield inline("; ".join(elements.describe(record)) + ". " + (elements.blame(record) or ""))
        yield fenced("\n".join([*elements.examples(record), "", *elements.draw(record)]))
    yield from machine_sections(run, interned.log(db, result))
    yield "## How often"
    yield f"{evidence.bad_attempts:,} of {evidence.attempts:,} recorded attempts on this stack failed."
    if result.order_dependent:
        yield "It passes alone, and fails after other cases in the same process."
    yield from diff_sections(evidence)
    for kernel, word in explanation.validation.items() if explanation else ():
        yield f"spirv-val on {code(kernel)}: {inline(word)}"
    dumps = backend_of(run.stack["device"], run.stack["device_name"]).dumps
    if dumps and isinstance(made, Reproduction) and made.trial:
        yield f"{dumps.title} were asked for; dumps/ got: {', '.join(made.dumps) or 'none'}."


def ticket(
    db: Db, evidence: Evidence, made: Reproduction | str | None, wrong: WrongLaunch | str | None, sentence: str
) -> str:
    """Text in place of the reproduction or the launch says why there is none. None is one that does not apply."""
    return "\n\n".join(_sections(db, evidence, made, wrong, sentence)) + "\n"
