"""Launch folders of real kernels, with NumPy's answers as their memory after."""

import json
import shutil
from pathlib import Path

import numpy as np

OP_FADD, OP_FSUB = 129, 131


def launch_folder(folder, cache, kernel, programs, inputs, expected, n):
    folder = Path(folder)
    shutil.copytree(next(cache.glob(f"*/{kernel}.ttir")).parent, folder)
    arrays = [*((array, array) for array in inputs), (np.zeros_like(expected), expected)]
    args = []
    for number, (before, after) in enumerate(arrays):
        (folder / f"{number}.before").write_bytes(before.tobytes())
        (folder / f"{number}.after").write_bytes(after.tobytes())
        args.append({"buffer": number, "offset": 0, "dtype": str(after.dtype), "shape": list(after.shape)})
    described = {"kernel": kernel, "grid": [programs, 1, 1], "args": [*args, {"value": n, "type": "i32"}]}
    (folder / "launch.json").write_text(json.dumps(described))
    return folder


def add_launch(folder, cache, n=2800):
    x, y = np.random.default_rng(0).standard_normal((2, 28, 100), np.float32)
    return launch_folder(folder, cache, "add", 3, [x, y], x + y, n)


def subtracting(module):
    """The same SPIR-V, with each addition of floats turned into a subtraction."""
    words, at = np.frombuffer(module, np.uint32).copy(), 5
    while at < len(words):
        if words[at] & 0xFFFF == OP_FADD:
            words[at] += OP_FSUB - OP_FADD
        at += int(words[at] >> 16)
    return words.tobytes()
