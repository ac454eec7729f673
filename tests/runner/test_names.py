"""Secrets and unsafe characters in ids, parameters and arguments."""

import re
from pathlib import Path

import pytest
from real import outcomes_of, results_of, suite, write

from optrack.runner.names import SuiteNames

LOGINS = """
    @pytest.mark.parametrize("password", ["hunter-one", "hunter-two", "hunter-left-out"])
    def test_login(password, request):
        assert password.endswith("one"), f"{password} {request.config.getoption('--api-token')}"
    @pytest.mark.parametrize("token, sort_key", [("hello", "name"), ("hunter9f8e7d6c", "name")])
    def test_words(token, sort_key): pass
    @pytest.mark.parametrize("url", ["x" * 60 + " https://:hunter-across-the-cut@host/"])
    def test_url(url): pass
"""


def untagged(case):
    return re.sub(r"<secret:\w+>", "*", case)


@pytest.mark.workers
def test_workers_get_the_secrets_and_nobody_else(optrack, tmp_path):
    arguments = suite(LOGINS)
    write("suite/conftest.py", "def pytest_addoption(parser): parser.addoption('--api-token')")
    assert optrack("run", *arguments, "-j", 1, "--", "-k", "not left", "--api-token=argued-value").code == 1
    found = results_of(optrack)
    assert sorted((untagged(case), result["outcome"]) for case, result in found.items()) == [
        ("test_login[*]", "fail"),
        ("test_login[*]", "pass"),
        (f"test_url[{'x' * 60} https://:*@host/]", "pass"),
        ("test_words[*-name]", "pass"),
        ("test_words[hello-name]", "pass"),
    ]
    [failed] = [result for result in found.values() if result["outcome"] == "fail"]
    assert "<secret> <secret>" in failed["message"]
    for name in (failed["case"], "test_it.py::test_login[hunter-two]", "*hunter-two*"):
        assert optrack("list", name, *arguments).out.split() == [failed["case"]]
    assert optrack("run", "test_it.py::test_login[hunter-one]", *arguments).code == 0
    typo = optrack("run", "test_it.py::test_logn[hunter-one]", *arguments)
    assert typo.code == 2 and "hunter" not in typo.err
    assert "hunter" not in optrack("show", 1, failed["case"]).out
    assert b"hunter" not in (tmp_path / "results.db").read_bytes()


def test_masked_and_unsafe_ids_are_found_again_on_resuming(optrack):
    arguments = suite("""
        def test_first():
            open("device-lost", "w")
            os.abort()
        @pytest.mark.parametrize("password", ["hunter-one"])
        def test_login(password): assert password == "hunter-one"
        def test_nul(): pass
        def test_surrogate(): pass
    """)
    conftest = r"""
        import os
        assert not os.path.exists("device-lost")
        def pytest_collection_modifyitems(items):
            items[2]._nodeid += "\0"
            items[3]._nodeid += "\udc80"
    """
    write("suite/conftest.py", conftest)
    # pytest's own cache cannot write a surrogate.
    optrack("run", *arguments, "-j", 1, "--", "-p", "no:cacheprovider")
    Path("device-lost").unlink()
    optrack("run", "--resume", 1)
    assert {untagged(case): outcome for case, outcome in outcomes_of(optrack).items()} == {
        "test_first": "crash",
        **dict.fromkeys(["test_login[*]", "test_nul<U+0000>", "test_surrogate<U+DC80>"], "pass"),
    }


def test_ids_stay_distinct_and_mean_the_same_on_a_host_with_other_secrets():
    listed = {"cases": ["t[postgres]", "t[sqlite]", "t[\0]", "t[<U+0000>]"], "excluded": [], "scope": []}
    here, there = SuiteNames(listed, frozenset(["postgres"])), SuiteNames(listed, frozenset())
    shown = here.listing([])["cases"]
    assert len(set(shown)) == 4 and list(map(there.real, shown)) == listed["cases"]
