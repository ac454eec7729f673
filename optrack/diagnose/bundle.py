"""Puts a bundle together."""

import math
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from optrack.backends.pipeline import file_suffix
from optrack.backends.vendors import backend_of
from optrack.compare import stages
from optrack.compare.evidence import Evidence
from optrack.compare.history import case_history
from optrack.config.settings import Settings
from optrack.diagnose.crossing import pairs_of
from optrack.diagnose.kernel import rebuild
from optrack.diagnose.launch import write_wrong_launch
from optrack.diagnose.replayer import Replayer
from optrack.diagnose.test import reproduce
from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.kernels import NO_BINARY, Kernel
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.progress import Progress
from optrack.model.repro import environment_of
from optrack.model.reproduction import Reproduction, WrongLaunch
from optrack.model.results import Artifact, Result
from optrack.model.runs import Run
from optrack.model.secrets import mask, shell_secrets
from optrack.model.stack import Stack, stack_changes
from optrack.model.variant import Variant
from optrack.present.kernel_ticket import commands, kernel_ticket, rebuild_sentence
from optrack.present.ticket import REDUCED, launch_sentence, reproducer_sentence, ticket
from optrack.runner.folders import require_empty
from optrack.runner.request import request_of
from optrack.store import interned
from optrack.store.database import Db


def _write_ir(folder: Path, artifacts: list[Artifact], stack: Stack) -> None:
    backend = backend_of(stack["device"], stack["device_name"])
    seen = Counter[str]()
    for artifact in artifacts:
        if artifact.content is None:
            continue
        suffix = file_suffix(artifact.stage, backend)
        stem = re.sub(r"\W", "_", artifact.kernel)[:120]
        # Autotuning compiles one kernel several times.
        seen[f"{stem}.{suffix}"] += 1
        number = seen[f"{stem}.{suffix}"]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{stem}{f'.{number}' if number > 1 else ''}.{suffix}").write_bytes(artifact.content)


def _reproduction(evidence: Evidence, settings: Settings, folder: Path) -> Reproduction | str:
    run, good, result = evidence.run, evidence.good, evidence.result
    if not result.case.is_test:
        return "the failure is not that of one test."
    parsed = result.case.opinfo
    case = result.case.with_sample(result.sample or 0)
    stage = evidence.explanation and evidence.explanation.first_diff
    steers_inductor = run.variant.config or any(name.startswith("TORCHINDUCTOR_") for name in run.variant.env)
    # A fault that is written into the generated code would be there for ever, whatever is fixed.
    prefer_direct = stage not in ("source", "inputs") and bool(stage or not steers_inductor)
    good_toggles = None
    if good and not stack_changes(good.stack, run.stack) and good.variant.config == run.variant.config:
        good_toggles = Variant({**dict.fromkeys(environment_of(run)), **environment_of(good)})
    try:
        request = request_of(replace(run, engine="builtin") if parsed and run.traits.imported else run, settings)
        return reproduce(request, case, folder, prefer_direct, good_toggles if good_toggles != Variant() else None)
    except OptrackError as error:
        return f"the case cannot run here: {error}"


class _Filled(NamedTuple):
    ticket: str
    reproduced: bool | None
    mode: str | None
    sentence: str
    #: Stages that were made just now, which the run may not have kept.
    fresh: Sequence[Artifact] = ()


def _wrong_launch(db: Db, evidence: Evidence, settings: Settings, folder: Path) -> WrongLaunch | str | None:
    """A test's launches get the memory of the good run, which knows what they should leave there."""
    try:
        pairs = pairs_of(db, evidence)
    except NoVerdict:
        return None
    except OptrackError as error:
        return f"the recording cannot be replayed here: {error}"
    try:
        replayer = Replayer(request_of(evidence.run, settings))
        pair = (wrong := replayer.first_wrong(pairs)) and wrong[0] if pairs[1:] else pairs[0]
        if pair:
            with replayer.request_for(pair.bad, pair.stage) as request:
                if written := write_wrong_launch(request, [pair.bad.launch.case], folder):
                    return written
        return "every recorded launch of the case passes when replayed."
    except OptrackError as error:
        return f"the recording cannot be replayed here: {error}"


def _for_launch(db: Db, evidence: Evidence, settings: Settings, folder: Path) -> _Filled:
    wrong = _wrong_launch(db, evidence, settings, folder) or ""
    text = ticket(db, evidence, None, wrong, sentence := launch_sentence(wrong))
    if isinstance(wrong, str):
        return _Filled(text, None, None, sentence)
    return _Filled(text, wrong.reproduced, "replay", sentence, wrong.attempt.artifacts or ())


def _for_test(db: Db, evidence: Evidence, settings: Settings, folder: Path) -> _Filled:
    made, wrong = _reproduction(evidence, settings, folder), _wrong_launch(db, evidence, settings, folder)
    sentence = reproducer_sentence(made, evidence.run) + (f" {launch_sentence(wrong)}" if wrong else "")
    text = ticket(db, evidence, made, wrong, sentence)
    if isinstance(made, str):
        return _Filled(text, None, None, sentence)
    if made.trial:
        (folder / "repro.log").write_text(made.trial.output + "\n", encoding="utf-8")
    else:
        for name in ("inputs", "generated"):
            shutil.rmtree(folder / name, ignore_errors=True)
    return _Filled(text, made.reproduced, made.mode, sentence, made.attempt.artifacts or ())


