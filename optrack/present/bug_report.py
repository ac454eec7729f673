"""The bug report in a bundle, in Markdown, with the fields that a compiler or driver team asks for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from optrack.backends.vendors import backend_of
from optrack.compare.failure_facts import FailureFacts
from optrack.compare.history import case_history
from optrack.compare.readings import in_words, number_of
from optrack.model.kernels import Kernel
from optrack.model.measures import BITS, MEASURES, figure
from optrack.model.reduction import Reduction
from optrack.model.repro import native_command, optrack_command
from optrack.model.results import Artifact, Crash
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.shifts import Shift, kind_of
from optrack.model.stack import Stack, compiler_version, describe_stack, stack_changes
from optrack.model.text import clipped, listing
from optrack.present import elements
from optrack.present.markdown_syntax import code, fenced, inline, table
from optrack.present.results import TITLES, finding_text
from optrack.store import interned, kernels, results
from optrack.store.database import Db

_FIELDS = {
    **{"device_name": "Device", "driver": "Driver", "agama": "Agama", "runtime": "Compute runtime"},
    **{"level_zero": "Level Zero", "igc": "IGC", "triton": "Triton", "triton_commit": "Triton commit"},
    **{"oneapi": "oneAPI", "sycl": "SYCL runtime", "unified_runtime": "Unified Runtime"},
    **{"torch": "torch", "torch_commit": "torch commit", "compiler": "C++ compiler", "python": "Python"},
    **{"os": "Distribution", "kernel": "Kernel"},
}
_FIGURES = {
    **{"code_bytes": "Code bytes", "registers": "Registers", "spill_bytes": "Spilled bytes"},
    **{"simd": "SIMD width", "shared_bytes": "Shared bytes"},
}
_EXPECTED = {
    "test": "The test passes.",
    "kernel": "The kernel builds.",
    "launch": "The kernel leaves its memory as it was recorded.",
}
_MOST_DIFF_LINES, _MOST_RUNS = 80, 8
REDUCED = "reduced"
_MACHINE_FACTS = {"pci": "PCI id", "kernel_driver": "Kernel driver", "dri": "/dev/dri", "boot": "Boot parameters"}
_MOST_CHARACTERS = 6_000


@dataclass(frozen=True)
class Reproducer:
    """What was written to show a failure without optrack, and how that fared when it was tried."""

    sentence: str
    #: None where nothing was tried.
    reproduced: bool | None = None
    mode: str | None = None
    #: Each shows the failure, in the bundle's folder.
    commands: Sequence[str] = ()
    #: Stages that were made just now, which the run may not have kept.
    fresh: Sequence[Artifact] = ()
    #: The folders that the vendor's tools filled. None where they were not asked to.
    dumps: Sequence[str] | None = None
    #: The files beside it that hold real values of the user's tensors.
    private: Sequence[str] = ()


def other_stack(run: Run, here: Stack, what: str = "stack") -> str:
    """A sentence to add, if a reproducer was not tried on the run's own stack."""
    changes = "; ".join(describe_change(name, *values) for name, values in stack_changes(run.stack, here).items())
    return f" The {what} here is not that of {run.title} ({changes})." if changes else ""


def _lead(facts: FailureFacts, reproducer: str, reduction: Reduction | None) -> Iterator[str]:
    """What broke it, then the pass, the side, the workaround and the reproducer."""
    good, explanation = facts.good, facts.explanation
    if good and explanation:
        changes = "; ".join(describe_change(name, *values) for name, values in run_changes(good, facts.run).items())
        follows = f" {inline(explanation.attribution.sentence)}" if explanation.attribution else ""
        yield f"From the good run to the bad one: {inline(changes or 'nothing recorded')}.{follows}"
        yield inline(" ".join(filter(None, [explanation.sentence, explanation.reach])))
    points = [(TITLES[each.question], finding_text(each)) for each in facts.findings]
    points.append(("Reproducer", reproducer))
    if reduction:
        points.append(("Smaller reproducer", f"It is in {REDUCED}/. {reduction.sentence}"))
    yield "\n".join(f"- **{title}:** {inline(text)}" for title, text in points)


def _diff(title: str, lines: Sequence[str], rest: str) -> Iterator[str]:
    cut = [f"(cut short; {rest})"] if len(lines) > _MOST_DIFF_LINES else []
    yield from (title, fenced("\n".join([*(line[:200] for line in lines[:_MOST_DIFF_LINES]), *cut]), "diff"))


