"""A launch as a subject, and the script that makes a launch without optrack or torch."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.compare import stages
from optrack.diagnose import launch_pairs
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.replayer import Replayer
from optrack.diagnose.subjects.base import Subject, Swap, Unoptimized, write_script
from optrack.kernels import launch_folder
from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA, OPENCL
from optrack.model.repro import command_line, environment_of, with_environment
from optrack.model.results import BAD, Attempt
from optrack.present.bug_report import Reproducer
from optrack.runner.commands import run_supervised
from optrack.runner.host import Cache
from optrack.runner.llvm import Triton
from optrack.runner.replay import sources
from optrack.runner.replay.host import ReplayHost
from optrack.runner.replay.sources import LaunchToReplay, kernel_of
from optrack.runner.target import Target, environment, python_of
from optrack.runner.toolchain import calls_of

_WORKER = Path(__file__).parents[2] / "worker"
SCRIPT = "replay.sh"


class Written(NamedTuple):
    """A launch that went wrong just now, and what the script that replays it did."""

    attempt: Attempt
    #: None after a timeout.
    code: int | None
    output: str

    @property
    def reproduced(self) -> bool:
        if self.attempt.outcome == "fail":
            return bool(self.code) and self.attempt.message.partition("\n")[0][:200] in self.output
        # A shell reports a signal as 128 plus its number.
        return self.code is None if self.attempt.outcome == "timeout" else not 0 <= (self.code or 0) <= 128


def _copy_replayer(folder: Path) -> None:
    """The very code that gave the verdict."""
    shutil.copytree(_WORKER / "replay", folder / "replay", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(_WORKER / "element_map.py", folder)


def _building(host: ReplayHost, contents: Mapping[str, bytes], attempt: Attempt, folder: Path) -> list[str]:
    """Lines of shell that leave the device's code in a file, whose path they put in `code`."""
    stage, tool = host.route.stage, host.route.tool
    if stage == "ttir":
        # The ticket's reader may not have this Triton, so it gets what this Triton made.
        made = {artifact.stage: artifact.content for artifact in attempt.artifacts or ()}
        stage = "binary" if tool else next(iter(made.keys() & COMPILERS.keys()), "binary")
        contents, tool = {stage: made.get(stage) or b""}, None
    (folder / (file := f"kernel.{stage}")).write_bytes(contents[stage])
    if tool is None:
        return [f"code={file}"]
    arguments = command_line(calls_of(attempt.kernels[0]._replace(name="kernel"))[-1])
    program, outputs = f'"${{COMPILER:-{tool.compiler.program}}}"', command_line(tool.compiler.outputs(file))
    return [f"{program} {arguments}", f"code=$(ls {outputs} 2>/dev/null | head -1)"]


def write_launch(folder: Path, replayer: Replayer, source: LaunchToReplay, stage: str | None) -> Written | None:
    """Writes the launch and its script, and tries that. None, with nothing written, if the launch passes."""
    with replayer.host_for(source, stage) as (host, request):
        source = host.blanked(next(iter(host.sources.values())), request.timeout)
        host.sources[source.launch.case] = source
        attempt = host.attempt(0, Cache("reproducer"), {"case": source.launch.case}, request.timeout).attempt
        if attempt.outcome not in BAD:
            return None
        device, contents = host.found.device, source.read()
        launch_folder.write(folder / "launch", source.launch, contents)
        lines = _building(host, contents, attempt, folder)
    _copy_replayer(folder / "replayer")
    name = device.kind if device.backend.is_gpu else f"{OPENCL}:{device.index}"
    replaying = f'"${{PYTHON:-python3}}" -B -m replayer.replay {name} launch "$code"'
    write_script(folder / SCRIPT, ["set -e", *lines, replaying])
    env = environment(request.target)
    env |= {**device.masks[0], "PYTHON": python_of(request.target, env)}
    env |= {"COMPILER": host.route.tool.path} if host.route.tool else {}
    return Written(attempt, *run_supervised(["sh", SCRIPT], env, folder, request.timeout))


