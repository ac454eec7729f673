"""The Python API, and the page that documents it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from real import suite, write
from stored import store_run

import optrack

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"(?s)```python\n(.*?)```\n\n```text\n(.*?)```", PAGE)


@pytest.mark.parametrize("number", range(PAGE.count("```python")))
def test_each_example_prints_what_the_page_says(number, capsys):
    suite("""
        def test_other(): pass
        def test_kernel():
            assert os.environ.get("IGC_BUG") != "1" and "2.26" not in os.environ.get("LD_LIBRARY_PATH", "")
    """)
    for version in ("2.24", "2.25", "2.26", "2.27"):
        write(f"igc/{version}/README", "")
    code, output = EXAMPLES[number]
    exec(code, {})
    assert capsys.readouterr().out == output


def test_the_page_names_every_method():
    methods = [name for name, value in vars(optrack.Database).items() if callable(value) and name[0] != "_"]
    assert [name for name in methods if f"`{name}`" not in PAGE] == []


def test_every_name_is_there_without_torch_or_textual():
    script = """if True:
        import sys, optrack
        print([name for name in optrack.__all__ if getattr(optrack, name).__name__ != name])
        print(sorted({"torch", "triton", "textual"} & set(sys.modules)))
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n[]\n"


def test_a_database_that_is_opened_before_it_exists_sees_what_is_written_later(request):
    with optrack.Database("results.db") as opened:
        assert opened.runs() == [] and not Path("results.db").exists()
        store_run(request.getfixturevalue("db"), {"exp:float32:3": "mismatch"})
        (result,) = opened.results()
    assert (result.case.opinfo.sample, result.case.test, result.kind) == (3, "exp:float32", "mismatch")
