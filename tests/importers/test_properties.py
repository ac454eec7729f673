import io
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import junit

from optrack.importers import junit as junit_reader
from optrack.importers import lines
from optrack.importers.logs import read_log
from optrack.importers.messages import attempt_of
from optrack.importers.origin import parse_date, read_env
from optrack.importers.parsed import BrokenFile
from optrack.importers.texts import Texts

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
WORDS = {"pass": "PASSED", "fail": "FAILED", "skip": "SKIPPED", "xfail": "XFAIL"}
parameters = st.lists(st.sampled_from([*"a1-. /\\<&'\"é*", "::", "[0]", " PASSED", " - ", ".py"]), max_size=6)
tests = st.builds(
    lambda file, owner, number, parts: f"{file}{owner}::test_{number}" + (f"[{''.join(parts)}]" if parts else ""),
    st.sampled_from(["test_a.py", "unit/x-y/test_b.py"]),
    st.sampled_from(["", "::TestC", "::TestC::TestD"]),
    st.integers(0, 9),
    parameters,
)
suites = st.dictionaries(tests, st.sampled_from(list(WORDS)), min_size=1, max_size=6)
FRAGMENTS = [
    *("=== test session starts ===", "=== FAILURES ===", "=== RERUNS ===", "___ test_a ___", "1 failed in 1s", "E   "),
    *("t.py::test_a", "[gw0] ", "PASSED", "FAILED ", "ERROR", "test_a (m.C)", "setUpClass (m.C)", " ... ", "ok", ": "),
    *("Ran 1 test in 1s", "FAIL: ", "S :: a.ll", " (1 of 1)", "*" * 20, "Failed Tests (1):", "stepcurrent: skipping"),
    *("Traceback (most recent call last):", "Segmentation fault", "FAILED CONSISTENTLY: ", *"\n\n\n\n [](>\x1b"),
]


def read(reader, text):
    texts = Texts(io.BytesIO())
    report = reader("file", io.StringIO(text), texts)
    return {test: attempt_of(test, seen, texts.get(seen.text), "", False) for test, seen in report.results.items()}


def outcomes(reader, text):
    return {test: attempt.outcome for test, attempt in read(reader, text).items()}


def log_of(suite, form="{test} {word} [ 50%]", prefix=""):
    return "".join(f"{prefix}{form.format(test=test, word=WORDS[outcome])}\n" for test, outcome in suite.items())


@seeded
@given(suites)
def test_junit_gives_back_what_was_written(suite):
    assert outcomes(junit_reader.read_junit, junit(suite)) == suite


@seeded
@given(
    suites,
    st.sampled_from(["{test} {word}", "{test} [L0] noise\n{word}", "{test} \n[gw3] [  7%] {word} {test} "]),
    st.sampled_from(["", "> ", "2026-01-02T03:04:05.678Z "]),
)
def test_a_log_gives_back_what_was_written(suite, form, prefix):
    assert outcomes(read_log, log_of(suite, form, prefix)) == suite


@seeded
@given(suites, st.data())
def test_a_cut_file_never_invents_a_pass(suite, data):
    log, document = log_of(suite), junit(suite)
    cut = outcomes(read_log, log[: data.draw(st.integers(0, len(log)))])
    assert all(suite.get(test) == "pass" for test, outcome in cut.items() if outcome == "pass")
    try:
        whole = outcomes(junit_reader.read_junit, document[: data.draw(st.integers(0, len(document)))])
    except BrokenFile:
        return
    assert whole == suite


@seeded
@given(suites, st.integers(1, 40))
def test_where_a_chunk_ends_does_not_matter(suite, size):
    suite = suite | {"t.py::test_z": "fail"}
    document = junit(suite).replace("wrong", "&#27;[31mwr&#8;ong\x1b[0m")
    readings = [(junit_reader.read_junit, document), (read_log, log_of(suite, prefix="\x1b[1m12:00:00 "))]
    expected, usual = [read(*reading) for reading in readings], lines._CHUNK
    lines._CHUNK = junit_reader._CHUNK = size
    try:
        assert [read(*reading) for reading in readings] == expected
    finally:
        lines._CHUNK = junit_reader._CHUNK = usual


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
def test_a_jumbled_log_is_read_and_has_no_pass_without_the_word(text):
    assert "pass" not in outcomes(read_log, text.replace("PASSED", "").replace("ok", "")).values()
    # No test is made up.
    made = [case for case in read(read_log, text) if case != "@exit"]
    assert [word for case in made for word in re.findall(r"\w+", case) if word not in text.replace("\x1b", "")] == []


@seeded
@given(st.datetimes().filter(lambda date: 1970 < date.year < 3000), st.text(max_size=20))
def test_dates(date, other):
    assert parse_date(date.isoformat()).replace(tzinfo=None) == date
    assert parse_date(f"{date:%Y%m%d%H%M%S}").replace(tzinfo=None) == date.replace(microsecond=0)
    assert parse_date(other) is None or other.strip()[:4].isdecimal()


@seeded
@given(st.text("Intel(R) [0x56a0]=$", min_size=1).filter(str.strip))
def test_an_env_value_is_taken_as_it_stands(value):
    assert read_env([f"GPU_DEVICE={value}"]).stack == {"device_name": value.strip()}


def test_memory_does_not_grow_with_a_logs_failures(tmp_path):
    with open(tmp_path / "big.log", "w") as log:
        for number in range(1000):
            log.write(f"___ test_{number} ___\n" + f"E   {'x' * 4000}\n" * 10)
    with open(tmp_path / "big.log") as log, open(tmp_path / "spool", "w+b") as spool:
        tracemalloc.start()
        report = read_log("big.log", log, Texts(spool))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(report.results) == 1000
    assert peak < (tmp_path / "big.log").stat().st_size / 3


@pytest.mark.parametrize(
    "text", ["2026-01-31T23:59Z", "2026-01-31 23:59:00 UTC", "20260131-235900", "2026-02-01 08:59:00,000000000 +0900"]
)
def test_one_time_in_several_spellings(text):
    assert parse_date(text).isoformat() == "2026-01-31T23:59:00+00:00"


@pytest.mark.parametrize("text", ["01/02/2026", "2026-02-30", "2026-01", "0001-01-01T00:00:00", "2026-01-31 10:00 PST"])
def test_no_date_is_guessed(text):
    assert parse_date(text) is None