def write_wrong_launch(subject: Subject, folder: Path) -> Reproducer | None:
    """None where the subject has no launch to try."""
    pairs: list[LaunchPair] = []
    try:
        pairs = subject.launch_pairs
        # Writing a launch tries it, so a single one needs no search.
        pair = (wrong := subject.wrong_launch()) and wrong.pair if pairs[1:] else pairs[0]
        written = pair and write_launch(folder, subject.replayer, pair.bad, pair.stage)
    except OptrackError as error:
        has_none = isinstance(error, NoVerdict) and not pairs
        return None if has_none else _no_launch(f"the recording cannot be replayed here: {error}")
    if not written:
        return _no_launch("every recorded launch of the case passes when replayed.")
    attempt = written.attempt
    fate = "failed in the same way" if written.reproduced else "does NOT reproduce that"
    sentence = (
        f"The launch {attempt.case} in launch/ goes wrong ({attempt.kind or attempt.outcome})."
        f" {SCRIPT} makes that launch without torch, and {fate}."
    )
    command = with_environment(environment_of(subject.run), ["sh", SCRIPT])
    return Reproducer(sentence, written.reproduced, "replay", [command], attempt.artifacts or ())


def _no_launch(why: str) -> Reproducer:
    return Reproducer(f"There is no launch to replay, because {why}")


class LaunchSubject(Subject):
    kind = "launch"

    @cached_property
    def _stored(self) -> LaunchToReplay:
        path = str(self.run.options.path)
        found = sources.in_folder(Path(path)) if os.path.isabs(path) else sources.of_run(self.db, path)
        if self.result.case not in found.by_case:
            raise InputError(f"{self.result.case} is no longer among the launches.")
        return found.by_case[self.result.case]

    @cached_property
    def _module_stage(self) -> str | None:
        """The one that the vendor's compiler reads, which may have been made only in the replay."""
        made = {artifact.stage for artifact in stages.artifacts_of(self.db, self.result)}
        return next(iter((made | self._stored.launch.contents.keys()) & COMPILERS.keys()), None)

    def kernels(self) -> list[tuple[Kernel, bytes | None]]:
        if found := super().kernels():
            return found
        # The driver built it, so only its launch says how.
        launch, contents = self._stored.launch, self._stored.read()
        return [(kernel_of(launch, contents, stage), contents[stage]) for stage in contents.keys() & COMPILERS.keys()]

    def _launch_pairs(self) -> list[LaunchPair]:
        return [launch_pairs.of_replay(self.db, self._stored, self.run.options.stage, self.facts.before, self.result)]

    def unoptimized(self, folder: Path, triton: Triton) -> list[Unoptimized]:
        name, contents = self._stored.launch.kernel, self._stored.read()
        if "ttir" not in contents or self.run.options.stage == "binary" or not self._module_stage:
            raise InputError(f"--passes compiles {name} from its .ttir, and this replay has none to use.")
        (file := folder / "kernel.ttir").write_bytes(contents["ttir"])
        return [Unoptimized(name, file, json.loads(contents[METADATA]))]

    def with_modules(self, swaps: Sequence[Swap], triton: Triton) -> Target:
        ((_, module, metadata),) = swaps
        contents = {key: content for key, content in self._stored.read().items() if key != "binary"}
        contents[str(self._module_stage)] = triton.translate(module.read_bytes(), metadata)
        contents[METADATA] = json.dumps(metadata).encode()
        folder = Path(tempfile.mkdtemp(dir=module.parent), "module")
        launch_folder.write(folder, self._stored.launch._replace(contents=dict.fromkeys(contents, 0)), contents)
        return replace(self.request.target, path=str(folder), stage=None)

    def write_reproducer(self, folder: Path) -> Reproducer:
        return write_wrong_launch(self, folder) or _no_launch("none of the case is stored.")
