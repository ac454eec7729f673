"""Renders a report, and writes it."""

import importlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from optrack.backends.tools import written_whole
from optrack.model.errors import InputError
from optrack.model.findings import Diagnosis
from optrack.present.reports import FORMATS, check_place
from optrack.present.reports.outline import Report
from optrack.present.review import Review


def render(
    reviews: Sequence[Review], format: str, without_review: Sequence[str] = (), drafts: Mapping[str, str] | None = None
) -> str:
    if format not in FORMATS:
        raise InputError(f"There is no report format {format!r}. Choose from {', '.join(FORMATS)}.")
    module = importlib.import_module(f"optrack.present.reports.{FORMATS[format]}")
    return str(module.render(Report(reviews, without_review, drafts or {})))


def _write_whole(path: Path, content: bytes) -> None:
    """A full disk or a kill leaves the last report, and never half of one, which may end before its failures."""
    ours_to_replace = path.is_file() and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    if path.is_symlink() or (path.exists() and not ours_to_replace):
        # Such as /dev/stdout or a pipe.
        path.write_bytes(content)
        return
    with written_whole(path) as draft:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)


def write_report(
    reviews: Sequence[Review],
    format: str,
    path: Path,
    without_review: Sequence[str] = (),
    diagnoses: Sequence[Diagnosis] = (),
) -> str:
    """`without_review` says why each further run has none, such as a missing baseline: the report is then not green."""
    check_place(path)
    if os.path.exists(path) and any(
        review.records.path.exists() and path.samefile(review.records.path) for review in reviews
    ):
        raise InputError(f"{path} is the database; write the report to another file.")
    drafts: dict[str, str] = {each.case: os.path.relpath(each.ticket, path.parent) for each in diagnoses if each.ticket}
    text = render(reviews, format, without_review, drafts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_whole(path, text.encode())
    except OSError as error:
        raise InputError(f"Cannot write the report {path}: {error.strerror}.") from error
    return text
