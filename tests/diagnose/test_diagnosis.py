"""What a diagnosis may claim, and what it may never cost the check. The suite needs no compiler."""

import errno
from pathlib import Path

import pytest
from real import suite, write

from optrack.diagnose import diagnosis

pytestmark = pytest.mark.workers

CASE = "test_it.py::test_one"
SUITE = """
    def test_one():
        assert not (os.environ.get("TRITON_A") or os.environ.get("TRITON_B") or os.path.exists("broken"))
"""


@pytest.fixture
def check(optrack):
    words = ("check", *suite(SUITE), "-j", 1, "--confirm", 1, "--json")
    assert optrack(*words, "--accept").code == 0
    return lambda *more: optrack(*words, *more)


def test_an_answer_holds_only_under_the_toggles_that_it_was_found_with(optrack, check):
    for toggle in ("TRITON_A=1", "TRITON_B=1"):
        optrack("run", *suite(SUITE), "-j", 1, "--env", toggle)
    assert optrack("bisect", CASE, *suite(SUITE), "--repeat", 1, "--toggle", "TRITON_A=1").code == 0
    assert "TRITON_A=1 alone breaks" in optrack("flips", 1, 2).out
    assert "TRITON_A" not in optrack("flips", 1, 3).out


def test_a_failure_that_has_gone_gets_no_answer(optrack, check):
    Path("broken").touch()
    assert check().code == 1
    Path("broken").unlink()
    (made,) = optrack("diagnose", "--json").json["diagnoses"]
    assert made["findings"] == []
    assert made["unanswered"] == ["Pass: Run again alone, it does not fail as in run 2 (exception → pass)."]


def test_the_searches_get_the_secrets_that_the_check_was_given(optrack):
    words = suite("""
        def test_one(request):
            assert (os.environ["IGC_API_KEY"], request.config.option.hub_token) == tuple(open("given").read().split())
            assert not os.path.exists("broken")
    """)
    write("suite/conftest.py", "def pytest_addoption(parser): parser.addoption('--hub-token')")
    write("given", "LEAK-one LEAK-two")
    words = ("check", *words, "-j", 1, "--confirm", 1, "--json", "--env", "IGC_API_KEY=LEAK-one")
    assert optrack(*words, "--accept", "--", "--hub-token=LEAK-two").code == 0
    Path("broken").touch()
    reply = optrack(*words, "--diagnose", "--", "--hub-token=LEAK-two")
    (made,) = reply.json["diagnoses"]
    assert "held a secret" not in reply.out and "Run again alone" not in reply.out
    written = [file for file in (*Path(made["ticket"]).parent.rglob("*"), Path("results.db")) if file.is_file()]
    assert "LEAK" not in reply.out + reply.err and not any(b"LEAK" in file.read_bytes() for file in written)


def test_a_worker_that_ends_badly_gets_a_ticket(check):
    write("suite/conftest.py", "import atexit, os\natexit.register(os._exit, 9)\n")
    (made,) = check("--diagnose").json["diagnoses"]
    assert made["case"] == "@exit" and "not that of one test" in Path(made["ticket"]).read_text()


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (KeyboardInterrupt(), "The diagnosis was interrupted"),
        (OSError(errno.ENOSPC, "No space left"), "Ticket: [Errno 28] No space left"),
        (KeyError("x"), "Ticket: A fault in optrack stopped it (KeyError)"),
    ],
)
def test_the_check_keeps_its_verdict_and_its_report(check, monkeypatch, trouble, said):
    def write_bundle(*_):
        raise trouble

    monkeypatch.setattr(diagnosis, "write_bundle", write_bundle)
    Path("broken").touch()
    night = check("--diagnose", "--diagnose-budget", "0.001s", "--report", "report.md")
    assert (night.code, night.json["flips"][0]["case"]) == (1, CASE)
    assert said in night.out + night.err and "test_one" in Path("report.md").read_text()
