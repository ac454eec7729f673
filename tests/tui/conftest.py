import shutil

import pytest
from tui.story import store_story

from optrack.store.database import open_for_writing


@pytest.fixture(autouse=True)
def in_colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(scope="session")
def story_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("story") / "story.db"
    with open_for_writing(path) as db:
        store_story(db)
    return path


@pytest.fixture
def story(story_file, tmp_path):
    """The test's own copy, where the `optrack` fixture finds it."""
    return shutil.copy(story_file, tmp_path / "results.db")
