"""Two identical timed replays must report no slower kernel, and a kernel that does 10% more work must be found.

It needs a GPU with its torch and Triton, or for `--device opencl` Intel's Triton and an OpenCL device.
"""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import optrack
from optrack.model.timings import chance
from optrack.present.statistics import headline, row, totals
from optrack.store import launches

BLOCK = 128
#: Programs and steps, for about 50 µs on an H100. A CPU needs longer to stand out from its scheduler's noise.
#: With a tenth more steps the loop still unrolls alike.
SIZES = {"cuda": (128, 6_400), "opencl": (8, 12_800)}
STARTED = time.perf_counter()


@triton.jit
def churn(x, out, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    """Each step waits for the one before, so the time goes with their number."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i)
    for _ in range(STEPS):
        value = value * 1664525 + 1013904223
        value = value ^ (value >> 15)
    tl.store(out + i, value)


def say(*words):
    print(f"[{time.perf_counter() - STARTED:5.1f} s]", *words, flush=True)


class Told(optrack.Progress):
    note = warn = staticmethod(say)


def target_for(device):
    if device == "opencl":
        from scripts.sample_kernels import target

        return target()
    driver, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    # Triton would ask torch, which takes seconds to import. 75 and 76 are the parts of the compute capability.
    statuses = [driver.cuInit(0)]
    statuses += [driver.cuDeviceGetAttribute(ctypes.byref(part), n, 0) for part, n in ((major, 75), (minor, 76))]
    if any(statuses):
        sys.exit(f"The CUDA driver answered {statuses}.")
    return GPUTarget("cuda", 10 * major.value + minor.value, 32)


def write_launch(folder, target, programs, steps):
    signature = {"x": "*i32", "out": "*i32", "STEPS": "constexpr", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(churn, signature, {"STEPS": steps, "BLOCK": BLOCK})
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TRITON_CACHE_DIR=cache):
        triton.compile(source, target=target, options={"num_warps": 4})
        shutil.copytree(next(Path(cache).glob("*/churn.ttir")).parent, folder)
    value = x = np.arange(programs * BLOCK, dtype=np.int32)
    for _ in range(steps):
        value = value * np.int32(1664525) + np.int32(1013904223)
        value ^= value >> 15
    for name, array in {"0.before": x, "0.after": x, "1.before": np.zeros_like(x), "1.after": value}.items():
        (folder / name).write_bytes(array.tobytes())
    args = [{"buffer": number, "offset": 0, "dtype": "int32"} for number in range(2)]
    (folder / "launch.json").write_text(json.dumps({"kernel": "churn", "grid": [programs, 1, 1], "args": args}))
    say(f"wrote {folder.name}: {steps:,} steps for {target.backend}")


def spread(samples):
    low, middle, high = statistics.quantiles(samples, n=4)
    quartiles = f"quartiles {low:.2f} and {high:.2f}, range {min(samples):.2f} to {max(samples):.2f}"
    return f"median {middle:.2f} µs of {len(samples)} samples, {quartiles}"


def replay(db, folder, device):
    (run,) = db.run(optrack.Options(replay=folder, time=True, device=device, jobs=1), progress=Told()).runs
    (result,) = db.results(run)
    if not (timing := launches.timings(db.store, run.id).get(result.case)):
        sys.exit(f"{run.title} timed nothing ({run.stopped}): {db.details(run, result)}")
    say(f"{run.title}, {folder.name}: {result.outcome}, {spread(timing.samples)}")
    return run


def slower_kernels(db, base, new):
    db.measure_kernels(base, new, progress=Told())
    found = db.compare_kernels(base, new)
    say(f"{base.title} → {new.title}. {headline(found)}")
    for line in [*(" ".join(row(pair)[:3]) for pair in found.kernels), *totals(found)]:
        print(f"  {line}")
    for change in found.times:
        print(f"  between the runs: p = {chance(change.before.samples, change.after.samples):.2g}")
        if change.fresh and change.fresh.base_samples:
            print(f"  in turns, base: {spread(change.fresh.base_samples)}")
        if change.fresh:
            print(f"  timed again, new: {spread(change.fresh.samples)}")
    return found.speeds["slower"] + found.speeds["maybe_slower"], found.speeds["slower"]


def measure(device, steps, folder):
    target, programs = target_for(device), SIZES[device][0]
    write_launch(folder / "plain", target, programs, steps)
    write_launch(folder / "planted", target, programs, steps * 11 // 10)
    with optrack.Database(folder / "bench.db") as db:
        first, second, third = (replay(db, folder / name, device) for name in ("plain", "plain", "planted"))
        (false_alarms, _), (_, found) = slower_kernels(db, first, second), slower_kernels(db, first, third)
    say(f"Identical runs: {false_alarms} slower (0 wanted). Planted slowdown: {found} slower (1 wanted).")
    return (false_alarms, found) == (0, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=SIZES)
    parser.add_argument("--steps", type=int, help="The length of the kernel's loop, which sets its time.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is then left.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := arguments.keep or Path(name)).mkdir(exist_ok=not arguments.keep)
        sys.exit(not measure(arguments.device, arguments.steps or SIZES[arguments.device][1], folder.resolve()))
