"""Searches builds that exist already. Each is unpacked beside the Python under test, and never into it."""

import os
import shutil
import sys
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import ClassVar, NamedTuple

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from optrack.diagnose.bisection.ordered import among_names
from optrack.diagnose.bisection.search import Search
from optrack.diagnose.bisection.step import Step
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.stack import version_key
from optrack.model.text import listing
from optrack.model.variant import Variant
from optrack.runner.commands import run_supervised
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target, environment, python_of


class _Build(NamedTuple):
    name: str
    folder: Path
    #: As pip takes them. It chooses among the wheels of one version for several Pythons.
    requirements: tuple[str, ...]


def _releases(folder: Path) -> dict[tuple[str, Version], Path]:
    try:
        return {parse_wheel_filename(file.name)[:2]: file for file in sorted(folder.glob("*.whl"))}
    except InvalidWheelFilename as error:
        raise InputError(f"{folder} holds a file that is not named as a wheel is: {error}") from error


def _built_at(wheel: Path) -> tuple[int, ...]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return max((member.date_time for member in archive.infolist()), default=())
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{wheel} cannot be read as a wheel: {error}") from error


def _in_order(folder: Path) -> list[_Build]:
    """The folder's wheels by version, or else its subfolders by name."""
    if not (releases := _releases(folder)):
        parts = sorted(filter(Path.is_dir, folder.iterdir()), key=lambda part: (version_key(part.name), part.name))
        builds = (_Build(part.name, part, tuple(f"{name}==={v}" for name, v in _releases(part))) for part in parts)
        return [build for build in builds if build.requirements]
    advice = "Put each build in a subfolder whose name starts with its number or its date."
    if len(names := sorted({name for name, _ in releases})) > 1:
        raise InputError(f"{folder} holds wheels of {listing(names)}. {advice}")
    # A commit's hash in a version says nothing of its order.
    namesakes = defaultdict[Version, list[Version]](list)
    for _, version in releases:
        namesakes[Version(version.public)].append(version)
    ordered: list[Version] = []
    for _, versions in sorted(namesakes.items()):
        dated = sorted((_built_at(releases[names[0], each]) if versions[1:] else (), each) for each in versions)
        if tied := next(((a, b) for (then, a), (now, b) in pairwise(dated) if then == now), None):
            raise InputError(f"Nothing in {tied[0]} and {tied[1]} tells which was built first. {advice}")
        ordered += [version for _, version in dated]
    return [_Build(f"{names[0]} {version}", folder, (f"{names[0]}==={version}",)) for version in ordered]


def _position(builds: Sequence[_Build], text: str) -> int:
    exact = [n for n, build in enumerate(builds) if text in (build.name, build.name.rpartition(" ")[2])]
    if len(found := exact or [n for n, build in enumerate(builds) if text in build.name]) != 1:
        raise InputError(f"{text!r} has to name one of the builds: {listing([build.name for build in builds], 12)}.")
    return found[0]


def _unpacked(build: _Build, target: Target, place: Path) -> Target:
    env = environment(target)
    shutil.rmtree(place, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", python_of(target, env), "install", "--quiet"]
    only_these = ["--no-index", "--no-deps", "--only-binary=:all:", "--find-links", str(build.folder)]
    command = [*pip, *only_these, "--no-compile", "--target", str(place), *build.requirements]
    code, output = run_supervised(command, env, place.parent)
    if code:
        raise InputError("\n".join(["pip cannot unpack it for the Python under test", *output.splitlines()[-2:]]))
    return target.under(Variant({"PYTHONPATH": os.pathsep.join(filter(None, [str(place), env.get("PYTHONPATH")]))}))


@dataclass(frozen=True)
class Wheels:
    """The wheels of one package in a folder, or subfolders that each hold the wheels of one build."""

    question: ClassVar[Question] = "stack"
    folder: str | PathLike[str]
    #: A part of the name of each end. By default they are the first build and the last.
    good: str | None = None
    bad: str | None = None

    def find(self, search: Search) -> Finding:
        if search.options.scheduler:
            raise InputError("--wheels unpacks each build on this host, so it cannot take --scheduler.")
        if not (folder := Path(self.folder).resolve()).is_dir():
            raise InputError(f"{folder} is not a folder.")
        builds = _in_order(folder)
        ends = ((self.good, 0), (self.bad, len(builds) - 1))
        first, last = sorted(_position(builds, text) if text else default for text, default in ends)
        if len(builds := builds[first : last + 1]) < 2:
            raise InputError(f"--wheels needs two or more builds to search, and finds {len(builds)} in {folder}.")
        with closing(Scratch()) as scratch:
            # One at a time, since a build of torch takes gigabytes.
            present: dict[_Build, Target] = {}

            def place(build: _Build) -> Target:
                if build not in present:
                    present.clear()
                    present[build] = _unpacked(build, search.target, scratch.root / "wheel")
                return present[build]

            def step_at(n: int, is_end: bool) -> Step:
                return search.measure(builds[n].name, lambda: place(builds[n]), is_end, named_whole=True)

            return among_names(search, "build", [build.name for build in builds], step_at)
