"""Recording and replaying through NVIDIA's driver. These need an NVIDIA GPU, and are skipped without one."""

import json
from pathlib import Path

import pytest
from real import outcomes_of, ptxas_wrapper, results_of, suite, write

from optrack import Database
from optrack.kernels import launch_folder
from optrack.runner.replay.sources import of_run

pytestmark = pytest.mark.gpu

CASES = [f"{op}:float32:1" for op in ("add", "addcmul", "mul", "cumsum", "softmax", "lerp")] + ["argmax:int64:3"]
MODEL = """
import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda()
model = torch.compile(layer)
for _ in range(2):
    model(torch.randn(2, 16, 64, device="cuda")).square().mean().backward()
assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())
"""
HAND_WRITTEN = """
import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"BLOCK": block}, num_warps=block // 64) for block in (128, 512)], key=["n"])
@triton.jit
def scale(x, out, factor, flip, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * tl.where(flip, -factor, factor), i < n)

@triton.jit
def total(x, out):
    tl.atomic_add(out, tl.sum(tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))))

@triton.jit
def wait_for(flag, steps):
    while tl.load(flag, volatile=True) < steps:
        pass
    tl.store(flag, 0)

both = torch.randn(2, 5000, device="cuda", dtype=torch.bfloat16)
scale[lambda meta: (triton.cdiv(5000, meta["BLOCK"]),)](both[1], both[0], 0.5, True, 5000)
assert torch.equal(both[0], both[1] * -0.5)
total[(4096,)](torch.rand(4096 * 128, device="cuda", dtype=torch.float64), torch.zeros(1, device="cuda").double())
wait_for[(1,)](torch.full((1,), 7, device="cuda"), 7, num_warps=1)
"""
#: LLVM fuses most products and sums itself, which leaves ptxas nothing to decide.
FUSED_BY_PTXAS = """
import torch, triton, triton.language as tl

@triton.jit
def square_less(x, y, out):
    i = tl.arange(0, 256)
    code: tl.constexpr = "{ .reg .f32 t; mul.f32 t, $1, $1; sub.f32 $0, t, $2; }"
    tl.store(out + i, tl.inline_asm_elementwise(code, "=f,f,f", [tl.load(x + i), tl.load(y + i)], tl.float32, True, 1))

@pytest.mark.parametrize("fill", ["ones", "randn"])
def test_one_rounding(fill):
    torch.manual_seed(0)
    x = getattr(torch, fill)(256, device="cuda")
    out = torch.empty_like(x)
    square_less[(1,)](x, x * x, out)
    torch.testing.assert_close(out, (x.double() ** 2 - x * x).float(), rtol=0, atol=0)
"""


DESCRIPTORS = """
import torch, triton, triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def given(a, b, out):
    row = tl.program_id(0) * 64
    out.store([row, 0], tl.dot(a.load([row, 0]), b.load([0, 0])).to(out.dtype) * 3)

@triton.jit
def own(x, out, rows):
    source, target = (tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [64, 64]),
                      tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [64, 64]))
    block = source.load([tl.program_id(0) * 64, 0])
    target.store([tl.program_id(0) * 64, 0], block * block)

triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
a, b, out = (torch.randn(rows, 64, device="cuda", dtype=torch.bfloat16) for rows in (1000, 64, 1000))
given[(16,)](*(TensorDescriptor.from_tensor(each, [64, 64]) for each in (a, b, out)))
own[(16,)](a.float(), out.float(), 1000)
"""
#: The last two launch their kernels where the recorder cannot see them.
OUT_OF_SIGHT = """
import torch

def compiled(**how):
    torch._dynamo.reset()
    function, x = torch.compile(lambda x: x * x + 3, **how), torch.arange(64.0, device="cuda")
    for _ in range(3):
        assert function(x).tolist() == [n * n + 3 for n in range(64)]

def test_0_plain():
    compiled()

def test_1_graph():
    compiled(mode="reduce-overhead")

def test_2_child():
    subprocess.run([sys.executable, "-c", "import test_it; test_it.compiled()"], cwd="suite", check=True)

def test_3_wrapper():
    compiled(options={"cpp_wrapper": True})
"""
NO_ASSERTION = """
import torch

print(torch.compile(lambda x: x * x)(torch.arange(64.0, device="cuda")).sum())
"""


def flips_of(reply):
    return {flip["case"]: flip["change"] for flip in reply.json["flips"]}


def test_recording_changes_nothing_and_every_stage_gives_the_same_bits(optrack):
    for record in ("--record", "--no-record"):
        assert optrack("run", *CASES, "--device", "cuda", "-j", 3, record).code == 0
    assert optrack("flips", 1, 2, "--drift", "--json").json["flips"] == []
    for stage in ("binary", "ptx", "ttir"):
        assert optrack("run", "--replay", 1, "--from", stage, "-j", 2).code == 0
        said = [(result["outcome"], result["message"] or "") for result in results_of(optrack).values()]
        assert len(said) >= len(CASES) and set(said) == {("pass", "")}


