"""Replays one launch folder without optrack. It exits with 1 if the memory is not as it was recorded.

Usage: python -m replayer.replay cuda|xpu|opencl[:N] FOLDER CODE

CODE is a native binary, or SPIR-V for the driver to build.
"""

import importlib
import json
import sys
from pathlib import Path

from .verdict import replay

if len(sys.argv) != 4:
    sys.exit(__doc__)
(kind, *index), folder, code = sys.argv[1].split(":"), Path(sys.argv[2]), Path(sys.argv[3])
launch = json.loads((folder / "launch.json").read_bytes())
device = importlib.import_module(f".{kind}", __package__).DEVICE(*map(int, index))
metadata = json.loads((folder / f"{launch['kernel']}.json").read_bytes())
numbers = range(len(list(folder.glob("*.before"))))
before, after = ([(folder / f"{number}.{side}").read_bytes() for number in numbers] for side in ("before", "after"))
kernel = device.load(launch["kernel"], code.read_bytes(), metadata)
verdict = replay(device, kernel, launch["grid"], launch["args"], before, after)
print(f"{verdict['outcome']} on {device.name}", verdict["message"], sep="\n")
sys.exit(verdict["outcome"] != "pass")
