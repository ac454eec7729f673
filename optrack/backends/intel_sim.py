"""An Intel GPU that is simulated on the CPU. Its compilers are the real ones."""

from typing import Any

from optrack.backends.interface import Backend
from optrack.backends.ocloc import OCLOC
from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM

DEFAULT_ARCH = "pvc"
# The figures are those that torch's collect_env prints in public bug reports from these cards. `architecture` is the
# IP version that `ocloc ids` gives, and the extensions are those of `ocloc query CL_DEVICE_EXTENSIONS`.
_COMMON: dict[str, Any] = {
    "vendor": "Intel(R) Corporation",
    "platform_name": "optrack's simulation",
    "type": "gpu",
    # An LTS driver. For a later one, Triton would use instructions that the OpenCL runtime for CPUs lacks.
    "driver_version": "1.6.33578+51",
    "local_mem_size": 128 << 10,
    "memory_bus_width": 64,
    "max_work_group_size": 1024,
    "max_num_sub_groups": 64,
    "sub_group_sizes": [16, 32],
    "is_integrated_gpu": False,
    "has_fp16": True,
    "has_fp64": True,
    "has_atomic64": True,
    "has_bfloat16_conversions": True,
    "has_subgroup_matrix_multiply_accumulate": True,
    "has_subgroup_matrix_multiply_accumulate_tensor_float32": False,
    "has_subgroup_2d_block_io": True,
}
_MODELS: dict[str, dict[str, Any]] = {
    "pvc": {
        "name": "Data Center GPU Max 1100",
        "device_id": 0xBDA,
        "version": "12.60.7",
        "gpu_subslice_count": 56,
        "gpu_eu_count": 448,
        "total_memory": 49136 << 20,
        "last_level_cache_size": 192 << 20,
        "memory_clock_rate": 3200,
    },
    "bmg": {
        "name": "Arc Pro B60",
        "device_id": 0xE211,
        "version": "20.1.0",
        "gpu_subslice_count": 20,
        "gpu_eu_count": 160,
        "total_memory": 24480 << 20,
        "last_level_cache_size": 18 << 20,
        "memory_clock_rate": 2400,
    },
    "dg2": {
        "name": "Arc A770",
        "device_id": 0x56A0,
        "version": "12.55.8",
        "gpu_subslice_count": 32,
        "gpu_eu_count": 512,
        "total_memory": 15473 << 20,
        "max_num_sub_groups": 128,
        "sub_group_sizes": [8, 16, 32],
        "has_fp64": False,
        "has_subgroup_2d_block_io": False,
        # These are from other public reports: the first of an A750, which has the same chip, and the others of A770s.
        "local_mem_size": 64 << 10,
        "last_level_cache_size": 16 << 20,
        "memory_clock_rate": 2000,
    },
}


def properties_of(arch: str | None) -> dict[str, Any]:
    """As torch.xpu gives them, with those that Intel's Triton adds to its target."""
    if (arch := arch or DEFAULT_ARCH) not in _MODELS:
        *others, last = _MODELS
        raise InputError(f"With --device {XPU_SIM}, --arch takes {', '.join(others)} or {last}, and not {arch!r}.")
    known = _COMMON | _MODELS[arch]
    major, minor, revision = map(int, known["version"].split("."))
    return known | {
        "name": f"simulated Intel {known['name']} ({arch})",
        "arch": arch,
        "architecture": major << 30 | minor << 22 | revision << 8,
        "max_compute_units": known["gpu_eu_count"],
        "__intel_already_queried_extensions__": True,
        "has_2d_block_io": known["has_subgroup_2d_block_io"],
        "has_bfloat16_conversion": known["has_bfloat16_conversions"],
    }


#: Its toggles, errors and stages are those of Intel's backend, which apply whatever the device is.
BACKEND = Backend(
    device=XPU_SIM,
    simulates="xpu",
    skip_platforms=("xpu",),
    binary_suffix="zebin",
    memory_per_worker=2 << 30,
    compiler=OCLOC,
)
