"""What a replay worker is told, of its device and of each launch."""

import base64
from collections.abc import Mapping

from optrack.model.launches import METADATA, OPENCL, WITNESS, Launch
from optrack.runner.detect.devices import Device


def encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def details_of(launch: Launch, contents: Mapping[str, bytes], code: bytes) -> dict[str, object]:
    """A launch that is being recorded has no digests yet."""

    def side(name: str) -> list[str]:
        return [encoded(contents[key]) for number in range(launch.buffers) if (key := f"{number}.{name}") in contents]

    return {
        **{"kernel": launch.kernel, "grid": launch.grid, "args": launch.args, "made_up": launch.made_up},
        **{"code": encoded(code), METADATA: encoded(contents[METADATA])},
        **dict(zip(("before", "after"), map(side, launch.sides), strict=True)),
        "witness": {part: encoded(contents[key]) for part, key in WITNESS.items() if key in contents},
    }


def setup_for(device: Device, stage: str) -> dict[str, object]:
    if device.backend.simulates:
        return {"stage": stage, "device": "simulated", "device_index": []}
    if device.kind == "cpu":
        # A suite that launches SPIR-V with no GPU does so through OpenCL, which has its own name for the device.
        return {"stage": stage, "device": OPENCL, "device_index": [], "device_name": None}
    # A GPU is chosen by its mask.
    return {"stage": stage, "device": device.kind, "device_index": [] if device.backend.is_gpu else [device.index]}
