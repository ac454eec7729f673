"""The models that are expected to fail: in a file of expected accuracy, or in a table in an issue."""

import re
from collections.abc import Iterator, Sequence

from optrack.importers.entries import Entry, ticket_and_note
from optrack.importers.model_results import Setup, status_named
from optrack.importers.tables import Row
from optrack.model.errors import InputError
from optrack.model.text import first_line

#: torch-xpu-ops has a column for each dtype. PyTorch has a file for each.
HEADERS = [("name", column) for column in ("accuracy", "float32", "bfloat16", "float16", "amp_bf16", "amp_fp16")]
#: With a log beside the file, an error is told apart as the compiler's, the driver's, or a lack of memory.
_ERRORS = ("exception", "compile_error", "driver_error", "oom")
_SYMPTOMS = {"fail_accuracy": ("mismatch",), "eager_two_runs_differ": ("exception",), "timeout": ("timeout",)}
_NO_FAILURE = ("pass", "pass_due_to_skip", "", "nan", "n/a")


def _entry(setup: Setup, model: str, status: str, line: int | None, comments: Sequence[str]) -> Entry:
    # A file's name need not say the dtype, and a star also matches nothing.
    group = f"{setup.suite}/{f'{setup.dtype}/' if setup.dtype else '*'}{setup.mode}/accuracy"
    symptoms = ("oom",) if status.endswith("OOM") else _SYMPTOMS.get(status, _ERRORS)
    ticket, note = ticket_and_note(comments)
    text = " ".join(filter(None, [model, setup.dtype, status]))
    return Entry(f"{group}::{model}", text, line, ticket, note or status, symptoms=symptoms)


def expected_failures(path: str, rows: Sequence[Row]) -> Iterator[Entry]:
    setup = Setup.of_file(path)
    if not (setup.suite and setup.mode):
        raise InputError("only its name can say its suite and mode, as inductor_huggingface_training.csv does")
    for row in (row for row in rows if row("name")):
        for column, cell in row.cells.items():
            dtype = Setup.of_words(column).dtype
            if not (dtype or column == "accuracy") or cell.lower() in _NO_FAILURE:
                continue
            if not (status := status_named(cell)):
                raise InputError(f"line {row.line}: {first_line(cell, 40)!r} is not a status of the model harness")
            yield _entry(setup._replace(dtype=dtype or setup.dtype), row("name"), status, row.line, row.comments)


def failing_model(cells: Sequence[str], line: int | None = None) -> Entry | None:
    """From a table's row of suite, dtype, mode and model. Of the statuses after them, the last failure is today's."""
    words = [cell.strip(" `*~") for cell in cells if cell.strip()]
    statuses = [status for word in words[4:] if (status := status_named(word))]
    setup = Setup.of_words(" ".join(words[:3]))
    if not (statuses and setup.suite and setup.dtype and setup.mode and re.fullmatch(r"[\w./-]+", words[3])):
        return None
    entry = _entry(setup, words[3], statuses[-1], line, ())
    return entry._replace(void="struck out" if "~~" in "".join(cells) else None)
