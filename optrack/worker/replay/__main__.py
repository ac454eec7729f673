"""Replays one launch folder without optrack. It exits with 1 if the memory is not as it was recorded.

Usage: python -m replayer.replay cuda|xpu|opencl[:N] FOLDER CODE

CODE is a native binary, or SPIR-V for the driver to build.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from .made_up import MadeUp
from .memory import Values
from .verdict import Launch, replay

if len(sys.argv) != 4:
    sys.exit(__doc__)
(kind, *index), folder, code = sys.argv[1].split(":"), Path(sys.argv[2]), Path(sys.argv[3])
launch = json.loads((folder / "launch.json").read_bytes())
device = importlib.import_module(f".{kind}", __package__).DEVICE(*map(int, index))


def load(code: Path, metadata: Path) -> Any:
    return code.exists() and device.load(launch["kernel"], code.read_bytes(), json.loads(metadata.read_bytes()))


made_up = (folder / "0.recipe").exists()
sides = ("recipe", "digest") if made_up else ("before", "after")
numbers = range(len(list(folder.glob(f"*.{sides[0]}"))))
memory = ([(folder / f"{number}.{side}").read_bytes() for number in numbers] for side in sides)
recorded = (MadeUp if made_up else Values)(launch["args"], *memory)
verdict = replay(
    Launch(device, launch["grid"], launch["args"], recorded),
    load(code, folder / f"{launch['kernel'][:150]}.json") or sys.exit(f"There is no file {code}."),
    lambda: load(folder / "witness.code", folder / "witness.metadata"),
)
print(f"{verdict['outcome']} on {device.name}", verdict["message"], sep="\n")
sys.exit(verdict["outcome"] != "pass")
