"""What the files in Intel's bug reports say of a module, in the words of Triton's metadata."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from optrack.backends import spirv

RUNNER_FILE = "args_data.json"
#: ocloc takes any device by its PCI id, but people know these by name.
_DEVICE_NAMES = {0xBD5: "pvc", 0xBDA: "pvc"}


def runner_metadata(described: Mapping[str, Any]) -> dict[str, Any]:
    """From SPIRVRunner's description of a launch."""
    kept = {key: described.get(key) for key in ("build_flags", "num_warps", "threads_per_warp")}
    return {**kept, "name": described.get("kernel_name"), "shared": described.get("shared_memory")}


def described_beside(stem: str, module: bytes, read: Callable[[str], bytes | None]) -> Mapping[str, Any]:
    """From one of IGC's shader dumps, or a folder for SPIRVRunner."""
    if re.fullmatch(r"OCL_asm[0-9a-f]{16}", stem):
        options, command = ((read(f"{stem}_{part}.txt") or b"").decode(errors="replace") for part in ("options", "cmd"))
        # Its product family, PCI id and revision.
        device = re.search(r"-device 0x[0-9a-f]+\.(0x[0-9a-f]{1,4})\.", command)
        arch = device and _DEVICE_NAMES.get(number := int(device[1], 16), f"{number:#06x}")
        return {"name": spirv.entry_point(module), "build_flags": options.strip("\0"), "arch": arch}
    try:
        described = json.loads(read(RUNNER_FILE) or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its flags are unknown, because {RUNNER_FILE} cannot be read ({error})") from error
    return (
        runner_metadata(described) if isinstance(described, dict) and described.get("spv_name") == f"{stem}.spv" else {}
    )