def _kernel_of(db: Db, result: Result | None) -> Kernel | None:
    key = result.kernels_id if result else None
    return next(iter(interned.kernels(db, [key]).get(key, ())), None)


def _for_kernel(db: Db, evidence: Evidence, settings: Settings, folder: Path) -> _Filled:
    run, result = evidence.run, evidence.result
    kernel, message = _kernel_of(db, result), interned.detail(db, result).message
    if kernel is None:
        raise InputError(f"{result.case} never reached the compiler, so there is no ticket to write. {message}")
    if (module := interned.text(db, kernel.input_hash)) is None:
        raise InputError(f"{run.title} kept only the hash of {result.case}. Recompile it with --keep all.")
    made = rebuild(request_of(run, settings), kernel, module, folder)
    reproduced = made.reproduces(result, message, kernel)
    sentence = rebuild_sentence(made, reproduced, run)
    # A first line that is known to fail must not keep its retry from running.
    strict = "" if kernel.first_try == NO_BINARY else "set -e\n"
    script = f'#!/bin/sh\n{strict}cd "$(dirname "$0")"\n{commands(made, run)}\n'
    (folder / "repro.sh").write_text(script, encoding="utf-8")
    (folder / "repro.sh").chmod(0o755)
    good = _kernel_of(db, evidence.explanation.before if evidence.explanation else None)
    return _Filled(kernel_ticket(evidence, (kernel, good), message, made, sentence), reproduced, "compiler", sentence)


def _untried(db: Db, evidence: Evidence, settings: Settings, folder: Path) -> _Filled:
    sentence = "None was made, because the time budget ran out. `optrack bundle` makes one."
    made = None if evidence.run.traits.subject == "launch" else sentence
    return _Filled(ticket(db, evidence, made, None, sentence), None, None, sentence)


def _in_its_replay(db: Db, evidence: Evidence) -> Evidence:
    """A launch among a quick check's results was made in that check's replay, whose command makes it again."""
    run, case = evidence.run, evidence.result.case
    if not (run.options.quick and case.startswith(LAUNCH_PREFIX)):
        return evidence
    replays = (
        other for other, result in case_history(db, case, False) if result.bad and other.traits.subject == "launch"
    )
    return replace(evidence, run=next((other for other in replays if other.order > run.order), run))


def _fill(db: Db, evidence: Evidence, settings: Settings, folder: Path, deadline: float) -> _Filled:
    evidence = _in_its_replay(db, evidence)
    fill = {"test": _for_test, "kernel": _for_kernel, "launch": _for_launch}[evidence.run.traits.subject]
    # A kernel is built again in a moment.
    made = (fill if time.monotonic() < deadline or fill is _for_kernel else _untried)(db, evidence, settings, folder)
    fresh = {artifact.hash: artifact.content for artifact in made.fresh}
    bad = [a._replace(content=a.content or fresh.get(a.hash)) for a in stages.artifacts_of(db, evidence.result)]
    _write_ir(folder / "ir" / "bad", bad, evidence.run.stack)
    if evidence.good and evidence.explanation:
        _write_ir(folder / "ir" / "good", stages.artifacts_of(db, evidence.explanation.before), evidence.good.stack)
    if evidence.reduction:
        shutil.copytree(evidence.reduction.folder, folder / REDUCED)
    across = "".join(f"{each.finding.diff}\n" for each in evidence.findings if each.finding.diff)
    texts = {"ticket.md": made.ticket, "log.txt": interned.log(db, evidence.result), "pass.diff": across}
    for name, text in texts.items():
        if text:
            (folder / name).write_text(mask(text, shell_secrets()), encoding="utf-8")
    return made


@dataclass(frozen=True)
class Bundle:
    """A folder with a ticket, the IR and a reproducer for one case."""

    folder: Path
    files: Sequence[str]
    #: The run that it is compared with, in which the case passed.
    good: Run | None
    #: Whether the reproducer did as the case does, and how it runs. None where none was tried.
    reproduced: bool | None
    mode: str | None
    sentence: str


def write_bundle(
    db: Db, evidence: Evidence, settings: Settings, folder: Path, progress: Progress, deadline: float = math.inf
) -> Bundle:
    """The folder appears whole or not at all. Past the deadline, the case is not run again."""
    require_empty(folder)
    place = folder.resolve()
    progress.note(f"Running {evidence.result.case} again, to try its reproducer.")
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".optrack-", dir=place.parent) as draft:
        Path(draft, "bundle").mkdir()
        made = _fill(db, evidence, settings, Path(draft, "bundle"), deadline)
        place.mkdir(exist_ok=True)
        for part in Path(draft, "bundle").iterdir():
            part.rename(place / part.name)
    files = sorted(str(file.relative_to(place)) for file in place.rglob("*") if file.is_file())
    return Bundle(folder, files, evidence.good, made.reproduced, made.mode, made.sentence)
