"""NVIDIA's compiler record, on two real versions of ptxas and the PTX of a real Triton."""

import os
import re

import pytest
from real import fetched

from optrack.backends.ptxas import PTXAS

pytestmark = pytest.mark.tools

BOTH = pytest.mark.parametrize("ptxas", ["ptxas-old", "ptxas-new"])


def test_each_ptxas_names_its_version_and_another_program_none():
    old, new = (PTXAS.identify(str(fetched(f"{name}/ptxas")), os.environ) for name in ("ptxas-old", "ptxas-new"))
    assert (old["ptxas"], new["ptxas"]) == ("12.8.61", "12.9.86") and old["ptxas_build"] != new["ptxas_build"]
    assert PTXAS.identify("ptxas", {"PATH": str(fetched("ptxas-old"))}) == old
    assert PTXAS.identify(str(fetched("triton-nvidia/triton/backends/nvidia/bin/nvdisasm")), os.environ) == {}


def test_a_truncated_or_foreign_file_is_a_flaw(nvidia_kernels):
    assert {PTXAS.flaw(file.read_bytes()) for file in nvidia_kernels.glob("*/*.ptx")} == {None}
    module = next(nvidia_kernels.glob("*/chunk_f64.ptx")).read_bytes()
    assert all(PTXAS.flaw(module[:size]) for size in range(module.index(b".file")))
    assert "truncated" in PTXAS.flaw(module[:-100])
    for suffix in ("llir", "cubin"):
        assert "not PTX" in PTXAS.flaw(next(nvidia_kernels.glob(f"*/add.{suffix}")).read_bytes())


@BOTH
def test_the_cubin_gives_the_figures_of_the_log(built, nvidia_kernels, ptxas):
    made = built(PTXAS, ptxas, nvidia_kernels, "softmax")
    assert made.build[:3] == ("-lineinfo", "sm_90a", "3.6.0") and made.stats.shared_bytes == made.build.shared_bytes > 0
    assert f"Used {made.stats.registers} registers" in made.log and made.stats.code_bytes > 1000
    assert (made.stats.spills, made.stats.spill_bytes, made.stats.simd) == (False, 0, 32)
    assert PTXAS.statistics("softmax", made.binary, made.build, None) == made.stats
    assert PTXAS.statistics("softmax", made.binary[:500], made.build, made.log) is None


@BOTH
def test_spills_are_found_without_a_log(built, nvidia_kernels, ptxas):
    made = built(PTXAS, ptxas, nvidia_kernels, "scan", edit=lambda ptx: re.sub(rb"\.reqntid.*", b".maxnreg 24", ptx))
    assert made.stats.spills and made.stats.registers == 24 and f" {made.stats.spill_bytes} bytes stack" in made.log
    assert PTXAS.statistics("scan", made.binary, made.build, None) == made.stats


@pytest.mark.parametrize(
    ("metadata", "flags"),
    [
        ({"enable_fp_fusion": False, "ptx_options": "-O2 -w"}, "-lineinfo --fmad=false -O2 -w"),
        ({"DISABLE_PTXAS_OPT": "true"}, "-g --opt-level 0"),
        ({"TRITON_DISABLE_LINE_INFO": "true", "DISABLE_PTXAS_OPT": "false"}, "-lineinfo -suppress-debug-info"),
    ],
)
def test_tritons_options_become_flags_that_ptxas_takes(built, nvidia_kernels, metadata, flags):
    assert PTXAS.build_of(metadata, b"")[:2] == (flags, None)
    assert built(PTXAS, "ptxas-old", nvidia_kernels, "add", flags=flags).stats.code_bytes


@pytest.mark.tools
def test_the_flag_that_newer_tritons_always_pass_is_passed_too(built, nvidia_kernels):
    made = built(PTXAS, "ptxas-old", nvidia_kernels, "add", triton="3.7.0")
    assert made.stats and "--regAllocOptLevel=2" in PTXAS.arguments("add.ptx", made.build)
    assert "--regAllocOptLevel=2" not in PTXAS.arguments("add.ptx", made.build._replace(triton="3.6.0"))
