"""Chooses the device, and the masks that give each worker one GPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optrack.model.errors import InputError, NoVerdict

_DEVICE = re.compile(r"auto|cpu|(cuda|xpu)(?::([0-9]{1,3}))?")
_MASK_NAMES = {"cuda": ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), "xpu": ("ZE_AFFINITY_MASK",)}


@dataclass(frozen=True)
class Device:
    kind: str
    name: str
    driver: str | None = None
    capabilities: Mapping[str, str] = field(default_factory=dict)
    #: For each GPU of this model, the variables that leave only it visible.
    masks: tuple[Mapping[str, str], ...] = ({},)
    #: Its place among the GPUs that the probe found.
    index: int = 0


def check_device(text: str) -> str:
    if not _DEVICE.fullmatch(text):
        raise InputError(f"Unknown device {text!r}. Choose auto, cpu, cuda[:N] or xpu[:N].")
    return text


def _first_match(pattern: str, path: str) -> str | None:
    file = Path(path)
    match = file.is_file() and re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return match[1].strip() if match else None


def _mask(kind: str, index: int, env: Mapping[str, str]) -> dict[str, str]:
    names = _MASK_NAMES[kind]
    name = next((name for name in names if env.get(name)), names[-1])
    # torch's index counts within a mask that is already set.
    return {name: env[name].split(",")[index].strip() if env.get(name) else str(index)}


def choose_device(wanted: str, probe: Mapping[str, Any], env: Mapping[str, str]) -> Device:
    kind, _, index = wanted.partition(":")
    gpus, built_for = probe["gpus"], probe["torch"] and probe["torch"]["built_for"]
    reason = f": {probe['gpu_error']}" if "gpu_error" in probe else ""
    if kind == "auto" and built_for == "xpu" and not gpus:
        raise NoVerdict(f"This is an XPU build of torch, but it finds no XPU{reason}. --device cpu tests the CPU.")
    if kind == "cpu" or (kind == "auto" and not gpus):
        return Device("cpu", _first_match(r"^model name\s*:(.*)", "/proc/cpuinfo") or "CPU")
    if not gpus:
        why = (
            f"torch finds none{reason}" if built_for == kind else f"the Python under test has no torch built for {kind}"
        )
        raise InputError(f"There is no {kind} device: {why}.")
    if int(index or 0) >= len(gpus):
        raise InputError(f"There is no {wanted}: the devices are 0 to {len(gpus) - 1}.")
    chosen = gpus[int(index or 0)]
    indices = [int(index)] if index else [n for n, gpu in enumerate(gpus) if gpu["name"] == chosen["name"]]
    masks = tuple(_mask(built_for, n, env) for n in indices) if len(gpus) > 1 else ({},)
    driver = chosen["driver"] or _kernel_driver(probe)
    return Device(built_for, chosen["name"], driver, chosen["capabilities"], masks, indices[0])


def _kernel_driver(probe: Mapping[str, Any]) -> str | None:
    """CUDA's and ROCm's device properties name no driver."""
    if probe.get("rocm"):
        return _first_match(r"(.+)", "/sys/module/amdgpu/version")
    return _first_match(r"^NVRM version:.*?(\d+\.\d+[\d.]*)", "/proc/driver/nvidia/version")