def test_quick_and_full_checks_name_the_same_cases_after_a_miscompile(optrack):
    check = ("check", *CASES, "--device", "cuda", "--confirm", 1, "-j", 3, "--json")
    assert optrack(*check, "--accept").code == 0
    broken = ptxas_wrapper("broken", r"""sed -i 's/\bmul\.f32/add.f32/' "$source" """)
    quick = optrack(*check, "--quick", *broken)
    assert (quick.code, flips_of(quick)["mul:float32:1"]) == (1, "regressed")
    assert "argmax:int64:3" not in outcomes_of(optrack)
    assert flips_of(optrack(*check, *broken)) == flips_of(quick)


def test_quick_and_full_checks_name_the_same_cases_under_a_real_ptxas_option(optrack):
    check = ("check", *suite(FUSED_BY_PTXAS), "--device", "cuda", "--confirm", 1, "-j", 2, "--json")
    assert optrack(*check, "--accept", "--keep-values").code == 0
    unfused = ptxas_wrapper("unfused", 'set -- --fmad=false "$@"')
    quick = flips_of(optrack(*check, "--quick", *unfused))
    assert list(outcomes_of(optrack)) == ["test_one_rounding[randn]"]
    assert quick == flips_of(optrack(*check, *unfused)) == {"test_it.py::test_one_rounding[randn]": "regressed"}


def test_launches_that_cannot_be_seen_make_their_cases_run_in_full(optrack):
    check = ("check", *suite(OUT_OF_SIGHT), "--device", "cuda", "--confirm", 1, "-j", 4)
    assert optrack(*check, "--accept").code == optrack(*check, "--quick").code == 0
    # The plain one runs too if it shared a worker with the wrapper.
    assert outcomes_of(optrack).keys() >= {"test_2_child", "test_3_wrapper"}


def test_a_script_with_no_assertion_is_vouched_for_and_fails_by_its_launch_and_its_graph(optrack):
    check = ("check", "--script", write("train.py", NO_ASSERTION), "--device", "cuda", "--confirm", 1, "--json")
    assert optrack(*check, "--accept").code == 0
    write("optrack.toml", "kernels.max_code_growth = 10")
    assert (optrack(*check, "--quick", "--from", "ttir").code, optrack(*check, "--quick").code) == (0, 0)
    assert outcomes_of(optrack) == {}
    quick = optrack(*check, "--quick", *ptxas_wrapper("broken", r"""sed -i 's/\bmul\.f32/add.f32/' "$source" """))
    assert (quick.code, [case[:7] for case in sorted(flips_of(quick))]) == (1, ["launch/", "train.p"])


def test_tensor_descriptors_and_scratch_memory(optrack):
    check = ("check", "--script", write("gemm.py", DESCRIPTORS), "--device", "cuda", "--confirm", 1)
    assert "holds 2 launches, from 1 of its 1 case.\n" in optrack(*check, "--accept").out
    broken = ptxas_wrapper("broken", r"""sed -i -E 's/\bmul(\.rn)?\.(f32|bf16)/add.\2/' "$source" """)
    failed = sorted(flips_of(optrack(*check, *broken, "--json")))
    assert [case.partition("@")[0] for case in failed] == ["launch/given", "launch/own"]
    # These are held to what Triton's own launcher made of the real values.
    assert "holds 2 launches" in optrack("run", *check[1:5], "--keep-values", "--label", "real").out
    assert optrack("run", "--replay", "real", "-j", 1).code == 0
    assert [result["message"] or "" for result in results_of(optrack).values()] == ["", ""]


def test_a_transformers_forward_and_backward_pass_replay(optrack):
    assert optrack("run", "--script", write("model.py", MODEL), "--device", "cuda").code == 0
    assert optrack("run", "--replay", 1, "-j", 2).code == 0
    names = {case.partition("@")[0] for case in outcomes_of(optrack)}
    assert any("backward" in name for name in names) and any("backward" not in name for name in names)


def test_hand_written_kernels_replay_and_faults_are_charged_to_their_launch(optrack):
    recorded = optrack("run", "--script", write("kernels.py", HAND_WRITTEN), "--device", "cuda", "--keep-values")
    assert recorded.code == 0 and "holds 3 launches, from 1 of its 1 case.\n" in recorded.out, recorded.out
    assert optrack("run", "--replay", 1, "-j", 1).code == 0
    atomics = [result for case, result in results_of(optrack).items() if case.startswith("launch/total")]
    assert "from one time to the next" in atomics[0]["message"]

    with Database("results.db") as db:
        sources = {each.launch.kernel: each for each in of_run(db.store, db.get_run(1).uid).by_case.values()}
        for name, kernel in {"good": "scale", "wild": "total", "hang": "wait_for"}.items():
            launch_folder.write(Path("launches", name), sources[kernel].launch, sources[kernel].read())
    Path("launches/hang/0.before").write_bytes(bytes(8))
    wild = json.loads(Path("launches/wild/launch.json").read_bytes())
    Path("launches/wild/launch.json").write_text(json.dumps({**wild, "grid": [2**23, 1, 1]}))
    assert optrack("run", "--replay", "launches", "-j", 1, "--timeout", 3).code == 1
    results = {case[7:].partition("@")[0]: result for case, result in results_of(optrack).items()}
    fates = {name: result["kind"] or result["outcome"] for name, result in results.items()}
    assert fates == {"scale": "pass", "total": "driver_error", "wait_for": "timeout"}
    assert optrack("bundle", "latest", results["total"]["case"], "-o", "ticket", "--json").json["reproduced"] is True
