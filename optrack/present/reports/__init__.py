"""A review as Markdown, HTML, JUnit or CSV."""

import os
from pathlib import Path

from optrack.model.errors import InputError

#: Format: its module in this package, which defines `render`.
FORMATS = {"md": "markdown", "html": "html", "junit": "junit", "csv": "csv"}
_SUFFIXES = {".md": "md", ".markdown": "md", ".html": "html", ".htm": "html", ".xml": "junit", ".csv": "csv"}


def format_for(path: Path) -> str:
    """By suffix. A path that could not be written is refused here too, before hours go into a check."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell a report's format from the name {path}; end it in .md, .html, .xml or .csv.")
    check_place(path)
    return _SUFFIXES[path.suffix.lower()]


def check_place(path: Path) -> None:
    if os.path.isdir(path):
        raise InputError(f"Cannot write the report {path}: it is a folder.")
    if not (folder := next(parent for parent in path.absolute().parents if os.path.exists(parent))).is_dir():
        raise InputError(f"Cannot write the report {path}: {folder} is not a folder.")
