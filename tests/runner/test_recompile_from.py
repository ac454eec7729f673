"""A change of Triton with no GPU: kernels of one real Triton, made again by another."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from real import fetched, suite, write

from optrack import Database
from optrack.store import interned, kernels

pytestmark = pytest.mark.tools
SCRIPTS = Path(__file__).parents[2] / "scripts"


def folder_of(cache, *names):
    for name in names:
        shutil.copytree(next(cache.glob(f"*/{name}.json")).parent, Path("kernels", name))
    return "--recompile", "kernels"


def on(triton):
    tool = ("igc-new/ocloc", "--arch", "pvc") if "intel" in triton else ("ptxas-old/ptxas",)
    return "--env", f"PYTHONPATH={fetched(triton)}", "--tool", fetched(tool[0]), *tool[1:]


def changes(optrack, base, new):
    found = optrack("kernels", base, new, "--json").json
    return found["same"], [each["change"] for each in found["kernels"]]


@pytest.mark.parametrize("stage", ["source", "ttir", "llir"])
def test_a_new_triton_is_named_and_the_matmul_that_it_grew_is_past_the_limit(optrack, nvidia_kernels, stage):
    write("optrack.toml", "[kernels]\nmax_code_growth = 10\n")
    asked = *folder_of(nvidia_kernels, "add", "matmul"), "--from", stage
    optrack("check", *asked, *on("triton-nvidia"), "--accept")
    check = optrack("check", *asked, *on("triton-nvidia-new"), "--json")
    (flip,) = check.json["flips"]
    assert (check.code, flip["case"].partition("@")[0], flip["change"]) == (1, "kernel/matmul", "changed")
    assert check.json["changed"]["triton"] == ["3.6.0", "3.9.0"]
    assert f"--from {stage}" in optrack("show", "latest", flip["case"]).out
    assert "Triton changed from 3.6.0 to 3.9.0" in optrack("explain", 1, 2, flip["case"]).out


@pytest.mark.parametrize(("triton", "stage"), [("triton-nvidia", "source"), ("triton-intel", "ttir")])
def test_the_same_triton_makes_the_same_kernels_from_a_stored_run(optrack, request, triton, stage):
    cache = request.getfixturevalue(f"{triton.removeprefix('triton-')}_kernels")
    flag = "-cl-mad-enable" if "intel" in triton else "--warn-on-spills"
    optrack("run", *folder_of(cache, "matmul", "softmax"), *on(triton), f"--options={flag}")
    shutil.rmtree("kernels")
    assert optrack("run", "--recompile", 1, "--from", stage, *on(triton)).code == 0
    first, second = (optrack("kernels", run, "--json").json["kernels"] for run in (1, 2))
    assert (first, len(first)) == (second, 2)


def test_a_suites_run_keeps_what_another_triton_needs(optrack, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [fetched("triton-nvidia"), SCRIPTS])))
    tests = """
        import sample_kernels as s
        @pytest.mark.parametrize("warps", [2, 8])
        def test_it(warps):
            s.compile_kernel(s.matmul, "*fp16 *fp16 *fp32", 64, num_warps=warps)
    """
    optrack("run", *suite(tests))
    optrack("run", "--recompile", 1, *on("triton-nvidia"))
    optrack("run", "--recompile", 1, "--from", "source", *on("triton-nvidia"))
    optrack("run", "--recompile", 1, "--from", "source", *on("triton-nvidia-new"))
    assert changes(optrack, 2, 3) == (2, [])
    assert "The stack is the same" not in optrack("flips", 3, 4).out
    listed = optrack("kernels", 4, "--json").json["kernels"]
    assert sorted(each["cases"] for each in listed) == [["test_it.py::test_it[2]"], ["test_it.py::test_it[8]"]]
    # Its own kernels, built by ptxas alone, are still the cases that they were made for.
    optrack("run", "--recompile", 4, *on("triton-nvidia"))
    assert (optrack("flips", 3, 5).code, changes(optrack, 4, 5)) == (0, (2, []))


def test_a_cache_that_another_triton_filled_has_lost_no_kernel(optrack, nvidia_kernels):
    asked = *folder_of(nvidia_kernels, "add", "matmul"), "--tool", fetched("ptxas-new/ptxas")
    optrack("check", *asked, "--accept")
    env = {**os.environ, "PYTHONPATH": str(fetched("triton-nvidia-new"))}
    env["TRITON_PTXAS_BLACKWELL_PATH"] = str(asked[-1])
    subprocess.run([sys.executable, SCRIPTS / "sample_kernels.py", "new"], env=env, check=True)
    shutil.rmtree("kernels")
    folder_of(Path("new"), "add", "matmul")
    check = optrack("check", *asked, "--accept", "--json")
    assert (check.code, check.json["flips"], check.json["changed"]) == (0, [], {"triton": ["3.6.0", "3.9.0"]})
    assert (changes(optrack, 1, 2), optrack("check", *asked).code) == ((1, ["hurt"]), 0)
    (moved,) = optrack("kernels", 1, 2, "--json").json["kernels"]
    assert "Other PTX: Triton changed from 3.6.0" in optrack("explain", 1, 2, moved["kernel"]).out
    shutil.rmtree("kernels/add")
    assert [flip["change"] for flip in optrack("check", *asked, "--json").json["flips"]] == ["vanished"]


def test_an_eviction_policy_reaches_a_triton_that_spells_it_otherwise(optrack, nvidia_kernels):
    asked, file = folder_of(nvidia_kernels, "add"), Path("kernels/add/add.ttir")
    file.write_text(re.sub(r"(tt\.load [^:]*):", r"\1evictionPolicy = evict_last :", file.read_text(), count=1))
    for triton in ("triton-nvidia", "triton-nvidia-new"):
        assert optrack("run", *asked, "--from", "ttir", *on(triton)).code == 0
    with Database() as db:
        for run in (1, 2):
            (use,) = kernels.of_run(db.store, run).values()
            assert b"evict_last" in interned.text(db.store, use.kernel.input_hash)


def test_a_kernel_that_triton_refuses_fails_and_one_that_it_cannot_read_is_skipped(optrack, nvidia_kernels):
    asked = folder_of(nvidia_kernels, "add", "softmax", "scan")
    Path("kernels/add/add.ttir").write_text("module { tt.withdrawn }")
    Path("kernels/scan/scan.llir").unlink()
    Path("kernels/scan/scan.llir").mkdir()
    described = Path("kernels/softmax/softmax.json")
    described.write_text(json.dumps({**json.loads(described.read_text()), "num_ctas": 3}))
    optrack("run", *asked, "--from", "ttir", *on("triton-nvidia"))
    add, scan, softmax = optrack("show", "latest", "--json").json["results"]
    assert (add["outcome"], scan["outcome"]) == ("skip", "pass")
    assert add["message"].startswith("Triton cannot read this .ttir file: ") and "tt.withdrawn" in add["message"]
    assert softmax["outcome"] in ("fail", "crash") and softmax["message"].startswith("Triton cannot compile it: ")
    optrack("bundle", "softmax", "-o", "ticket")
    assert "--recompile ./kernel --from ttir" in Path("ticket/ticket.md").read_text()
    optrack("run", "--recompile", "ticket/kernel", "--from", "ttir", *on("triton-nvidia"))
    assert optrack("show", "latest", "--json").json["results"][0]["outcome"] == softmax["outcome"]


def test_a_kernel_that_passed_and_can_no_longer_be_read_is_unproven(optrack, nvidia_kernels):
    asked = *folder_of(nvidia_kernels, "add", "softmax"), *on("triton-nvidia")
    optrack("check", *asked, "--accept")
    Path("kernels/add/add.ttir").write_text("module { tt.withdrawn }")
    check = optrack("check", *asked, "--from", "ttir")
    assert (check.code, "unproven" in check.out, "vanished" in check.out) == (3, True, False)


def test_what_cannot_be_rebuilt_is_refused_with_the_reason(optrack, intel_kernels):
    asked = *folder_of(intel_kernels, "add"), *on("triton-intel")
    for more, words in [
        (("--from", "source"), "None of the kernels has its .source file"),
        (("--from", "ptx"), "not from ptx"),
        (("--from", "ttir", "--env", f"PYTHONPATH={fetched('triton-nvidia')}"), "cannot make .spv files"),
    ]:
        reply = optrack("run", *asked, *more)
        assert (reply.code, words in reply.err) == (2, True), reply.err
