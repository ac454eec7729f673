"""A recording has every kernel and none of the user's data. The kernels are real, and run on the simulated XPU."""

import json
import shlex
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from real import outcomes_of, write

pytestmark = [pytest.mark.tools, pytest.mark.torch]

PACE = ("-j", 1, "--confirm", 1)
KERNELS = """
    import torch, triton, triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (1024, 256)], key=["n"])
    @triton.jit
    def shift(x, out, by, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, i < n) + by, i < n)

    @triton.jit
    def look_up(table, tokens, out, stride):
        i = tl.arange(0, 32)
        tl.store(out + i, tl.load(table + tl.load(tokens + i) * stride))

    def shifted(x, by):
        out = torch.empty_like(x)
        shift[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, by, x.numel())
        return out

    def private(dtype):
        return torch.frombuffer(bytearray(b"PRIVATE!" * 512), dtype=dtype).clone().to("xpu")
"""
PROGRAM = """
    for step in range(6):
        shifted(private(torch.float32), step / 2)
    print(shifted(torch.randn(5 << 20, device="xpu"), 0.5).sum())
    look_up[(1,)](torch.randn(256, device="xpu"), private(torch.uint8), torch.empty(32, device="xpu"), 2)
"""
#: It turns additions into subtractions, in whatever process builds a kernel.
BAD_DRIVER = """
    import pyopencl
    from launches import subtracting

    build = pyopencl.Program.__init__
    pyopencl.Program.__init__ = lambda self, context, module: build(self, context, subtracting(module))
"""


@pytest.fixture
def script(xpu_sim, opencl, monkeypatch, tmp_path):
    """Gives the options that check a program. A sitecustomize.py in the current folder takes effect."""
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parent.parent}")
    return lambda source: ("--script", write("train.py", KERNELS + source), *xpu_sim, *PACE)


def stored_texts():
    with closing(sqlite3.connect("results.db")) as connection:
        return [zlib.decompress(content) for (content,) in connection.execute("SELECT content FROM texts")]


def flips_of(reply):
    return sorted(flip["case"].partition("@")[0] for flip in reply.json["flips"])


def test_made_up_values_go_from_the_check_to_a_ticket(optrack, script):
    cases = script(PROGRAM)
    recorded = optrack("check", "--accept", *cases)
    assert (recorded.code, "holds 3 launches, from 1 of its 1 case.\n" in recorded.out) == (0, True), recorded.out
    assert [text[:40] for text in stored_texts() if b"PRIV" in text or len(text) > 1 << 20] == []
    assert (optrack("check", "--quick", *cases).code, outcomes_of(optrack, 2)) == (0, {})
    assert optrack("run", "--replay", 1, "--device", "opencl", "--time", "-j", 1).code == 0
    assert "?" not in [line.split()[1] for line in optrack("kernels", "latest").out.splitlines() if "kernel/" in line]

    write("sitecustomize.py", BAD_DRIVER)
    quick = optrack("check", "--quick", *cases, "--json")
    assert (quick.code, flips_of(quick)) == (1, ["launch/shift"] * 2)
    for flip in quick.json["flips"]:
        if "part of the buffer" in optrack("show", "latest", flip["case"]).out:
            large = flip["case"]
    assert optrack("bundle", "latest", large, "-o", "ticket", "--json").json["reproduced"] is True
    assert "real values" not in Path("ticket/ticket.md").read_text()
    assert sum(file.stat().st_size for file in Path("ticket/launch").iterdir()) < 1 << 20
    assert optrack("reduce", "latest", large, "-o", "reduced").code == 0
    assert json.loads(Path("reduced/launch/launch.json").read_text())["grid"] == [1, 1, 1]
    Path("sitecustomize.py").unlink()
    for folder in ("ticket", "reduced"):
        assert optrack("run", "--replay", f"{folder}/launch", "--device", "opencl", "-j", 1).code == 0


def test_real_values_are_kept_on_request_and_their_ticket_says_so(optrack, script):
    cases = script(PROGRAM.replace("5 << 20", "(4 << 20) + 1"))
    assert optrack("check", "--accept", "--keep-values", "--no-record", *cases).code == 2
    # Four of the steps are kept, and the large launch has a recipe.
    assert "holds 6 launches" in optrack("check", "--accept", "--keep-values", *cases).out
    assert any(b"PRIVATE!" * 512 in text for text in stored_texts())
    write("sitecustomize.py", BAD_DRIVER)
    optrack("run", "--replay", 1, "--device", "opencl", "-j", 1)
    failed = [case for case, outcome in outcomes_of(optrack).items() if outcome == "fail"]
    small = next(case for case in failed if "part of the buffer" not in optrack("show", "latest", case).out)
    optrack("bundle", "latest", small, "-o", "ticket")
    assert "holds real values of your tensors" in Path("ticket/ticket.md").read_text().splitlines()[2]


