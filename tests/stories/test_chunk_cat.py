"""The _chunk_cat story on the CPU, from the flip to the ticket and the fix."""

import os
import subprocess
import sys

import pytest
from real import MISCOMPILE, QUICK, commit, compiler_wrapper, git, write

pytestmark = pytest.mark.torch

CASE = "_chunk_cat:float64:7"


def compiler_history(repo):
    """Sixteen commits: the seventh does not build, and the tenth turns PREDICATED on."""
    repo.mkdir()
    git(repo, "init", "--initial-branch", "main")
    write(repo / ".gitignore", "build/")
    commits = []
    for number in range(16):
        tamper = f"""[ "${{PREDICATED:-{int(number >= 9)}}}" = 1 ] && sed -i '{MISCOMPILE}' "$source" """
        compiler_wrapper(repo / "driver.sh", tamper)
        write(repo / "build.sh", "exit 1" if number == 7 else "mkdir -p build && cp driver.sh build/my-g++")
        commits.append(commit(repo, f"Change {number}"))
    return commits


def test_from_the_flip_to_the_ticket(optrack, tmp_path, monkeypatch):
    repo = tmp_path / "compiler"
    commits = compiler_history(repo)
    stack = (*QUICK, "--env", f"CXX={repo}/build/my-g++")

    found = optrack(
        *("bisect", CASE, "--git", repo, "--good", commits[0], "--bad", "main", "--build", "sh build.sh"),
        *(*stack, "--repeat", 1, "--json"),
    )
    assert (found.code, found.json["culprit"]) == (0, commits[9])
    assert [step["name"].split()[-1] for step in found.json["steps"] if step["state"] == "untestable"] == ["7"]
    assert (repo / "build/my-g++").read_text() == (repo / "driver.sh").read_text()

    suspects = ["UNROLL=4", "VECTORIZE=0", "PREDICATED=0", "FAST_DIV=1", "SPILL=0", "LARGE_GRF=1"]
    picked = optrack(
        "bisect", CASE, *(word for s in suspects for word in ("--toggle", s)), *stack, "--repeat", 1, "--json"
    )
    assert picked.json["culprit"] == ["PREDICATED=0"] and "fixes" in picked.json["sentence"]
    assert optrack("runs", "--json").json["runs"] == []

    steps = {step["name"]: step["run"] for step in picked.json["steps"]}
    bad, good = steps["no toggle"], steps["PREDICATED=0"]
    explained = optrack("explain", good, bad, CASE, "--json").json
    assert explained["first_diff"] == "binary"
    assert explained["pattern"][:2] == [
        "6 of 1,674 elements of the float64 output (2, 3, 279) are wrong",
        "all 6 have last index 5",
    ]
    assert "a wrong answer" in explained["float64"]

    monkeypatch.setenv("HF_TOKEN", "hf_" + "x" * 30)
    bundled = optrack("bundle", bad, CASE, "--good", good, "-o", "ticket", "--json").json
    assert (bundled["reproduced"], bundled["mode"]) == (True, "direct")
    assert "Under the good run's toggles it passed" in bundled["sentence"]
    assert {"ticket.md", "repro.py", "ir/good/graph0.py", "ir/bad/cpp_fused__chunk_cat_0.so"} <= set(bundled["files"])
    assert not any(b"hf_x" in (tmp_path / "ticket" / name).read_bytes() for name in bundled["files"])
    assert "all 6 have last index 5" in (tmp_path / "ticket/ticket.md").read_text()

    # Moved, and in its other mode, with neither optrack nor torch's test helpers to import.
    (tmp_path / "ticket").rename(tmp_path / "sent")
    for name in ("optrack", "expecttest"):
        write(f"sent/{name}.py", "raise SystemExit('imported')")
    env = {**os.environ, "CXX": f"{repo}/build/my-g++", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
    done = subprocess.run([sys.executable, "sent/repro.py", "compile"], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "Mismatched elements: 6 / 1674" in done.stderr


def test_pytorchs_bisector_names_the_lowering(optrack):
    bug = ("--config", "cpp.inject_relu_bug_TESTING_ONLY=accuracy")
    found = optrack("bisect", "nn_functional_relu:float32:1", "--inductor", *bug, *QUICK, "--repeat", 1, "--json")
    backend, subsystem, lowering = found.json["culprit"]
    assert (backend, subsystem) == ("backend=inductor", "subsystem=lowerings")
    assert lowering.startswith("lowering=") and "relu" in lowering
