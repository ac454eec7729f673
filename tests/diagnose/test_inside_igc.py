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
