"""AMD's GPUs, which a ROCm build of torch also calls cuda."""

from optrack.backends.interface import Backend, Stage

_AMDGCN_NOISE = ((r"(?m)^[ \t]*(\.loc|\.file|\.asciz|\.Ltmp\d+:).*\n", ""), (r"(?m)[ \t]+; .*$", ""))
BACKEND = Backend(
    device="cuda",
    binary_suffix="hsaco",
    model_names=r"\b(AMD|Radeon)\b",
    probe_flag="rocm",
    versions=lambda installation: {"runtime": installation.probe["runtime"]},
    driver_file=("/sys/module/amdgpu/version", "(.+)"),
    masks=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    cache_folders=("MIOPEN_CUSTOM_CACHE_DIR",),
    toggles=(r"(AMDGCN|HSA)_\w+",),
    below_inductor=(r"AMDGCN(_\w+)?",),
    errors={
        "driver_error": r"HIP(?: driver)? error|\b(?:miopenStatus|hipError)[A-Z]|MIOpen Error|\bHSA_STATUS_ERROR"
        r"|\b(?:HIP(?:BLAS|SOLVER|SPARSE)|roc(?:blas|sparse))_(?:STATUS|status)_\w+|hipFFT error"
    },
    kernel_log=r"\b(?:amdgpu|kfd)\b",
    stages=(Stage("amdgcn", "AMDGCN", _AMDGCN_NOISE, lexer="gas"),),
)