def _diffs(facts: FailureFacts) -> Iterator[str]:
    for finding in (each.finding for each in facts.findings if each.finding.diff):
        title = f"## LLVM IR across {inline(str(finding.culprit))}"
        yield from _diff(title, finding.diff.splitlines(), "all of it is in pass.diff")
    # What IGC's dumps show says more than thousands of lines of machine code.
    summed_up = any(each.question == "dumps" for each in facts.findings)
    if (explanation := facts.explanation) and explanation.diff and not summed_up:
        yield from _diff(f"## Diff of {explanation.first_diff}, good to bad", explanation.diff, "both sides are in ir/")


def _stacks(facts: FailureFacts) -> Iterator[str]:
    def named(run: Run | None) -> str:
        return inline(f"{describe_stack(run.stack)}, on {run.started[:10]}") if run else "none recorded"

    sides = [facts.run, *([facts.good] if facts.good else [])]
    # Intel's driver team asks for every field. On another device, most of them have no meaning.
    names = [name for name in _FIELDS if facts.run.stack["device"] == "xpu" or any(each.stack[name] for each in sides)]
    rows = [[_FIELDS[name], *(inline(side.stack[name] or "unknown") for side in sides)] for name in names]
    rows.append(["Toggles", *(code(side.variant.describe()) for side in sides)])
    yield from ("## Stack", table(["", "Bad", "Good"][: 1 + len(sides)], rows))
    yield f"- Last good with these toggles: {named(facts.last_good)}\n- First bad: {named(facts.first_bad)}"


def _compilers(facts: FailureFacts, kernel: Kernel) -> Iterator[str]:
    """All of the stack that takes part in building a kernel."""

    def named(run: Run | None) -> str:
        return inline(f"{compiler_version(run.stack) or 'unknown'}, in {run.title}") if run else "none recorded"

    triton, toggles = inline(kernel.build.triton or "unknown"), code(facts.run.variant.describe())
    yield (
        f"- Last good: {named(facts.last_good)}\n- First bad: {named(facts.first_bad)}\n"
        f"- Made by Triton: {triton}\n- Toggles: {toggles}"
    )


def _statistics(sides: Sequence[Kernel | None]) -> Iterator[str]:
    if known := {name: k.stats for name, k in zip(("Bad", "Good"), sides, strict=True) if k and k.stats}:
        figures = {title: [getattr(stats, name) for stats in known.values()] for name, title in _FIGURES.items()}
        rows = [[title, *("unknown" if n is None else f"{n:,}" for n in row)] for title, row in figures.items()]
        yield from ("## Statistics", table(["", *known], rows))


def _failure(db: Db, facts: FailureFacts, kind: str) -> Iterator[str]:
    run, result = facts.run, facts.result
    detail = interned.detail(db, result)
    compiled = "graph" if result.case.is_graph else "op" if result.inputs_id else None
    yield from ("## Expected", f"The compiled {compiled} agrees with eager." if compiled else _EXPECTED[kind])
    if given := interned.inputs(db, [result.inputs_id]).get(result.inputs_id):
        yield f"Inputs: {code(given.description)}"
    yield from ("## Actual", fenced(clipped(detail.message, 3000) or result.outcome))
    if record := detail.elements:
        yield inline("; ".join(elements.describe(record)) + ". " + (elements.blame(record) or ""))
        yield fenced("\n".join([*elements.examples(record), "", *elements.draw(record)]))
    if kind != "kernel":
        yield from machine_sections(run, interned.detail(db, result).crash, interned.log(db, result))
    yield "## How often"
    yield f"{facts.bad_attempts:,} of {facts.attempts:,} recorded attempts on this stack failed."
    if result.order_dependent:
        yield "It passes alone, and fails after other cases in the same process."


def _worse(db: Db, facts: FailureFacts, shift: Shift) -> Iterator[str]:
    """What stands in the place of a failure, for a case that passes."""
    run, result, name = facts.run, facts.result, shift.measure
    yield "## Expected and actual"
    if name == BITS:
        shares = (each and each.error_ratio for each in (facts.before, result))
        errors = " → ".join("unknown" if share is None else f"{share:.1%}" for share in shares)
        yield f"The same inputs give other bits. Both sides pass (error {errors} of the tolerance)."
    else:
        doubt = " No second measurement had confirmed that." * shift.speed.startswith("maybe")
        eager = " Eager's time moved alike, so the machine or torch is the suspect." * shift.like_eager
        yield inline(f"The case passes on both sides, and is {kind_of(name)}: {in_words(shift)}.{doubt}{eager}")
    if given := interned.inputs(db, [result.inputs_id]).get(result.inputs_id):
        yield f"Inputs: {code(given.description)}"
    both = {each: [side and number_of(db, side, each) for side in (result, facts.before)] for each in MEASURES}
    rows = [
        [MEASURES[each].title, *("unknown" if value is None else figure(each, value) for value in values)]
        for each, values in both.items()
        if values != [None, None]
    ]
    yield from [table(["", "Bad", "Good"], rows)] if rows else ()
    if name in result.measures:
        model = run.stack["device_name"]
        past = [each for each, _ in case_history(db, result.case) if each.stack["device_name"] == model]
        rows = []
        for each in [each for each in past if each.order <= run.order][-_MOST_RUNS:]:
            values = (attempt.measures.get(name) for _, attempt in results.attempts(db, each.id, result.case))
            listed = ", ".join(figure(name, value) for value in values if value is not None) or "none"
            rows.append([inline(each.title), each.started[:10], code(each.variant.describe()), listed])
        yield from ("## History", table(["", "Date", "Toggles", "Each attempt"], rows))


