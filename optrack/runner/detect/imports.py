"""Identifies the other code that a run imports, so that an edit or an upgrade of it is not taken for the driver's.

A file is named from the folder of the module search path that holds it, or else from the suite's folder, so that
another checkout gives the same name. A large package is one entry, which keeps a run's options small.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from optrack.backends.tools import content_hash
from optrack.model.runs import Run
from optrack.model.stack import is_imported_file
from optrack.model.variant import unread_toggle
from optrack.runner.detect.stack import Detected
from optrack.runner.scratch import JOURNAL

MISSING = "missing"
_MOST_FILES = 100
_HASH_DIGITS = 10
_CODE = (".py", ".so")
#: The distributions that have fields of their own.
_IN_THE_STACK = re.compile(r"optrack|torch|(pytorch-)?triton(-xpu|-rocm)?")


class _Distribution(NamedTuple):
    name: str
    version: str
    #: The folder that it is installed in, and its code there.
    root: Path
    files: list[str]
    #: The checkout of an editable install.
    project: Path | None


def _distribution(info: Path) -> _Distribution:
    name, _, version = info.stem.partition("-")
    rows = sorted(line.split(",")[:2] for line in (info / "RECORD").read_text("utf-8", "replace").splitlines())
    code = [row for row in rows if row[0].endswith(_CODE) and not row[0].startswith("..")]
    project = None
    with suppress(FileNotFoundError):
        source = json.loads((info / "direct_url.json").read_bytes())
        if source.get("dir_info", {}).get("editable"):
            project = Path(unquote(urlsplit(source["url"]).path)).resolve()
        else:
            # What is built from a checkout keeps its version through every edit.
            version += f"+local.{sha256(json.dumps(code).encode()).hexdigest()[:8]}"
    return _Distribution(re.sub(r"[-_.]+", "-", name).lower(), version, info.parent, [row[0] for row in code], project)


class Importable:
    """What the Python under test can import on this host."""

    def __init__(self, found: Detected) -> None:
        self._folder = found.suite.folder and found.suite.folder.resolve()
        self._search_path = [Path(entry).resolve() for entry in found.probe.get("path", ())]
        self._suite = {file.resolve() for file in found.suite.files}
        packages = [package["folder"] for name in ("torch", "triton") if (package := found.probe.get(name))]
        self._elsewhere = tuple(os.path.realpath(folder) + os.sep for folder in (*packages, Path(__file__).parents[2]))
        self._sizes: dict[Path, int] = {}

    @cached_property
    def _distributions(self) -> dict[str, _Distribution]:
        installed: dict[str, _Distribution] = {}
        for info in (info for root in self._search_path for info in sorted(root.glob("*.dist-info"))):
            # The files of one that has no record are hashed like any others.
            with suppress(OSError, ValueError, KeyError):
                distribution = _distribution(info)
                installed.setdefault(distribution.name, distribution)
        return installed

    @cached_property
    def _owners(self) -> dict[str, _Distribution]:
        return {f"{each.root}/{file}": each for each in self._distributions.values() for file in each.files}

    @cached_property
    def _roots(self) -> list[Path]:
        projects = (each.project for each in self._distributions.values())
        return list(filter(None, [self._folder, *self._search_path, *projects]))

    def _code_in(self, package: Path) -> list[Path]:
        files = (Path(parent, name) for parent, _, names in os.walk(package) for name in names if name.endswith(_CODE))
        return sorted(file for file in files if file not in self._suite and file.is_file())

    def _locate(self, name: str) -> Path | None:
        places = (root / name for root in self._roots)
        # A folder of that name without the file is no package, and would not hide one.
        return next((at for at in places if (at / "__init__.py" if name.endswith("/") else at).is_file()), None)

    def _name(self, file: Path) -> str:
        path = file
        while path.parent not in self._roots and (path.parent / "__init__.py").is_file():
            path = path.parent
        if path != file and path not in self._sizes:
            self._sizes[path] = len(self._code_in(path))
        path, end = (path, "/") if self._sizes.get(path, 0) > _MOST_FILES else (file, "")
        names = sorted((f"{path.relative_to(root)}{end}" for root in self._roots if root in path.parents), key=len)
        if name := next((name for name in names if self._locate(name) == path), None):
            return name
        near = self._folder and os.path.commonpath([self._folder, path]) != os.sep
        return f"{os.path.relpath(path, self._folder) if near else path}{end}"

    def names(self, file: str) -> list[str]:
        """The entries that stand for an imported file."""
        path = Path(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        # Every process imports the finder of each editable install, whether or not it uses the package.
        if str(path).startswith(self._elsewhere) or path.name.startswith("__editable__"):
            return []
        if owner := self._owners.get(str(path)):
            return [] if _IN_THE_STACK.fullmatch(owner.name) else [owner.name]
        if not path.is_file() or path.resolve() in self._suite:
            return []
        editable = [each.name for each in self._distributions.values() if each.project in path.parents]
        return [self._name(path), *(name for name in editable if not _IN_THE_STACK.fullmatch(name))]

    def _is_hidden(self, distribution: _Distribution) -> bool:
        """By a checkout that comes earlier in the search path."""
        earlier = self._search_path[: self._search_path.index(distribution.root)]
        modules = [file for file in distribution.files if re.fullmatch(r"[^/]+(/__init__)?\.py", file)]
        return bool(modules) and all(any((root / file).is_file() for root in earlier) for file in modules)

    def value(self, name: str) -> str:
        if not is_imported_file(name):
            distribution = self._distributions.get(name)
            return distribution.version if distribution and not self._is_hidden(distribution) else MISSING
        with suppress(OSError):
            if (path := self._locate(name)) is not None:
                digest = content_hash(self._code_in(path)) if path.is_dir() else sha256(path.read_bytes()).hexdigest()
                return digest[:_HASH_DIGITS]
        return MISSING


def imported_now(recorded: Iterable[str], found: Detected) -> dict[str, str]:
    """Today's values for the entries of a run's `imported`, on the machine that made `found`. It runs no case."""
    importable = Importable(found)
    return {name: importable.value(name) for name in recorded}


class Imports(NamedTuple):
    #: As in `RunOptions.imported`.
    values: Mapping[str, str] = {}
    #: Toggles that neither torch nor Triton reads, and that this code names.
    toggles: frozenset[str] = frozenset()


def _united(one: Mapping[str, str], other: Mapping[str, str]) -> dict[str, str]:
    """What differed between hosts, or was edited in the middle of a run, keeps all its values."""
    both = {name: {*one[name].split(", "), *other[name].split(", ")} for name in one.keys() & other}
    return dict(sorted({**one, **other, **{name: ", ".join(sorted(values)) for name, values in both.items()}}.items()))


def mixed_imports(run: Run) -> list[str]:
    return [name for name, value in run.options.imported.items() if ", " in value]


def with_imports(run: Run, imports: Imports) -> Run:
    warnings = tuple(warning for warning in run.warnings if unread_toggle(warning) not in imports.toggles)
    return replace(run, warnings=warnings).with_options(imported=_united(run.options.imported, imports.values))


class ImportJournal:
    """The file in which one host's workers list what they import."""

    def __init__(self, found: Detected, scratch: Path) -> None:
        self.path = scratch / JOURNAL
        # What a run generates there is its result, and no part of its stack.
        self._generated = (f"{scratch}{os.sep}", f"{scratch.resolve()}{os.sep}")
        self._importable, self._unread = Importable(found), list(filter(None, map(unread_toggle, found.warnings)))
        self._names: dict[str, list[str]] = {}
        self._imports, self._offset, self._lock = Imports(), 0, threading.Lock()

    def _toggles_in(self, file: str) -> Iterable[str]:
        with suppress(OSError):
            text = Path(file).read_bytes() if self._unread else b""
            yield from (name for name in self._unread if re.search(rb"%s(?![A-Z0-9_])" % name.encode(), text))

    def read(self) -> Imports:
        """All that they have imported so far."""
        with self._lock, suppress(FileNotFoundError):
            with self.path.open("rb") as journal:
                journal.seek(self._offset)
                whole, end, _ = journal.read().rpartition(b"\0")
            self._offset += len(whole + end)
            files = {file for file in os.fsdecode(whole).split("\0") if file and not file.startswith(self._generated)}
            new = files - self._names.keys()
            self._names |= {file: self._importable.names(file) for file in new}
            if names := {name for file in files for name in self._names[file]}:
                values = _united(self._imports.values, {name: self._importable.value(name) for name in names})
                toggles = {name for file in new if self._names[file] for name in self._toggles_in(file)}
                self._imports = Imports(values, self._imports.toggles | toggles)
        return self._imports
