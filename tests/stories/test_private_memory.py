"""Neither a database nor a ticket holds memory that a kernel had no use for. The kernels run on the OpenCL runtime."""

import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from launches import add_launch, subtracting
from real import outcomes_of, suite, write

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("opencl")]

SUITE = """
    import torch, triton, triton.language as tl, opencl_driver
    from sample_kernels import add

    def used_for(text, size=1024):
        return torch.frombuffer(bytearray((text * size)[: 4 * size]), dtype=torch.float32).clone()

    @triton.jit
    def through_scratch(x, scratch, out):
        i = tl.arange(0, 32)
        tl.store(scratch + i, tl.load(x + i) + 1)
        tl.debug_barrier()
        tl.store(out + i, tl.load(scratch + 31 - i))

    def test_rest_of_the_storage():
        data = used_for(b"PRIVATE-ROW")
        data[:32] = 1
        add[(1,)](data[:32], data[:32], data[64:96], 32, 1024)
        assert (data[64:96] == 2).all() and data[96:].equal(used_for(b"PRIVATE-ROW")[96:])

    def test_output_that_is_written_in_part_and_then_read():
        x, out = torch.ones(32), used_for(b"PRIVATE-OUTPUT")
        add[(1,)](x, x, out, 32, 1024)
        add[(1,)](out, out, x, 32, 1024)
        assert (x == 4).all()

    def test_scratch():
        through_scratch[(1,)](torch.ones(32), used_for(b"PRIVATE-SCRATCH"), torch.zeros(32), num_warps=1)

    def test_input_that_is_filled_in_part():
        x = used_for(os.environ["HF_TOKEN"].encode())
        x[:32] = 1
        add[(1,)](x, x, torch.zeros(32), 32, 1024)
"""
#: The last argument of `add` is how many elements it writes.
OVERRUN = """
    import struct, pyopencl

    set_arg, longer = pyopencl.Kernel.set_arg, {struct.pack("i", 32): struct.pack("i", 33)}
    pyopencl.Kernel.set_arg = lambda self, at, it: set_arg(self, at, longer[it] if type(it) is bytes else it)
"""


@pytest.mark.torch
def test_a_recording_holds_only_what_its_kernels_use(optrack, intel_triton, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_PRIVATE0123456789madeUpForThisTest")
    recorded = optrack("run", "--keep-values", *suite(SUITE), "-j", 1)
    assert (recorded.code, "holds 4 launches" in recorded.out) == (0, True), recorded.out
    assert "1 whose memory holds a secret" in recorded.out
    with closing(sqlite3.connect("results.db")) as connection:
        texts = [zlib.decompress(content) for (content,) in connection.execute("SELECT content FROM texts")]
    assert [text[-40:] for text in texts if b"PRIVATE" in text] == []

    replay = ("run", "--replay", 1, "--device", "opencl", "-j", 1)
    assert optrack(*replay).code == 0
    write("sitecustomize.py", OVERRUN)
    optrack(*replay)
    assert [outcome for case, outcome in outcomes_of(optrack).items() if "/add@" in case] == ["fail"] * 3


def test_a_ticket_is_blanked_although_its_recording_was_not(optrack, intel_kernels):
    folder = add_launch("launches", intel_kernels)
    good, private = (folder / "add.spv").read_bytes(), b"PRIVATE!" * 100
    for file in folder.glob("[012].*"):
        file.write_bytes(file.read_bytes() + private)
    # The output's view is longer than what is written, and some of it held the right values already.
    described = json.loads((folder / "launch.json").read_text())
    described["args"][2]["shape"] = [2900]
    (folder / "launch.json").write_text(json.dumps(described))
    (folder / "2.before").write_bytes((folder / "2.after").read_bytes()[:8000] + private * 5)
    (folder / "add.spv").write_bytes(subtracting(good))

    replay = ("--device", "opencl", "-j", 1)
    assert optrack("run", "--replay", folder, *replay).code == 1
    (case,) = outcomes_of(optrack)
    assert optrack("bundle", "latest", case, "-o", "ticket", "--json").json["reproduced"] is True
    assert [file.name for file in Path("ticket/launch").iterdir() if b"PRIV" in file.read_bytes()] == []
    assert np.array_equal(*(np.fromfile(f"{at}/0.before", "f4", 2800) for at in (folder, "ticket/launch")))
    Path("ticket/launch/add.spv").write_bytes(good)
    assert optrack("run", "--replay", "ticket/launch", *replay).code == 0
