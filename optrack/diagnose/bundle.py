"""Puts a bundle together: a bug report, a reproducer, and the IR of both sides."""

import math
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.backends.pipeline import file_suffix
from optrack.backends.vendors import backend_of
from optrack.compare import stages
from optrack.diagnose.shifted import measure_again
from optrack.diagnose.subjects.base import Subject
from optrack.diagnose.subjects.simulated import write_simulated
from optrack.model.launches import XPU_SIM
from optrack.model.progress import Progress
from optrack.model.reduction import Reduction
from optrack.model.results import Artifact
from optrack.model.runs import Run
from optrack.model.secrets import mask, shell_secrets
from optrack.model.stack import Stack
from optrack.present.bug_report import REDUCED, Reproducer, bug_report
from optrack.runner.folders import require_empty
from optrack.store import interned

REPORT = "ticket.md"
#: The suffixes of the files that hold tensors: a launch's buffers, and what torch has saved.
_VALUES = (".before", ".after", ".pt")
_UNTRIED = Reproducer("None was made, because the time budget ran out. `optrack bundle` makes one.")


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


def _fill(subject: Subject, folder: Path, reduction: Reduction | None, late: bool) -> Reproducer:
    db, facts = subject.db, replace(subject.facts, run=subject.run)
    # A kernel is built again in a moment.
    if subject.kind != "kernel" and (late or facts.shift):
        made = measure_again(subject, facts.shift, folder) if facts.shift and not late else _UNTRIED
    elif subject.run.stack["device"] == XPU_SIM:
        made = write_simulated(subject, folder)
    else:
        made = subject.write_reproducer(folder)
    fresh = {artifact.hash: artifact.content for artifact in made.fresh}
    bad = [a._replace(content=a.content or fresh.get(a.hash)) for a in stages.artifacts_of(db, facts.result)]
    _write_ir(folder / "ir" / "bad", bad, facts.run.stack)
    if facts.good:
        _write_ir(folder / "ir" / "good", stages.artifacts_of(db, facts.before), facts.good.stack)
    if reduction:
        shutil.copytree(reduction.folder, folder / REDUCED)
    # OpInfo's inputs are public.
    if not facts.run.traits.opinfo:
        holding = (file for file in folder.rglob("*") if file.suffix in _VALUES)
        made = replace(made, private=sorted(str(file.relative_to(folder)) for file in holding))
    texts = {
        REPORT: bug_report(db, facts, subject.kind, made, reduction),
        "log.txt": interned.log(db, facts.result),
        "pass.diff": "".join(f"{each.finding.diff}\n" for each in facts.findings if each.finding.diff),
    }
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
    subject: Subject, folder: Path, progress: Progress, reduction: Reduction | None = None, deadline: float = math.inf
) -> Bundle:
    """The folder appears whole or not at all. Past the deadline, the case is not run again."""
    require_empty(folder)
    place = folder.resolve()
    progress.note(f"Running {subject.result.case} again, to try its reproducer.")
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".optrack-", dir=place.parent) as draft:
        Path(draft, "bundle").mkdir()
        made = _fill(subject, Path(draft, "bundle"), reduction, time.monotonic() >= deadline)
        place.mkdir(exist_ok=True)
        for part in Path(draft, "bundle").iterdir():
            part.rename(place / part.name)
    files = sorted(str(file.relative_to(place)) for file in place.rglob("*") if file.is_file())
    return Bundle(folder, files, subject.facts.good, made.reproduced, made.mode, made.sentence)
