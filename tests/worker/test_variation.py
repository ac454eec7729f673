"""What keeps two identical runs identical, as far as a CPU shows it. tests/gpu has the rest."""

import subprocess
import sys

import pytest
from real import QUICK, results_of

pytestmark = pytest.mark.torch

TRITON = """
k = async_compile.triton('k', '''
triton_meta={{'signature': {{'in_ptr0': '*i64', 'out_ptr0': '*{}'}}}}
    tl.atomic_add(out_ptr0 + (tmp0), tmp2, xmask, sem='relaxed')
''')
"""
CPP = """
k = async_compile.cpp_pybinding([], '''
extern "C" void kernel(const int64_t* in_ptr0, {}* out_ptr0)
{}
    atomic_add(&out_ptr0[static_cast<int64_t>(tmp0)], tmp2);
''')
"""
LIBRARY_CALLS = """
import torch
from torch._inductor.codecache import PyCodeCache

watch, found = variation.VariationWatch(), []
other_bits = "x + torch.are_deterministic_algorithms_enabled()"
for result in ("aten.put_(x, torch.tensor([0]), x[:1].clone())", f"aten.clone({other_bits})", "aten.add_(x, 1)"):
    watch.begin()
    source = f"import torch; aten = torch.ops.aten\\ndef call(args): x = args.pop(); return [{result}]"
    module = PyCodeCache.load(source)
    found.append(watch.output_varies(module.call([torch.ones(2)])))
print(found, torch.are_deterministic_algorithms_enabled())
"""


def printed_by(script):
    """In a process of its own, to keep torch out of this one."""
    command = [sys.executable, "-c", f"from optrack.worker import variation\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_only_floats_added_from_several_threads_vary():
    parallel = "#pragma omp parallel"
    sources = [TRITON.format("fp32"), CPP.format("float", parallel)]
    sources += [TRITON.format("i64"), CPP.format("int64_t", parallel), CPP.format("float", "")]
    script = f"print([variation.adds_floats_atomically(source) for source in {sources!r}])"
    assert printed_by(script) == str([True, True, False, False, False])


def test_torchs_own_kernels_vary_where_it_says_so():
    assert printed_by(LIBRARY_CALLS) == "[True, True, False] False"


def test_a_case_owes_nothing_to_its_neighbours_or_the_shell(optrack, monkeypatch):
    cases = ["dot:float32:0", "meshgrid_variadic_tensors:float32:0", "mm:float32:0", "vdot:float32:0"]

    def evidence(run, case):
        result = optrack("show", run, case, "--json").json["results"][0]
        return [result[name] for name in ("kernels", "inputs_hash", "output_hash")]

    # These two seeds put {"xy", "ij"} in different orders.
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert optrack("run", *cases, *QUICK, "-j", 1).code == 0
    assert not any(result["output_varies"] for result in results_of(optrack).values())
    monkeypatch.setenv("PYTHONHASHSEED", "4")
    assert optrack("run", cases[1], cases[-1], *QUICK, "-j", 1).code == 0
    for case in (cases[1], cases[-1]):
        assert evidence(1, case) == evidence(2, case)
    assert "vdot" in str(evidence(1, "vdot:float32:0")) and "vdot" not in str(evidence(1, "dot:float32:0"))
