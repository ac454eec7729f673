"""Writes the one launch that goes wrong into a folder, with a script that replays it, and tries that script."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from optrack.backends.vendors import COMPILERS
from optrack.kernels import launch_folder
from optrack.model.cases import Case
from optrack.model.launches import METADATA
from optrack.model.repro import command_line
from optrack.model.reproduction import WrongLaunch
from optrack.model.results import BAD, Attempt
from optrack.runner.commands import run_supervised
from optrack.runner.host import Cache
from optrack.runner.replay.host import ReplayHost
from optrack.runner.request import Request
from optrack.runner.target import environment, python_of

_WORKER = Path(__file__).parents[1] / "worker"
SCRIPT = "replay.sh"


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
    compiler = tool.compiler
    build = compiler.build_of(json.loads(contents[METADATA]), contents[stage])
    kernel = next(iter(attempt.kernels), None)
    build = (kernel and kernel.first_try and compiler.retry(build, kernel.first_try)) or build
    program = f'"${{COMPILER:-{compiler.program}}}"'
    outputs = command_line(compiler.outputs(file))
    return [f"{program} {command_line(compiler.arguments(file, build))}", f"code=$(ls {outputs} 2>/dev/null | head -1)"]


def write_wrong_launch(request: Request, cases: Sequence[Case], folder: Path) -> WrongLaunch | None:
    """`request` replays a recording, and `cases` are the launches to try, in order. None if they all pass."""
    with closing(ReplayHost(replace(request.target, timed=False), 1)) as host:
        for case in cases:
            source = host.blanked(host.sources[case], request.timeout)
            host.sources[source.launch.case] = source
            attempt = host.attempt(0, Cache("ticket"), {"case": source.launch.case}, request.timeout).attempt
            if attempt.outcome in BAD:
                break
        else:
            return None
        device = host.found.device
        contents = source.read()
        launch_folder.write(folder / "launch", source.launch, contents)
        lines = _building(host, contents, attempt, folder)
    _copy_replayer(folder / "replayer")
    name = device.kind if device.backend.is_gpu else f"{device.kind}:{device.index}"
    lines += [f'"${{PYTHON:-python3}}" -B -m replayer.replay {name} launch "$code"']
    (folder / SCRIPT).write_text(
        "\n".join(["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *lines, ""]), encoding="utf-8"
    )
    (folder / SCRIPT).chmod(0o755)
    env = environment(request.target)
    env |= {**device.masks[0], "PYTHON": python_of(request.target, env)}
    env |= {"COMPILER": host.route.tool.path} if host.route.tool else {}
    code, output = run_supervised(["sh", SCRIPT], env, folder, request.timeout)
    return WrongLaunch(attempt, code, output)
