import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

pytestmark = pytest.mark.workers

SCRIPT = Path(__file__).parents[2] / "scripts/weekly"
REPORTS = Path("my reports")


def weekly(*arguments):
    program = Path(sys.executable).with_name("optrack")
    environment = {"OPTRACK": str(program), "OPTRACK_REPORTS": str(REPORTS), "GITHUB_STEP_SUMMARY": "summary.md"}
    return subprocess.run([SCRIPT, *arguments], env=os.environ | environment, capture_output=True, text=True)


def test_three_weeks(optrack):
    Path("test_a.py").write_text("import os\ndef test_x(): assert not os.path.exists('broken')\n")
    check = ["--db", "lab.db", "--pytest", "test_a.py", "--device", "cpu", "--confirm", "1", "-j", "1"]

    def baselines():
        return [run["id"] for run in optrack("baseline", "list", "--json", "--db", "lab.db").json["runs"]]

    assert (weekly(*check).returncode, baselines()) == (3, [])
    assert (REPORTS / "latest/report.md").read_text().startswith("## NO VERDICT: run 1")
    optrack("baseline", "accept", "latest", "--db", "lab.db")
    assert (weekly(*check).returncode, baselines()) == (0, [2])
    Path("broken").touch()
    done = weekly(*check)
    assert (done.returncode, baselines()) == (1, [2])
    assert done.stdout.startswith("## FAIL: 1 regressed") and done.stdout in Path("summary.md").read_text()
    written = sorted(file.name for file in (REPORTS / "latest").iterdir())
    assert written == ["check.json", "report.csv", "report.html", "report.md", "report.xml"]

    assert weekly("--no-such-option").returncode == 2
    assert not (REPORTS / "latest/report.md").exists()


def test_help_starts_no_job():
    done = weekly("--help")
    assert (done.returncode, "OPTRACK_REPORTS" in done.stdout, REPORTS.exists()) == (0, True, False)


def test_the_suite_gets_what_follows_two_dashes(optrack):
    Path("test_a.py").write_text("def test_x(): pass\ndef test_y(): assert False\n")
    done = optrack("weekly", "--accept", "--pytest", "test_a.py", "--device", "cpu", "-j", 1, "--", "-k", "test_x")
    (run,) = optrack("baseline", "list", "--json").json["runs"]
    assert (done.code, run["counts"]["pass"], run["counts"]["fail"], run["label"][:7]) == (0, 1, 0, "weekly-")


def test_two_jobs_do_not_overlap():
    REPORTS.mkdir()
    with (REPORTS / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = weekly()
    assert (done.returncode, "another job" in done.stderr) == (3, True)


def test_the_installed_job_uses_the_optrack_beside_it():
    project = tomli.loads((SCRIPT.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    name = project["tool"]["hatch"]["build"]["targets"]["wheel"]["shared-scripts"]["scripts/weekly"]
    (folder := Path("bin")).mkdir()
    shutil.copy(SCRIPT, folder / name)
    (folder / "optrack").symlink_to(Path(sys.executable).with_name("optrack"))
    environment = os.environ | {"PATH": os.defpath, "OPTRACK": ""}
    done = subprocess.run([folder / name, "--no-such-option"], env=environment, capture_output=True, text=True)
    assert (done.returncode, "No such option" in done.stderr) == (2, True)
