"""Writing a file so that it is whole at every moment, whatever ends optrack and whoever else writes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A place to write to, which then takes the path's place. After an error the path stays as it was."""
    # Not named after the path, whose name may be as long as a name can be.
    draft = path.with_name(f".optrack-{os.urandom(16).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
