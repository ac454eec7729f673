"""Chooses a report's format, and writes it."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from optrack.analysis.review import Review
from optrack.formats.reports.outline import Report
from optrack.model.errors import InputError

#: Format: its module in this package, which defines `render`.
FORMATS = {"md": "issue", "html": "page", "junit": "junit", "csv": "sheet"}
_SUFFIXES = {".md": "md", ".markdown": "md", ".html": "html", ".htm": "html", ".xml": "junit", ".csv": "csv"}


def format_for(path: Path) -> str:
    """By suffix. A path that could not be written is refused here too, before hours go into a check."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell a report's format from the name {path}; end it in .md, .html, .xml or .csv.")
    _check_place(path)
    return _SUFFIXES[path.suffix.lower()]


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"Cannot write the report {path}: it is a folder.")
    if not (folder := next(parent for parent in path.absolute().parents if parent.exists())).is_dir():
        raise InputError(f"Cannot write the report {path}: {folder} is not a folder.")


def render(reviews: Sequence[Review], format: str, unjudged: Sequence[str] = ()) -> str:
    module = importlib.import_module(f"optrack.formats.reports.{FORMATS[format]}")
    return str(module.render(Report(reviews, unjudged)))


def write_report(reviews: Sequence[Review], format: str, path: Path, unjudged: Sequence[str] = ()) -> None:
    """`unjudged` says why each further run has no review, such as a missing baseline: the report is then not green."""
    _check_place(path)
    if path.exists() and any(review.db.path.exists() and path.samefile(review.db.path) for review in reviews):
        raise InputError(f"{path} is the database; write the report to another file.")
    content = render(reviews, format, unjudged).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write the report {path}: {error.strerror}.") from error
