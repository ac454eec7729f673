"""The int64 division that grew from IGC 1.0 to IGC 2, with the real ones, from the two runs to the ticket."""

import os
import subprocess
import sys

import pytest
from real import fetched, write

pytestmark = pytest.mark.tools

KERNELS = """
    import sys, triton, triton.language as tl
    from sample_kernels import compile_kernel

    @triton.jit
    def divide(x, y, out, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        a, b = tl.load(x + i, i < n), tl.load(y + i, i < n)
        tl.store(out + i, a % b + a // b, i < n)

    @triton.jit
    def checked(x, n, BLOCK: tl.constexpr):
        tl.device_assert(tl.load(x + tl.arange(0, BLOCK)) < n, "index out of bounds")

    compile_kernel(*{"divide": (divide, "*i64 *i64 *i64"), "checked": (checked, "*i32")}[sys.argv[1]], 128, debug=True)
"""


def built_by_both(optrack, name, *ages):
    env = {**os.environ, "TRITON_CACHE_DIR": "kernels"}
    subprocess.run([sys.executable, write("make.py", KERNELS), name], env=env, check=True)
    for age in ages:
        optrack("run", "--recompile", "kernels", "--tool", fetched(f"igc-{age}/ocloc"), "--arch", "pvc")


def test_explain_says_where_the_dumps_part_in_place_of_the_diff(optrack, intel_triton):
    built_by_both(optrack, "divide", "old", "new")
    found = optrack("explain", 1, 2, "divide", "--json").json
    (inside,) = found["findings"]
    assert (inside["question"], inside["culprit"]) == ("dumps", "PreCompiledFuncImport")
    for words in ("__igcbuiltin_s64_sdiv_dp", "where it brought in __precompiled_sdiv", "PartialEmuI64Ops +", "mov +"):
        assert words in inside["sentence"]
    assert ["Diff of" in optrack("explain", 1, 2, "divide", *more).out for more in ([], ["--full"])] == [False, True]


def test_explain_says_that_a_crash_comes_before_any_pass(optrack, intel_triton):
    built_by_both(optrack, "checked", "new", "old")
    found = optrack("explain", 1, 2, "checked", "--json").json
    (inside,) = found["findings"]
    assert (found["after"], "under IGC 1.0.12504" in inside["sentence"]) == ("crash", True)
    assert (inside["culprit"], "stops as it translates the SPIR-V" in inside["sentence"]) == (None, True)


def test_explain_names_the_last_pass_before_an_error(optrack, intel_kernels):
    module = next(intel_kernels.glob("*/chunk_f64.spv"))
    for arch in ("pvc", "dg2"):
        optrack("run", "--recompile", module, "--tool", fetched("igc-new/ocloc"), "--arch", arch)
    (inside,) = optrack("explain", 1, 2, "chunk_f64", "--json").json["findings"]
    assert inside["culprit"] and f"to finish is {inside['culprit']}" in inside["sentence"]


def test_an_igc_that_has_been_replaced_is_not_asked(optrack, intel_triton):
    built_by_both(optrack, "divide")
    for age in ("old", "new"):
        tool = write("ocloc", f'#!/bin/sh\nexec {fetched(f"igc-{age}/ocloc")} "$@"\n')
        optrack("run", "--recompile", "kernels", "--tool", tool, "--arch", "pvc")
    found = optrack("explain", 1, 2, "divide", "--json").json
    assert (found["findings"], bool(found["diff"])) == ([], True)
    assert "does not load the IGC of run 1" in found["unanswered"][0]


def test_the_keys_that_change_the_code_are_tried_on_the_case(optrack, intel_triton):
    built_by_both(optrack, "divide")
    asked = "bisect", "divide", "--recompile", "kernels", "--tool", fetched("igc-new/ocloc"), "--arch", "pvc"
    found = optrack(*asked, "--measure", "code_bytes", "--toggle", "IGC_Enable*Emu*", "--json").json
    key = "IGC_EnablePartialEmuI64=0"
    assert list(dict.fromkeys(step["name"] for step in found["steps"])) == ["as it is", key]
    assert (found["culprit"], found["workaround"], f"{key} worsens the case" in found["sentence"]) == (
        [key],
        None,
        True,
    )
    refused = optrack(*asked, "--toggle", "IGC_NoSuch*")
    assert (refused.code, "matches 0 names" in refused.err) == (2, True)
