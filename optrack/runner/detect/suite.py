"""Identifies the tests themselves, so that an edited test is not taken for a changed driver.

It goes by files and not by commit, since Triton's tests share their commits with Triton. A test may write any file
beside itself, so a file counts only if git tracks it or its name shows it to be test code.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from optrack.backends.tools import output_of, remembered
from optrack.model.repro import PYTORCH_TEST_FILE
from optrack.runner.target import Target

_PYTEST_TEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
_LIT_CONFIGS = ("lit.cfg", "lit.cfg.py", "lit.local.cfg", "lit.local.cfg.py")
#: In pytest's order. Those after the first four hold other tools' settings too.
_PYTEST_CONFIGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SECTION = re.compile(r"^\[(?:tool[.:])?pytest\b.*(?:\n(?!\[).*)*", re.MULTILINE)
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")
#: These are no part of a suite, even where someone has committed them.
_OTHER_FOLDERS = re.compile(r"\..*|__pycache__|Output|torch_compile_debug|node_modules")
_OTHER_FILES = re.compile(r"\..*|optrack\.toml|.*\.(pyc|log|db|sqlite3?)(-wal|-shm|-journal)?")


class Suite(NamedTuple):
    folder: Path | None = None
    #: Some may not exist.
    files: tuple[Path, ...] = ()
    settings: str = ""


def _git_lists(folder: Path, *options: str) -> set[Path]:
    listing = output_of(["git", "-C", str(folder), "ls-files", "-z", *options]) or ""
    return {folder / name for name in listing.split("\0") if name}


def _files_under(folder: Path, is_code: Callable[[Path], bool]) -> Iterator[Path]:
    tracked = _git_lists(folder)
    # A suite of which git tracks nothing may lie in an ignored folder of some other project.
    ignored = _git_lists(folder, "--others", "--ignored", "--exclude-standard", "--directory") if tracked else set()
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not _OTHER_FOLDERS.fullmatch(name)
            and Path(parent, name) not in ignored
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        ]
        for path in (Path(parent, name) for name in names if not _OTHER_FILES.fullmatch(name)):
            if path in tracked or _PYTEST_TEST.fullmatch(path.name) or (is_code(path) and path not in ignored):
                yield path


def _pytest_settings(folder: Path) -> str | None:
    for name in _PYTEST_CONFIGS:
        with suppress(OSError):
            text = (folder / name).read_text(encoding="utf-8", errors="replace")
            if name in _PYTEST_CONFIGS[:4]:
                return text
            if sections := _PYTEST_SECTION.findall(text):
                return "\n".join(section.strip() for section in sections)
    return None


def _without_the_project(folder: Path, files: list[Path]) -> list[Path]:
    """At a project's root, the folders that hold no test are what is tested."""
    places = {path: path.relative_to(folder).parts[0] for path in files}
    with_tests = {places[path] for path in files if _PYTEST_TEST.fullmatch(path.name)}
    kept = [path for path in files if places[path] in with_tests or (path.parent == folder and path.suffix == ".py")]
    return kept if with_tests else files


def _pytest_suite(path: Path) -> Suite:
    folder = path if path.is_dir() else path.parent
    files = [
        file for file in _files_under(folder, lambda file: file.suffix == ".py") if file.name not in _PYTEST_CONFIGS
    ]
    if any((folder / mark).exists() for mark in _PROJECT_MARKS):
        files = _without_the_project(folder, files)
    settings = None
    for above in (folder, *folder.parents):
        files.append(above / "conftest.py")
        if (settings := _pytest_settings(above)) is not None or os.path.exists(above / ".git"):
            break
    return Suite(folder, (*files, path), settings or "")


def _lit_suite(sources: Mapping[str, Any]) -> Suite:
    folder, root = Path(sources["folder"]), Path(sources["root"])
    files = list(
        _files_under(folder, lambda file: file.name in _LIT_CONFIGS or "Inputs" in file.relative_to(folder).parts)
    )
    files += [above / name for above in folder.parents if above.is_relative_to(root) for name in _LIT_CONFIGS]
    return Suite(folder, (*files, *map(Path, sources["tests"])))


def suite_hash(suite: Suite) -> str | None:
    """Names count from its folder, so that a copy of the suite elsewhere is the same suite."""
    folder, settings, files = suite.folder, suite.settings, sorted(filter(os.path.isfile, set(suite.files)))

    def work_out() -> str:
        digest = hashlib.sha256(settings.encode())
        for path in files:
            digest.update(b"\0" + os.fsencode(os.path.relpath(path, folder)) + b"\0")
            with suppress(PermissionError), path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()[:16]

    # A file may go while it is being read.
    with suppress(FileNotFoundError):
        return remembered(json.dumps(["suite", str(folder), settings]), files, work_out) if files else None
    return None


def suite_of(target: Target, probe: Mapping[str, Any]) -> Suite:
    if target.path is None or target.traits.subject == "launch":
        return Suite()
    if target.engine == "lit":
        return _lit_suite(probe["lit"]) if probe.get("lit") else Suite()
    if target.engine == "pytest":
        path = Path(target.path.partition("::")[0])
        return _pytest_suite(path) if path.exists() else Suite()
    if target.engine == "script":
        return Suite(Path(target.path).parent, (Path(target.path),))
    test_file = Path(target.path, PYTORCH_TEST_FILE)
    # The second holds `check_model`, which gives the verdict.
    return Suite(test_file.parent, (test_file, test_file.with_name("test_torchinductor.py")))
