"""What optrack says when the trouble is not the user's input."""

import errno
import os
import re
from pathlib import Path

import pytest
from real import suite, write

from optrack import Database
from optrack.cli.main import invoke
from optrack.runner.commands import run_supervised


@pytest.mark.workers
@pytest.mark.parametrize("position", [0, 1])
def test_verbose_shows_the_workers_without_their_secrets(optrack, position):
    words = ["run", *suite("def test_a(): pass"), "--env", "MY_TOKEN=correct-horse"]
    assert "launch.py" not in optrack(*words).err
    words.insert(position, "--verbose")
    said = optrack(*words).err
    assert "launch.py" in said and "correct-horse" not in said


def test_a_build_is_logged_without_its_secrets(caplog):
    with caplog.at_level("DEBUG", "optrack"):
        run_supervised(["bash", "-c", "true correct-horse"], {**os.environ, "MY_TOKEN": "correct-horse"}, Path.cwd())
    assert "bash -c 'true <secret>'" in caplog.text and "correct-horse" not in caplog.text


def test_verbose_shows_a_set_up_script(optrack):
    script = write("vars.sh", "export A=1\n")
    write("optrack.toml", f'[stacks.new]\nsetup = "{script}"\n')
    assert f"sourcing {script}" in optrack("list", "--verbose", "--on", "new", *suite("def test_a(): pass")).err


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


@pytest.mark.parametrize("joint", [" ", "="])
def test_the_log_holds_no_secret_of_a_matrix(monkeypatch, capsys, joint):
    monkeypatch.setattr(Database, "run", lambda *_, **__: 1 / 0)
    assert invoke(f"run --matrix{joint}MY_TOKEN=correct-horse,battery-staple".split()) == 4
    log = Path(re.search(r"your report: (.*)", capsys.readouterr().err)[1]).read_text()
    assert "MY_TOKEN" in log and "correct-horse" not in log and "battery-staple" not in log
