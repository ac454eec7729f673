"""From an OpInfo sample with wrong values to its ticket. These need an NVIDIA GPU, and are skipped without one."""

from pathlib import Path

import pytest
from real import ptxas_wrapper

pytestmark = pytest.mark.gpu

CASE = "expm1:float32:0"
#: Swaps the two values of a select, an instruction that this kernel has only once LLVM has flattened its branches.
FAULT = r"""sed -i -E 's/(selp\.f32\s+[^,]+), ([^,]+), ([^,]+),/\1, \3, \2,/' "$source" """


def test_one_command_goes_from_wrong_values_to_the_pass_and_a_ticket(optrack):
    check = ("check", CASE, "--device", "cuda", "--confirm", 1, "-j", 3, "--json")
    assert optrack(*check, "--accept").code == 0
    night = optrack(*check, *ptxas_wrapper("ptxas", FAULT), "--diagnose")
    (diagnosis,) = night.json["diagnoses"]
    assert (night.code, diagnosis["unanswered"]) == (1, [])
    answers = {found["question"]: found["culprit"] for found in diagnosis["findings"]}
    assert answers == {"pass": "SimplifyCFGPass", "layer": ["compiler"], "toggle": ["DISABLE_LLVM_OPT=1"]}
    ticket = Path(diagnosis["ticket"]).read_text()
    assert "Follows ptxas" in ticket and "failed as the case does" in ticket and "failed in the same way" in ticket
    reduced = optrack("reduce", "latest", CASE, "-o", "reduced", "--json")
    assert (reduced.code, bool(reduced.json["good"])) == (0, True), reduced.err


def test_the_passes_of_an_opinfo_sample_that_was_never_recorded(optrack):
    search = ("bisect", CASE, "--passes", "--device", "cuda", "--repeat", 1, "--json")
    assert optrack(*search, *ptxas_wrapper("ptxas", FAULT)).json["culprit"] == "SimplifyCFGPass"
