import shutil

import pytest
from tui.example_runs import store_example_runs

from optrack.store.database import open_for_writing


@pytest.fixture(autouse=True)
def in_colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(scope="session")
def example_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "example.db"
    with open_for_writing(path) as db:
        store_example_runs(db)
    return path


@pytest.fixture
def example_db(example_file, tmp_path):
    """The test's own copy, where the `optrack` fixture finds it."""
    return shutil.copy(example_file, tmp_path / "results.db")
