"""A pytest suite."""

from __future__ import annotations

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from optrack.engines.base import Engine, Probe
from optrack.model.cases import EXIT_CASE
from optrack.model.repro import config_lines, environment_of, with_environment
from optrack.model.runs import Run
from optrack.model.traits import Traits

if TYPE_CHECKING:
    from optrack.runner.detect.suite import Suite
    from optrack.runner.target import Target


#: In pytest's order. Those after the first four hold other tools' settings too.
_CONFIGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_SECTION = re.compile(r"^\[(?:tool[.:])?pytest\b.*(?:\n(?!\[).*)*", re.MULTILINE)
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")


def _settings(folder: Path) -> str | None:
    for name in _CONFIGS:
        with suppress(OSError):
            text = (folder / name).read_text(encoding="utf-8", errors="replace")
            if name in _CONFIGS[:4]:
                return text
            if sections := _SECTION.findall(text):
                return "\n".join(section.strip() for section in sections)
    return None


def _without_the_project(folder: Path, files: list[Path], test_name: re.Pattern[str]) -> list[Path]:
    """At a project's root, the folders that hold no test are what is tested."""
    places = {path: path.relative_to(folder).parts[0] for path in files}
    with_tests = {places[path] for path in files if test_name.fullmatch(path.name)}
    kept = [path for path in files if places[path] in with_tests or (path.parent == folder and path.suffix == ".py")]
    return kept if with_tests else files


class Pytest(Engine):
    traits = Traits(
        option="pytest", launches_kernels=True, takes_args=True, variables=("PYTEST_ADDOPTS", "PYTEST_PLUGINS")
    )
    needs = ("pytest",)

    def native_command(self, run: Run, case: str, failed_sample: int | None) -> str:
        lines = config_lines(run)
        start = ["-c", "; ".join([*lines, 'runpy.run_module("pytest", run_name="__main__")'])]
        test = (run.options.path or ".") if case == EXIT_CASE else posixpath.join(run.options.root or "", case)
        words = ["python", *(start if lines else ["-m", "pytest"]), test, *run.options.args]
        return with_environment(environment_of(run), words)

    def suite(self, target: Target, probe: Probe) -> Suite | None:
        from optrack.runner.detect.suite import PYTHON_TEST, Suite, suite_files

        if not (path := Path(str(target.path).partition("::")[0])).exists():
            return None
        folder = path if path.is_dir() else path.parent
        files = [file for file in suite_files(folder, lambda file: file.suffix == ".py") if file.name not in _CONFIGS]
        if any((folder / mark).exists() for mark in _PROJECT_MARKS):
            files = _without_the_project(folder, files, PYTHON_TEST)
        settings = None
        for above in (folder, *folder.parents):
            files.append(above / "conftest.py")
            if (settings := _settings(above)) is not None or os.path.exists(above / ".git"):
                break
        return Suite(folder, (*files, path), settings or "")
