"""Which launch, and whose bug. Intel's Triton and OpenCL runtime are real; the faults are planted."""

from pathlib import Path

import pytest
from launches import BAD_DRIVER
from real import suite, write

from optrack.diagnose.replayer import Replayer
from optrack.model.crossing import Crossed, judge_crossing

CASE = "test_it.py::test_two"
SUITE = """
    import torch, opencl_driver
    from sample_kernels import add, chunk_f64

    if os.environ.get("TRITON_PLANTED"):
        chunk_f64._unsafe_update_src(chunk_f64.src.replace("1.5", "2.5"))

    def test_two():
        ones = torch.ones(8)
        add[(1,)](ones, ones, ones, 8, 256)
        x, out = torch.ones(279, dtype=torch.float64), torch.zeros(512, dtype=torch.float64)
        chunk_f64[(2,)](x, out, 512, 256)
        assert out.sum() == 1.5 * 2 * 186
"""


@pytest.fixture
def run(optrack, opencl, intel_triton):
    write("sitecustomize.py", BAD_DRIVER)
    return lambda *more: optrack("run", *suite(SUITE), "-j", 1, "--record", *more).code


def answers(reply):
    return {found["question"]: found["culprit"] for found in reply["findings"]}


@pytest.mark.tools
def test_crossing_says_what_cannot_be_asked_and_tells_triton_from_the_compiler(optrack, run, monkeypatch):
    assert run("--stack", "torch=1") == 0
    assert run("--stack", "torch=2", "--env", "IGC_Fault=decomposed") == 1
    assert "Could be" in optrack("explain", 1, 2, CASE, "--json").json["attribution"]
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("OCL_ICD_VENDORS", "nowhere")
        reply = optrack("explain", 1, 2, CASE, "--second-opinion", "--json").json
    assert reply["findings"] == [] and "There is no OpenCL device" in reply["unanswered"][0]

    crossed = optrack("explain", 1, 2, CASE, "--cross", "--json").json
    assert answers(crossed) == {"layer": ["compiler"]}
    assert "chunk_f64 is the first of 2 to go wrong" in crossed["findings"][0]["sentence"]
    assert crossed["attribution"].startswith("Follows the toggle IGC_Fault (see the crossed launch")
    assert "Follows the toggle IGC_Fault" in optrack("flips", 1, 2).out

    assert run("--stack", "torch=3", "--env", "IGC_Fault=nowhere", "--env", "TRITON_PLANTED=1") == 1
    both = optrack("explain", 1, 3, CASE, "--cross", "--second-opinion", "--json").json
    assert answers(both) == {"layer": ["triton"], "opinion": "triton"}
    assert "wrong with the old one too" in both["findings"][0]["sentence"]

    assert run("--no-record") == 0
    assert optrack("explain", 4, 2, CASE, "--cross", "--json").json["unanswered"] == [
        "Side: run 4 holds no launch of this case. --record saves them."
    ]
    assert optrack("explain", 1, 4, CASE, "--cross").code == optrack("explain", 1, CASE).code == 2


@pytest.mark.tools
def test_a_diagnosis_goes_from_a_test_to_its_launch_pass_side_and_workaround(optrack, run, monkeypatch):
    searches, first_wrong = [], Replayer.first_wrong
    monkeypatch.setattr(Replayer, "first_wrong", lambda *given: searches.append(given) or first_wrong(*given))
    write("optrack.toml", '[stacks.new]\nenv = { FAULT = "decomposed" }\n')
    check = ("check", *suite(SUITE), "-j", 1, "--record", "--confirm", 1)
    assert optrack(*check, "--accept", "--stack", "igc=1").code == 0
    night = optrack(*check, "--on", "new", "--stack", "igc=2", "--diagnose", "--json")
    (diagnosis,) = night.json["diagnoses"]
    assert (night.code, diagnosis["unanswered"], len(searches)) == (1, [], 1)
    assert answers(diagnosis) == {
        "pass": "DivRemPairsPass",
        "layer": ["compiler", "runtime"],
        "opinion": "compiler",
        "toggle": ["DISABLE_LLVM_OPT=1"],
    }
    ticket = Path(diagnosis["ticket"]).read_text()
    parts = ("igc: 1 → 2", "**Pass:**", "**Side:**", "**Second opinion:**", "Workaround: DISABLE", "**Reproducer:**")
    assert sorted(parts, key=ticket.index) == list(parts)
    assert "replay.sh makes that launch without torch, and failed in the same way" in ticket

    # The run under the workaround is the most like it, but says nothing of what broke it.
    assert optrack("bundle", CASE, "-o", "again", "--json").json["good"] == 1


@pytest.mark.parametrize(
    ("crossed", "parts"),
    [
        (Crossed(True, False, old_binary=True), ["compiler"]),
        (Crossed(True, True, old_binary=False), ["runtime"]),
        (Crossed(True, False, good_module_with_old_compiler=False), ["runtime"]),
        (Crossed(False, False, good_module_today=False, old_binary=True), ["compiler"]),
        (Crossed(False, True, good_module_today=True), ["triton"]),
        (Crossed(False, False, good_module_today=True, bad_module_with_old_compiler=True), ["triton", "compiler"]),
        (Crossed(False, False), None),
        (Crossed(True, True, old_binary=False, varies=True), None),
        (Crossed(True, False, old_binary=True, varies=True), ["compiler"]),
    ],
)
def test_the_table(crossed, parts):
    assert judge_crossing("", crossed, "PTX", "uid").culprit == parts
