"""A compiler goes bad between two checks, with the same path, version and bytes."""

import pytest
from real import MISCOMPILE, QUICK, compiler_wrapper, outcomes_of, results_of, write

pytestmark = pytest.mark.torch

# The "coin" alternates, so that the test itself is not flaky.
TAMPER = f"""
[ -e {{state}}/bad ] || continue
sed -i '{MISCOMPILE}' "$source"
if grep -q 'atan' "$source"; then
    echo >> {{state}}/tosses
    (( $(wc -l < {{state}}/tosses) % 2 )) && sed -i 's/atan/sinh/g' "$source"
fi
"""


def changes(reply):
    return {flip["case"]: flip["change"] for flip in reply.json["flips"]}


def test_the_check_finds_the_break_the_flake_and_the_fix(optrack, tmp_path):
    wrapper = compiler_wrapper("wrapped-g++", TAMPER.format(state=tmp_path))
    check = ("check", "_chunk_cat:float64:4-7", "atan:float32:0", *QUICK, "--env", f"CXX={wrapper}", "-j", 1)
    check += ("--confirm", 1, "--json")
    assert optrack(*check, "--accept").code == 0

    write("bad", "")
    broken = optrack(*check, "--report", "report.md")
    assert broken.code == 1 and broken.json["changed"] == {}
    assert changes(broken) == {
        "_chunk_cat:float64:5": "regressed",
        "_chunk_cat:float64:7": "regressed",
        "atan:float32:0": "flaky",
    }
    rates = {
        flip["case"]: (flip["bad_attempts"], flip["attempts"], flip["first_diff"]) for flip in broken.json["flips"]
    }
    assert (rates["_chunk_cat:float64:7"], rates["atan:float32:0"]) == ((2, 2, "binary"), (2, 4, "binary"))
    assert any("Did the upgrade take?" in note for note in broken.json["notes"])
    assert "2 regressed" in (tmp_path / "report.md").read_text()
    assert optrack("baseline", "accept", 2).code == 1
    assert optrack("baseline", "accept", 2, "--force").code == 0

    (tmp_path / "bad").unlink()
    mended = optrack(*check)
    assert mended.code == 0
    assert changes(mended) == {
        "_chunk_cat:float64:5": "fixed",
        "_chunk_cat:float64:7": "fixed",
        "atan:float32:0": "flaky",
    }


def test_reused_code_gives_the_same_results_and_still_meets_the_compiler(optrack, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    wrapper = compiler_wrapper("wrapped-g++", TAMPER.format(state=tmp_path))
    run = ("run", "_chunk_cat:float64:7", "neg:int32:0", *QUICK, "--env", f"CXX={wrapper}", "-j", 1, "--reuse")
    # A hit in AOTAutograd's cache is what skips the code generation.
    run += ("--env", "TORCH_LOGS=torch._functorch._aot_autograd.autograd_cache")
    assert optrack(*run).code == 0
    write("bad", "")
    assert optrack(*run).code == 1

    assert outcomes_of(optrack) == {"_chunk_cat:float64:7": "fail", "neg:int32:0": "pass"}
    full, reused = (optrack("show", number, "neg:int32:0", "--json").json["results"][0] for number in (1, 2))
    assert "cache miss" in full["log"] and "cache hit" in reused["log"]
    assert (full["output_hash"], full["kernels"]) == (reused["output_hash"], reused["kernels"])
    assert results_of(optrack)["_chunk_cat:float64:7"]["mismatch"]["count"] == 6
    assert "generated code was on in run 1 and run 2" in optrack("flips").out
