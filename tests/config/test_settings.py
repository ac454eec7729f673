import re
from pathlib import Path

import pytest

from optrack.config.settings import NamedStack, database_path, load
from optrack.model.errors import InputError
from optrack.model.variant import Variant

FILE = Path("optrack.toml")


def loaded(text):
    FILE.write_text(text)
    return load()


def test_the_template_loads_also_with_every_example_switched_on(optrack, tmp_path):
    assert optrack("init").code == 0
    assert load().default_set == "weekly"
    settings = loaded(re.sub(r"(?m)^# (?=\w+ = |\[stacks)", "", FILE.read_text()))
    assert (settings.jobs, settings.python) == (8, str(tmp_path / ".venv/bin/python"))
    assert settings.variants["unpredicated"].config == {"triton.persistent_reductions": "False"}
    assert settings.stacks["oneapi"].library_path == (str(tmp_path / "igc-2.27/usr/local/lib"),)


def test_init_never_overwrites(optrack):
    FILE.write_text("# mine")
    assert (optrack("init").code, FILE.read_text()) == (2, "# mine")


def test_init_quotes_the_database(optrack, tmp_path):
    optrack("init", "--db", 'a "b"\\\nü.db')
    assert load().db == str(tmp_path / 'a "b"\\\nü.db')


def test_values():
    settings = loaded(
        """
        python = "python3"
        sets.a = "lerp"
        sets.b.cases = ["nn.functional.gelu:half:0"]
        variants.v = { env = { A = 1, B = "" }, unset = ["C"], config = { cpp.simdlen = 1, "triton.x" = true } }
        stacks.s.env.CXX = "g++-13"
        """
    )
    assert settings.python == "python3"
    assert [str(cases[0]) for cases in settings.sets.values()] == ["lerp:*:*", "nn_functional_gelu:float16:0"]
    assert settings.variants["v"] == Variant({"A": "1", "B": "", "C": None}, {"cpp.simdlen": "1", "triton.x": "True"})
    assert settings.stacks["s"] == NamedStack("s", env={"CXX": "g++-13"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("job = 2", "job is not a setting. Did you mean jobs"),
        ("jobs = true", "jobs must be a whole number"),
        ('db = ""', "db is empty"),
        ("jobs = 0", "jobs must be a whole number from 1 to 1,024, not 0"),
        ("jobs = 1025", "jobs must be a whole number from 1 to 1,024"),
        ("confirm = 1001", "confirm must be a whole number from 1 to 1,000"),
        ("timeout = 1e8", "timeout must be a number of seconds from"),
        ("timeout = nan", "timeout must be a number of seconds"),
        ("timeout = inf", "timeout must be a number of seconds"),
        ('db = "a\\u0000"', "db holds a NUL"),
        ('stacks.s.library_path = ["\\u0000"]', "stacks.s.library_path holds a NUL"),
        ('default_set = "weakly"\nsets.weekly = ["lerp"]', "default_set names 'weakly', which is not defined. Did"),
        ('kernels.max_code_growth = "10%"', "kernels.max_code_growth must be a number of percent"),
        ("kernels.max_code_growth = -1", "kernels.max_code_growth must be a number of percent from 0 to"),
        ("kernels.max_spill_growth = nan", "kernels.max_spill_growth must be a number of percent from 0 to"),
        ('kernels.fail_on = ["spill"]', "kernels.fail_on holds 'spill'; choose from first_spill"),
        ("kernels.code_growth = 1", "kernels.code_growth is not a setting. Did you mean max_code_growth"),
        ("sets.a = []", "sets.a holds no case"),
        ("sets.a = [1]", "sets.a must be a list of strings"),
        ('sets.a = ["lerp:flot16"]', "sets.a is wrong: Unknown dtype"),
        ('variants.v.TRITON_X = "1"', "variants.v.TRITON_X is not a setting"),
        ("variants.v.env.X = true", "variants.v.env.X must be a string"),
        ('variants.v.env."A=B" = "1"', "variants.v.env.A=B is not a variable's name"),
        ('variants.v.unset = ["A=1"]', "variants.v.unset holds 'A=1'"),
        ('variants.v = { env.A = "1", unset = ["A"] }', "variants.v.unset holds A, which env sets"),
        ('stacks.s = "x"', "stacks.s must be a table"),
        ("\njobs = ", "line 2|end of document"),
        pytest.param("variants.v.config" + ".a" * 900 + " = 1", "nested more than", id="deep keys"),
        pytest.param("a = " + "[" * 100_000, "Cannot read", id="deep lists"),
        pytest.param("jobs = " + "9" * 5_000, "Cannot read", id="long number"),
        pytest.param("#" * (5 << 20), "larger than 4 MiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(text, words):
    with pytest.raises(InputError, match=f"(?=.*optrack.toml).*({words})"):
        loaded(text)


def test_as_windows_saves_it():
    FILE.write_bytes(b"\xef\xbb\xbfjobs = 2\r\n")
    assert load().jobs == 2
    FILE.write_text("jobs = 2", encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load()


def test_the_nearest_file_counts_and_paths_start_there(tmp_path):
    FILE.write_text('db = "top.db"')
    project = tmp_path / "a/pyproject.toml"
    (tmp_path / "a/b").mkdir(parents=True)
    for text, db in (
        ("not even [toml", "top.db"),
        ('[project]\ndependencies = ["optrack"]', "top.db"),
        ('[tool.optrack]\ndb = "own.db"', "a/own.db"),
    ):
        project.write_text(text)
        assert load(tmp_path / "a/b").db == str(tmp_path / db)


def test_where_the_database_is(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    FILE.write_text('db = "configured.db"')
    assert database_path("~nobody-at-all/flag.db") == Path("~nobody-at-all/flag.db")
    assert database_path(None) == tmp_path / "results.db"
    monkeypatch.delenv("OPTRACK_DB")
    assert database_path(None) == tmp_path / "configured.db"
    FILE.unlink()
    assert database_path(None) == tmp_path / "data/optrack/optrack.db"
