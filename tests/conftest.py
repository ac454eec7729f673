import json
import os
from dataclasses import dataclass

import pytest

from optrack.cli.main import invoke
from optrack.model.variant import is_inherited_toggle
from optrack.store.database import open_for_writing


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def own_home(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder and database, and none of the developer's toggles."""
    for name in filter(is_inherited_toggle, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPTRACK_DB", str(tmp_path / "results.db"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "user-cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "results.db") as database:
        yield database


@pytest.fixture
def optrack(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(argument) for argument in arguments])
        reply = Reply(code, *capsys.readouterr())
        assert code != 4, reply.err
        return reply

    return run
