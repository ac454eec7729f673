"""A case that the simulated XPU had to skip is unproven, and has not vanished."""

import pytest
from stored import accept, store_run

from optrack.model.launches import NOT_SIMULATED
from optrack.model.results import Attempt

SIMULATED = {"device": "xpu-sim", "device_name": "simulated Intel Arc A770 (dg2)"}


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize(
    ("message", "code", "said"),
    [(f"{NOT_SIMULATED}it uses the matrix unit.", 3, "unproven"), ("Skipped by its decorator", 1, "1 vanished")],
)
def test_a_case_that_passed_before(db, optrack, accepted, message, code, said):
    skip = Attempt("", "skip", message=message)
    before = {"mm:float16:0": "pass", "add:float16:0": "pass", "fft:float16:0": skip}
    first = store_run(db, before, SIMULATED)
    if accepted:
        accept(db, first)
    store_run(db, {**before, "mm:float16:0": skip}, SIMULATED)
    reply = optrack("flips")
    assert reply.code == code and said in reply.out and "fft:float16:0" not in reply.out
    assert "simulated" in reply.out.replace(NOT_SIMULATED, "")


def test_without_its_tools_the_simulation_says_how_to_get_them(optrack, monkeypatch, tmp_path):
    monkeypatch.setenv("OPTRACK_TOOLS", str(tmp_path))
    reply = optrack("run", "--device", "xpu-sim")
    assert (reply.code, "optrack tools install xpu-sim" in reply.err) == (2, True)


@pytest.mark.parametrize("format", ["md", "html", "junit", "csv"])
def test_every_report_says_that_the_device_is_simulated(db, optrack, format):
    for way in ("pass", "compile_error"):
        store_run(db, {"gather:float32:0": way}, SIMULATED)
    assert "simulated" in optrack("report", "--format", format).out
