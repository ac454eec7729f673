"""The stack's field `suite`: it moves with the tests, and with nothing else."""

import shutil
from pathlib import Path

import pytest
from real import commit, git, suite, write

from optrack.engines import ENGINES
from optrack.runner.detect.suite import suite_hash
from optrack.runner.target import Target


def hash_of(path, engine="pytest"):
    return suite_hash(ENGINES[engine].suite(Target(engine=engine, path=str(Path(path).absolute())), {}))


@pytest.fixture(params=["in git", "outside git"])
def project(request):
    write("repo/pyproject.toml", '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-q"\n')
    for name in ("conftest.py", "lib/code.py", "test/unit/test_a.py", "test/unit/helpers.py", "test/unit/b/test_b.py"):
        write(f"repo/{name}", "")
    if request.param == "in git":
        git("repo", "init")
        commit("repo", "First")
    return request.param


def test_an_edited_test_does_not_follow_the_driver(optrack):
    optrack("run", *suite("def test_a(): pathlib.Path('suite/state').write_text('x')"), "--stack", "driver=1")
    optrack("run", "--device", "cpu", "--pytest", "suite", "--stack", "driver=2")
    assert list(optrack("flips", "--json").json["changed"]) == ["driver"]
    optrack("run", *suite("def test_a(): assert False"), "--stack", "driver=3")
    assert set(optrack("flips", "--json").json["changed"]) == {"driver", "suite"}
    assert "Could be the driver or an edit of the test suite" in optrack("flips").out


def test_each_edit_of_the_tests_is_another_suite(project):
    seen = [hash_of("repo/test/unit")]
    for name in ("conftest.py", "test/unit/test_a.py", "test/unit/helpers.py", "test/unit/b/test_new.py"):
        write(f"repo/{name}", "edited = 1")
        seen.append(hash_of("repo/test/unit"))
    Path("repo/test/unit/test_a.py").rename("repo/test/unit/test_aa.py")
    seen.append(hash_of("repo/test/unit"))
    write("repo/pyproject.toml", '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-k a"\n')
    seen.append(hash_of("repo/test/unit"))
    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize("path", ["repo", "repo/test/unit"])
def test_the_rest_of_the_project_and_what_running_leaves_do_not_count(project, path):
    before = hash_of(path)
    write("repo/lib/code.py", "edited = 1")
    write("repo/pyproject.toml", '[project]\nversion = "2"\n[tool.pytest.ini_options]\naddopts = "-q"\n\n[tool.x]\n')
    if project == "in git":
        commit("repo", "Second")
    for name in (
        "__pycache__/a.pyc",
        ".pytest_cache/a",
        "results.db",
        "report.html",
        "state",
        "env/pyvenv.cfg",
        "env/a.py",
    ):
        write(f"{path}/{name}", "left")
    assert hash_of(path) == before
    assert hash_of(shutil.copytree("repo", "copy") + path.removeprefix("repo")) == before


def test_a_file_stands_for_its_folder(project):
    assert hash_of("repo/test/unit") == hash_of("repo/test/unit/test_a.py::test_x") is not None


def test_data_counts_where_git_tracks_it(project):
    write("repo/test/unit/golden.json", "1")
    if project == "in git":
        commit("repo", "Second")
    before = hash_of("repo/test/unit")
    write("repo/test/unit/golden.json", "2")
    assert (hash_of("repo/test/unit") != before) == (project == "in git")


def test_a_checkout_is_its_two_test_files():
    seen = []
    for name in ("test_torchinductor_opinfo.py", "test_torchinductor.py", "test_other.py"):
        write(f"pytorch/test/inductor/{name}", "")
        seen.append(hash_of("pytorch", "pytorch"))
    assert seen[0] != seen[1] == seen[2]
    assert ENGINES["builtin"].suite(Target(), {}) is None


def test_a_lit_suite_is_followed_from_its_build_folder_to_its_sources(optrack, tmp_path):
    settings = "config.name = 'S'\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.ll']"
    write("source/lit.cfg", f"import lit.formats\n{settings}\nconfig.test_source_root = '{tmp_path}/source'")
    site = f"config.test_exec_root = '{tmp_path}/build'\nlit_config.load_config(config, '{tmp_path}/source/lit.cfg')"
    write("build/lit.site.cfg", site)
    write("source/a.ll", "; RUN: touch %t %S/state")

    def run(path="build"):
        return optrack("run", "--device", "cpu", "--lit", path, "--json").json["runs"][0]["stack"]["suite"]

    first = run()
    assert first is not None and run("build/a.ll") == first
    write("source/a.ll", "; RUN: true")
    assert run() != first
