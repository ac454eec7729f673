"""Promises about the project as a whole."""

import re
import subprocess
import sys

import tomli
from manual import ROOT
from stored import store_run


def test_a_plain_install_replaces_nobodys_torch_or_triton():
    needed = tomli.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    assert needed and not [name for name in needed if re.match("torch|triton|numpy", name)]


def test_reading_commands_import_no_slow_library_that_they_do_not_use(db):
    store_run(db, {"exp:float32:0": "pass"}), store_run(db, {"exp:float32:0": "mismatch"})
    script = """if True:
        import sys
        from optrack.cli.main import invoke
        lines = "--help", "runs", "show", "flips", "history exp:float32:0", "explain 1 2 exp:float32:0", "report"
        codes = [invoke(line.split()) for line in lines]
        print(codes, sorted({"torch", "triton", "textual", "platformdirs", "tomli", "statistics"} & set(sys.modules)))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 0, 1, 0, 0, 0] []"
