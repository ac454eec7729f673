"""Output without end."""

import os
import sys
from pathlib import Path

from real import outcomes_of, suite

from optrack.runner.commands import run_supervised


def test_a_flood_keeps_its_ends_its_last_pass_and_its_case(optrack):
    arguments = suite(r"""
        def test_flood():
            print("first words")
            for number in (1, 2):
                os.write(1, (b"." * 99 + b"\n") * 200_000)
                print(f"BISECT: running pass ({number}) Sink")
            os.write(1, (b"." * 99 + b"\n") * 200_000)
            print("last words")
            assert os.fstat(1).st_size < 1 << 20
        def test_quiet(): raise ValueError("start" + "." * 20_000_000 + "end")
    """)
    optrack("run", *arguments, "-j", 1)
    assert outcomes_of(optrack) == {"test_flood": "pass", "test_quiet": "fail"}
    flood, quiet = (optrack("show", 1, f"test_it.py::test_{name}", "--json").out for name in ("flood", "quiet"))
    assert all(words in flood for words in ("first words", "running pass (2) Sink", "last words"))
    assert "words" not in quiet and "ValueError: start" in quiet and ".end" in quiet


def test_no_cut_in_a_builds_output_splits_a_secret():
    script = "import os; print('first', os.environ['MY_TOKEN'] * 100_000, 'last')"
    code, output = run_supervised([sys.executable, "-c", script], {**os.environ, "MY_TOKEN": "QZZZZZZ"}, Path.cwd())
    assert code == 0 and output.startswith("first") and output.endswith("last")
    assert len(output) < 30_000 and "Z" not in output


def test_a_build_that_prints_for_ever_is_stopped():
    code, output = run_supervised(["yes"], os.environ, Path.cwd(), timeout=1)
    assert code is None and len(output) < 30_000