#: Each index is good, and most of those that lie between them lead far outside the process's memory.
WILD_INDICES = """
    @triton.jit
    def odd_ones_go_far(table, places, out):
        i = tl.arange(0, 32)
        place = tl.load(places + i)
        tl.store(out + i, tl.load(table + place + (place % 2 << 50)))

    @triton.jit
    def only_one_is_good(table, place, out):
        tl.store(out, tl.load(table + (tl.load(place) - 37 << 50)))

    table, out = torch.arange(64.0, device="xpu"), torch.empty(32, device="xpu")
    odd_ones_go_far[(1,)](table, torch.tensor([0, 8, 4, 2] * 8, device="xpu"), out)
    only_one_is_good[(1,)](table + 5, torch.tensor([37], device="xpu"), out)
    assert out[:4].tolist() == [5, 8, 4, 2]
    shifted(table, 1.0)
"""


def test_a_kernel_that_faults_on_made_up_values_harms_nothing(optrack, script):
    cases = script(WILD_INDICES)
    recorded = optrack("check", "--accept", *cases)
    assert (recorded.code, outcomes_of(optrack)) == (0, {"train.py::main": "pass"})
    assert "holds 2 launches" in recorded.out and "1 that fault or hang on made-up values" in recorded.out
    assert (optrack("check", "--quick", *cases).code, outcomes_of(optrack, 2)) == (0, {"train.py::main": "pass"})


#: Triton cuts a name this long short for its files.
IN_A_CHILD = f"""
    import subprocess, sys

    @triton.jit
    def {"long_" * 60}(x):
        tl.store(x, tl.load(x) + 1)

    if sys.argv[1:]:
        {"long_" * 60}[(1,)](torch.compile(lambda x: x + x * x)(torch.rand(64, device="xpu")))
    else:
        subprocess.run([sys.executable, __file__, "child"], check=True)
"""


def test_the_launches_of_a_child_vouch_for_its_graph_and_name_the_kernel_that_spoils_it(optrack, script):
    cases = script(IN_A_CHILD)
    assert "holds 2 launches, from 1 of its 2 cases.\n" in optrack("check", "--accept", *cases).out
    quick = optrack("check", "--quick", *cases)
    assert (quick.code, "Compared 2 of 2 cases" in quick.out, outcomes_of(optrack, 2)) == (0, True, {}), quick.out
    write("sitecustomize.py", BAD_DRIVER)
    full = optrack("check", *cases)
    assert (full.code, "these kernels go wrong: triton_poi_fused_add_mul_0." in full.out) == (1, True), full.out
    (launch,) = (case for case in outcomes_of(optrack) if case.startswith("launch/long_"))
    assert optrack("bundle", "latest", launch, "-o", "ticket", "--json").json["reproduced"] is True


def test_a_hand_written_kernel_gets_its_verdict_in_a_full_check(optrack, script):
    """The program has other data and another seed each time, and the bug is in Triton's part of the work."""
    cases = script("""
    import os, random
    if os.path.exists("bad-triton"):
        shift.fn._unsafe_update_src(shift.fn.src.replace("+ by", "- by"))
    print(shifted(torch.randn(5000, device="xpu") * 4 ** random.random(), 1 + random.random()).sum())
    """)
    assert optrack("check", "--accept", *cases).code == optrack("check", *cases).code == 0
    write("bad-triton", "")
    failed = optrack("check", *cases, "--json")
    assert (failed.code, flips_of(failed)) == (1, ["launch/shift"])
    rerun = optrack("flips").out.partition("rerun:")[2].splitlines()[0]
    assert optrack(*shlex.split(rerun)[1:]).code == 1
    launch = failed.json["flips"][0]["case"]
    assert optrack("bundle", 3, launch, "-o", "ticket", "--json").json["reproduced"] is True
    # A change that was meant is accepted, and the kernel is then held to its new values.
    optrack("baseline", "accept", 3, "--force")
    meant = optrack("check", *cases)
    assert meant.code == 0, meant.out


def test_a_hand_written_kernel_that_now_writes_too_far_is_not_taken_for_gone(optrack, script):
    cases = script("""
    import os
    if os.path.exists("bad-triton"):
        shift.fn._unsafe_update_src(shift.fn.src.replace("+ by, i < n", "+ by, i <= n"))
    print(shifted(torch.randn(1000, device="xpu"), 1.0).sum())
    """)
    assert optrack("check", "--accept", *cases).code == 0
    write("bad-triton", "")
    lost = optrack("check", *cases)
    assert (lost.code, "launch/shift@" in lost.out) == (3, True), lost.out
