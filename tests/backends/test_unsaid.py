"""What a real IGC builds without a word: spills, and calls of functions that nothing defines."""

import os
import subprocess
import sys

import pytest
from real import fetched

from optrack import Database
from optrack.store import kernels

pytestmark = pytest.mark.tools

TRANSLATE = """
import pathlib
from triton._C.libtriton import intel
for file in pathlib.Path().glob("*.ll"):
    file.with_suffix(".spv").write_bytes(intel.translate_to_spirv(file.read_text())[0])
    file.unlink()
"""
KERNEL = """
target triple = "spir64-unknown-unknown"
declare spir_func i64 @_Z13get_global_idj(i32)
declare spir_func float @nowhere(float)
define internal spir_func i32 @recursive(i32 %n) noinline {{
  %end = icmp eq i32 %n, 0
  br i1 %end, label %done, label %more
more:
  %less = sub i32 %n, 1
  %rest = call spir_func i32 @recursive(i32 %less)
  %all = sdiv i32 %n, %rest
  ret i32 %all
done:
  ret i32 1
}}
define spir_kernel void @{name}(ptr addrspace(1) %base, i32 %n) !intel_reqd_sub_group_size !0 {{
  %i = call spir_func i64 @_Z13get_global_idj(i32 0)
  %p = getelementptr float, ptr addrspace(1) %base, i64 %i
  {body}
  ret void
}}
!0 = !{{i32 32}}
"""


def crowded(middle, values=80):
    """It keeps so many values alive across `middle`."""
    loads = [f"%v{n} = load volatile float, ptr addrspace(1) %p" for n in range(values)]
    return "\n".join([*loads, middle, *(f"store volatile float %v{n}, ptr addrspace(1) %p" for n in range(values))])


def calling(function, values=80, kind="float", argument="%v0"):
    call = f"%r = call spir_func {kind} @{function}({kind} {argument})"
    return crowded(f"{call}\nstore volatile {kind} %r, ptr addrspace(1) %p", values)


def recompile(optrack, tmp_path, igc, **bodies):
    (folder := tmp_path / "kernels").mkdir()
    for name, body in bodies.items():
        (folder / f"{name}.ll").write_text(KERNEL.format(name=name, body=body))
    env = {**os.environ, "PYTHONPATH": str(fetched("triton-intel"))}
    subprocess.run([sys.executable, "-c", TRANSLATE], cwd=folder, env=env, check=True)
    reply = optrack("run", "--recompile", folder, "--arch", "pvc", "--tool", fetched(f"{igc}/ocloc"))
    with Database() as db:
        return reply, {use.kernel.name: use.kernel for use in kernels.of_run(db.store, 1).values()}


@pytest.mark.parametrize("igc", ["igc-old", "igc-new"])
def test_silence_is_neither_a_pass_nor_an_absence_of_spills(optrack, tmp_path, igc):
    reply, built = recompile(
        optrack,
        tmp_path,
        igc,
        unlinked=calling("nowhere", 1),
        plain=crowded("", 1),
        stack=calling("recursive", kind="i32", argument="%n"),
        array="""%a = alloca [512 x float]
            %at = getelementptr float, ptr %a, i32 %n
            store volatile float 1.0, ptr %at""",
    )
    (failed,) = (each for each in optrack("show", "latest", "--json").json["results"] if each["outcome"] != "pass")
    assert (reply.code, failed["kind"], built.pop("unlinked").stats) == (1, "compile_error", None)
    assert failed["message"].startswith("Unresolved symbol nowhere:")
    first = {name: kernel.first_try or kernel.stats for name, kernel in built.items()}
    old = igc == "igc-old"
    expected = {"plain": False, "stack": True, "array": None if old else False}
    assert {name: stats.spills for name, stats in first.items()} == expected
    assert built["stack"].stats.registers == 256 and not (old and first["stack"].spill_estimate)
