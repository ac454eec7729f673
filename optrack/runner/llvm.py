"""Has the Triton under test take a kernel on from one of its stages, or show its LLVM modules."""

import json
import re
import signal
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.model.errors import InputError, NoVerdict
from optrack.model.results import Outcome
from optrack.model.text import first_line
from optrack.runner.process import START_SECONDS, Answer, Worker
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, python_of

_MOST_SECONDS = 600.0
_COMPLAINT = re.compile(r"(?m)^.*(?:LLVM ERROR|Assertion .* failed|\berror: ).*")


class Untranslatable(InputError):
    """Triton could not take the module through its next stage."""


class Module(NamedTuple):
    #: The pass that made it. Empty for the module that no pass has seen.
    made_by: str
    file: Path


class Rebuilt(NamedTuple):
    """`skip` is for IR that this Triton cannot parse, as it may be another version's."""

    outcome: Outcome
    #: By stage, as far as Triton got.
    files: Mapping[str, bytes]
    metadata: Mapping[str, Any]
    message: str = ""
    log: str = ""


def _trouble(answer: Answer) -> tuple[Outcome, str]:
    if answer.end == "timeout":
        return "timeout", "it hung"
    # The worker may have tried another spelling before.
    log = answer.log.rpartition("Parsing the kernel.")[2]
    # MLIR and LLVM say what is wrong first, and Python's exception then only says that something was.
    said = _COMPLAINT.findall(log)[:1] or re.findall(r"(?m)^.*Error\b.*", log)[-1:]
    why = first_line(re.sub(r"^.*?\berror: ", "", said[0])) if said else ""
    if number := answer.fields["signal"]:
        return "crash", f"it crashed ({signal.strsignal(number)}). {why}".strip(" .")
    return "skip" if answer.fields["unreadable"] else "fail", why or "it gave no reason"


class Triton:
    """One worker serves every module, since importing Triton takes longer than a translation."""

    def __init__(self, target: Target, scratch: Scratch) -> None:
        self._env, self._cwd, self._scratch = {**environment(target), **scratch.caches("triton")}, target.cwd, scratch
        self._python = python_of(target, self._env)
        self._worker: Worker | None = None

    def _started(self) -> Worker:
        if self._worker is None:
            self._worker = Worker(self._python, self._env, self._cwd, {"engine": "translate"}, self._scratch)
            if (answer := self._worker.answer(START_SECONDS)).end != "reply":
                self.close()
                raise InputError(
                    f"{self._python} cannot compile IR. {answer.trouble}\n"
                    "Name the Python that made the kernel with --python, or get Intel's Triton with"
                    " `optrack tools install triton-intel` and add --on triton-intel."
                )
        return self._worker

    def _ask(self, request: Mapping[str, Any], seconds: float) -> Answer:
        if (answer := self._started().ask(request, seconds)).end != "reply":
            self.close()
            if answer.end != "timeout":
                raise NoVerdict(f"The Triton of {self._python} has gone. {answer.trouble}")
        return answer

    def _compile(self, step: str, source: Path, metadata: Mapping[str, Any], seconds: float) -> Answer:
        """What it makes goes beside the source."""
        files = {"source": str(source.absolute()), "output": str(source.absolute().parent)}
        return self._ask({"do": "compile", "step": step, "metadata": metadata, **files}, seconds)

    def _refusal(self, why: str) -> Untranslatable:
        return Untranslatable(f"The Triton of {self._python} cannot compile the kernel: {why}")

    def describe(self) -> Mapping[str, Any]:
        """Its `folder`, its distribution's `version`, its own `release`, and the stages that it `makes` for vendors."""
        return self._ask({"do": "describe"}, _MOST_SECONDS).fields

    def modules(self, kernel: Path, metadata: Mapping[str, Any]) -> tuple[list[Module], dict[str, Any]]:
        """Beside a .ttir or .ttgir file: each module that differs from the one before it, and the metadata of all."""
        if not (answer := self._compile("modules", kernel, metadata, _MOST_SECONDS)).fields.get("made"):
            raise self._refusal(_trouble(answer)[1])
        names, made = (json.loads((kernel.parent / name).read_bytes()) for name in ("passes.json", "metadata.json"))
        return [Module(name, kernel.parent / f"{number}.ll") for number, name in enumerate(names)], made

    def optional_passes(self, kernel: Path, metadata: Mapping[str, Any]) -> list[str]:
        """For a .source or .ttir file: the passes of the next stage that change it, and that it can do without."""
        if not (answer := self._compile("optional", kernel, metadata, _MOST_SECONDS)).fields.get("made"):
            raise self._refusal(_trouble(answer)[1])
        return list(json.loads((kernel.parent / "passes.json").read_bytes()))

    def rebuild(self, stage: str, text: bytes, metadata: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> Rebuilt:
        """From the text of one of Triton's stages to SPIR-V or PTX."""
        with tempfile.TemporaryDirectory(dir=self._scratch.root, ignore_cleanup_errors=True) as folder:
            (source := Path(folder, f"given.{stage}")).write_bytes(text)
            answer = self._compile("rebuild", source, metadata, seconds)
            files = {file.suffix[1:]: file.read_bytes() for file in Path(folder).glob("kernel.*")}
            if answer.fields.get("made"):
                return Rebuilt("pass", files, json.loads(Path(folder, "metadata.json").read_bytes()))
        outcome, why = _trouble(answer)
        return Rebuilt(outcome, files, {}, why, answer.log.replace(f"{folder}/", ""))

    def module(
        self, stage: str, text: bytes, metadata: Mapping[str, Any], seconds: float = _MOST_SECONDS
    ) -> tuple[bytes, Mapping[str, Any]]:
        """The SPIR-V or PTX, and its metadata. Raises Untranslatable."""
        if (made := self.rebuild(stage, text, metadata, seconds)).outcome != "pass":
            raise self._refusal(made.message)
        return next(made.files[name] for name in COMPILERS if name in made.files), made.metadata

    def translate(self, ir: bytes, metadata: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> bytes:
        """From LLVM IR as text."""
        return self.module("llir", ir, metadata, seconds)[0]

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
