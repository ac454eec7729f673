"""NVIDIA's GPUs, and their assembler, of which one Python may hold three."""

from collections.abc import Mapping
from typing import Any

from optrack.backends.interface import Backend, Disassembler, Installation, Stage
from optrack.backends.ptxas import PTXAS, ptxas_stack
from optrack.model.stack import Stack


def _versions(installation: Installation) -> Stack:
    users = ("inductor",) if installation.inductor_only else ("triton", "inductor")
    chosen = installation.probe.get("ptxas", {})
    programs = [chosen[user][installation.gpu_index] for user in users if user in chosen]
    return {"runtime": installation.probe["runtime"], **ptxas_stack(programs, installation.env)}


def _ptxas_in_use(probe: Mapping[str, Any], gpu_index: int) -> str:
    chosen = probe.get("ptxas", {})
    return next((chosen[user][gpu_index] for user in ("inductor", "triton") if user in chosen), PTXAS.program)


_PTX_NOISE = (
    (r"(?s)\n\s*\.section\s+\.debug_.*", "\n"),
    (r"(?m)^[ \t]*(\.loc|\.file|//|\$L__(tmp|func_begin|func_end)\d+:).*\n", ""),
    (r"(?m)[ \t]+// .*$", ""),
)
BACKEND = Backend(
    device="cuda",
    binary_suffix="cubin",
    model_names=r"\b(NVIDIA|Tesla)\b",
    versions=_versions,
    driver_file=("/proc/driver/nvidia/version", r"^NVRM version:.*?(\d+\.\d+[\d.]*)"),
    masks=("CUDA_VISIBLE_DEVICES",),
    cache_controls={"CUDA_CACHE_DISABLE": "1"},
    cache_folders=("CUDA_CACHE_PATH",),
    toggles=(r"(PTXAS|CUBLAS|DISABLE_(PTXAS|MMA))_\w+", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE"),
    below_inductor=(r"PTXAS(_\w+)?", "DISABLE_PTXAS_OPT", "CUDA_LAUNCH_BLOCKING"),
    places=("TRITON_PTXAS(_BLACKWELL)?_PATH",),
    errors={
        "compile_error": "PTXASError",
        "driver_error": r"(?:CUDA(?: driver)?|cuDNN|cuFFT) error|CU(?:BLAS|DNN|SOLVER|SPARSE)_STATUS_\w+",
    },
    kernel_log=r"\bNVRM\b|\bnvidia",
    stages=(Stage("ptx", "PTX", _PTX_NOISE, numbered=r"(%[a-z]+|\$L__BB\d+_)\d+", lexer="ptx"),),
    disassemblers=(Disassembler(("nvdisasm", "-c"), r"/\*[0-9a-f]{4,}\*/ *", least_lines=6),),
    compiler=PTXAS,
    compiler_in_use=_ptxas_in_use,
    compiler_variable="TRITON_PTXAS_PATH",
)