def _described(machine: Mapping[str, str]) -> str:
    values = {title: machine.get(name) or "none found" for name, title in _MACHINE_FACTS.items()}
    return "\n".join(f"{title:17}" + value.replace("\n", "\n" + " " * 17) for title, value in values.items())


def _machines(run: Run) -> Iterator[str]:
    hosts = defaultdict[str, list[str]](list)
    for host, machine in run.options.machines.items():
        hosts[_described(machine)].append(host)
    if not hosts:
        yield inline(f"The PCI id, kernel driver, /dev/dri and boot parameters were not recorded in {run.title}.")
    if len(run.options.machines) > 1:
        yield "The run was spread over several machines."
    for described, names in hosts.items():
        yield from (inline(f"On {listing(names)}:"), fenced(described))


def machine_sections(run: Run, crash: Crash | None, log: str) -> Iterator[str]:
    """Blocks of Markdown. `log` is the case's stored log."""
    yield "## Machine"
    yield from _machines(run)
    if crash:
        parts = {
            "Kernel log": crash.describe_kernel_log(),
            "Python stack": crash.python_stack or "There is none from a signal; any traceback is in log.txt.",
            "Native backtrace": crash.describe_backtrace(),
        }
        yield "## What the machine said"
        for title, text in parts.items():
            yield from (f"{title}:", fenced(clipped(text, _MOST_CHARACTERS)))
    elif "\nKernel log: " in f"\n{log}":
        # Earlier releases kept all three only at the end of the log.
        yield from ("## What the machine said", fenced(log[-3 * _MOST_CHARACTERS :]))


def _sections(db: Db, facts: FailureFacts, kind: str, made: Reproducer, reduction: Reduction | None) -> Iterator[str]:
    run, result, explanation = facts.run, facts.result, facts.explanation
    sides = [next(iter(kernels.of_result(db, each)), None) for each in (result, facts.before)]
    kernel = sides[0] if kind == "kernel" else None
    # A kernel that builds can still be worse.
    builds = kernel and not result.bad
    place = kernel.build.arch if kernel else run.stack["device_name"]
    symptom = in_words(facts.shift) if facts.shift else "other code" if builds else result.symptom
    yield f"# {code(result.case)}: {inline(symptom)} on {inline(place or 'an unknown device')}"
    if made.private:
        files = inline(listing(made.private, 3))
        yield f"**This bundle holds real values of your tensors, in {files}. Check them before you share it.**"
    yield from _lead(facts, made.sentence, reduction)
    yield from _compilers(facts, kernel) if kernel else _stacks(facts)
    yield "## Steps"
    if kernel:
        retry = " The second line is Triton's retry with more registers." if kernel.first_try else ""
        yield f"No GPU is needed. Run this in the folder that holds the kernel's .{kernel.stage} file.{retry}"
    yield from (fenced(command, "sh") for command in made.commands)
    in_suite = [native_command(run, result.case, result.sample)] if kind == "test" else []
    yield "In the test's own suite, or with optrack:" if in_suite else "With optrack:"
    yield fenced("\n".join([*in_suite, optrack_command(run, result.case)]), "sh")
    if facts.shift and not kernel:
        yield from (*_worse(db, facts, facts.shift), *machine_sections(run, None, ""))
    elif not builds:
        yield from _failure(db, facts, kind)
    yield from _statistics(sides) if kernel else ()
    yield from _diffs(facts)
    for name, word in explanation.validation.items() if explanation else ():
        yield f"spirv-val on {code(name)}: {inline(word)}"
    dumps = backend_of(run.stack["device"], run.stack["device_name"]).dumps
    if dumps and made.dumps is not None:
        yield f"{dumps.title} were asked for; dumps/ got: {', '.join(made.dumps) or 'none'}."


def bug_report(db: Db, facts: FailureFacts, kind: str, made: Reproducer, reduction: Reduction | None) -> str:
    """`kind` is that of the case: a test, a kernel or a launch."""
    return "\n\n".join(_sections(db, facts, kind, made, reduction)) + "\n"
