"""The Markdown ticket for one kernel, with what a compiler team asks for."""

from collections.abc import Iterator

from optrack.compare.evidence import Evidence
from optrack.model.kernels import Kernel
from optrack.model.repro import optrack_command, with_environment
from optrack.model.reproduction import Rebuild
from optrack.model.runs import Run, describe_change
from optrack.model.stack import compiler_version, stack_changes
from optrack.model.text import clipped
from optrack.present.markdown_syntax import code, fenced, inline, table
from optrack.present.ticket import diff_sections, lead

_FIGURES = {
    **{"code_bytes": "Code bytes", "registers": "Registers", "spill_bytes": "Spilled bytes"},
    **{"simd": "SIMD width", "shared_bytes": "Shared bytes"},
}


def commands(made: Rebuild, run: Run) -> str:
    return "\n".join(with_environment(dict(run.variant.env), list(line)) for line in made.lines)


def rebuild_sentence(made: Rebuild, reproduced: bool | None, run: Run) -> str:
    if made.attempt is None:
        return f"The command is the one that {run.title} used, but it was NOT tried again: {made.untried}"
    changes = "; ".join(describe_change(name, *pair) for name, pair in stack_changes(run.stack, made.versions).items())
    where = f" The compiler here is not that of {run.title} ({changes})." if changes else ""
    fate = made.attempt.kind or made.attempt.outcome
    if not reproduced:
        return f"The command was run again, and does NOT reproduce what {run.title} found ({fate}).{where}"
    what = "gave the same code" if fate == "pass" else f"failed in the same way ({fate})"
    return f"The command was run again on {made.file}, and {what}.{where}"


def _version(run: Run | None) -> str:
    return inline(f"{compiler_version(run.stack) or 'unknown'}, in {run.title}") if run else "none recorded"


def _sections(
    evidence: Evidence, sides: tuple[Kernel, Kernel | None], message: str, made: Rebuild, sentence: str
) -> Iterator[str]:
    run, result = evidence.run, evidence.result
    symptom = result.symptom if result.bad else "other code"
    yield f"# {code(result.case)}: {inline(symptom)} on {inline(str(sides[0].build.arch))}"
    yield from lead(evidence, sentence)
    yield (
        f"- Last good: {_version(evidence.last_good)}\n- First bad: {_version(evidence.first_bad)}\n"
        f"- Made by Triton: {inline(sides[0].build.triton or 'unknown')}\n- Toggles: {code(run.variant.describe())}"
    )
    yield "## Steps"
    retry = " The second line is Triton's retry with more registers." if len(made.lines) > 1 else ""
    yield f"No GPU is needed. Run this in the folder that holds {code(made.file)}.{retry}"
    yield fenced(commands(made, run), "sh")
    yield "With optrack:"
    yield fenced(optrack_command(run, result.case), "sh")
    if result.bad:
        yield "## Actual"
        yield fenced(clipped(message, 3000))
        yield f"{evidence.bad_attempts:,} of {evidence.attempts:,} recorded attempts with this compiler failed."
    if known := {name: k.stats for name, k in zip(("Bad", "Good"), sides, strict=True) if k and k.stats}:
        yield "## Statistics"
        figures = {title: [getattr(stats, name) for stats in known.values()] for name, title in _FIGURES.items()}
        rows = [[title, *("unknown" if n is None else f"{n:,}" for n in row)] for title, row in figures.items()]
        yield table(["", *known], rows)
    yield from diff_sections(evidence)


def kernel_ticket(
    evidence: Evidence, sides: tuple[Kernel, Kernel | None], message: str, made: Rebuild, sentence: str
) -> str:
    """`sides` are the kernel as the bad run and the good run built it."""
    return "\n\n".join(_sections(evidence, sides, message, made, sentence)) + "\n"
