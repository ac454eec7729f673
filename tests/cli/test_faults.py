"""What optrack says when the trouble is not the user's input."""

import errno
import re
from pathlib import Path

import pytest
from real import suite

from optrack import Database
from optrack.cli.main import invoke


@pytest.mark.parametrize("position", [0, 1])
def test_verbose_shows_the_workers_without_their_secrets(optrack, position):
    words = ["run", *suite("def test_a(): pass"), "--env", "MY_TOKEN=correct-horse"]
    assert "launch.py" not in optrack(*words).err
    words.insert(position, "--verbose")
    said = optrack(*words).err
    assert "launch.py" in said and "correct-horse" not in said


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (KeyError("https://me:hunter2@host"), 4),
        (FileNotFoundError(errno.ENOENT, "No such file", "/nowhere/of/ours"), 4),
        (PermissionError(errno.EACCES, "Permission denied", "mine.db"), 2),
        (OSError(errno.EMFILE, "Too many open files"), 3),
    ],
)
def test_whose_fault_an_error_is(monkeypatch, capsys, error, code):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Database, "runs", fail)
    assert invoke(["runs", "--db", "mine.db"]) == code
    said = capsys.readouterr().err
    if code == 4:
        log = Path(re.search(r"your report: (.*)", said)[1]).read_text()
        assert "optrack runs --db mine.db" in log and type(error).__name__ in log and "hunter2" not in log + said
    else:
        assert "Traceback" not in said
