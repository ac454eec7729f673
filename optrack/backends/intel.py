"""Intel's GPUs."""

from optrack.backends.intel_masks import MASK, SELECTOR, one_gpu
from optrack.backends.intel_stack import debug_keys, driver_stack, oneapi_stack
from optrack.backends.interface import Backend, Dumps
from optrack.backends.ocloc import DISASSEMBLER, OCLOC
from optrack.backends.spirv_tools import SPIRV
from optrack.backends.zebin import VERSION_LINE

_LEVEL_ZERO_ERROR = r"(?:L0 runtime error|Triton Error \[ZE\](?: \S+:\d+)?): "


def _result_codes(*codes: int) -> str:
    """torch prints a ze_result_t in bare hex; Triton prints it with 0x as it loads, and in decimal as it launches."""
    return rf"{_LEVEL_ZERO_ERROR}(?:{'|'.join(f'(?:0x)?{code:x}|{code}' for code in codes)})\b"


BACKEND = Backend(
    device="xpu",
    binary_suffix="zebin",
    model_names=r"\bIntel\b.*\b(GPU|Graphics|Arc)\b|\bArc\b",
    never_falls_back=True,
    skip_platforms=("xpu",),
    versions=lambda installation: {
        **driver_stack(installation.env),
        **oneapi_stack(installation.probe.get("libraries", {})),
    },
    masks=(MASK,),
    one_gpu=one_gpu,
    cache_controls={"NEO_CACHE_PERSISTENT": "0", "SYCL_CACHE_PERSISTENT": "0"},
    cache_folders=("NEO_CACHE_DIR", "SYCL_CACHE_DIR"),
    toggles=(
        r"(IGC|NEO|SYCL|UR|ZE|ZES|ZET|ZEX|DNNL|ONEDNN)_\w+",
        "NEOReadDebugKeys",
        "OverrideDefaultFP64Settings",
        "ONEAPI_PVC_SEND_WAR_WA",
    ),
    other_toggles=debug_keys,
    below_inductor=(r"(IGC|NEO|SYCL|UR|ZES|ZET|TRITON_INTEL_PREDICATED)(_\w+)?", "NEOReadDebugKeys"),
    below_triton=(r"(IGC|NEO)_\w+", "NEOReadDebugKeys"),
    places=(MASK, SELECTOR),
    errors={
        "oom": rf"OUT_OF_\w+_MEMORY|{_result_codes(0x70000002, 0x70000003)}",
        "compile_error": "(?:MODULE|PROGRAM)_(?:BUILD|LINK)_FAILURE|ocloc`? failed|IGC: Internal Compiler Error"
        # Only in torch's words: in Triton's, a number with no build log has always been a driver_error.
        f"|(?=L0 runtime){_result_codes(0x70000004, 0x70000005)}",
        "driver_error": r"\b(?:UR|ZE)_RESULT_ERROR_\w+|\bPI_ERROR_\w+|Native API failed|level_zero backend failed"
        rf"|\bUR (?:error|backend failed)\b|{_LEVEL_ZERO_ERROR}",
    },
    kernel_log=r"\b(?:i915|xe)\b|\bGuC\b|GPU HANG|Fence expiration",
    stages=(SPIRV,),
    # A zebin also embeds the SPIR-V and the build options that it was made from.
    skipped_sections=(".spv", ".misc", ".visaasm"),
    section_noise={".ze_info": VERSION_LINE},
    disassemblers=(DISASSEMBLER,),
    compiler=OCLOC,
    dumps=Dumps(
        "SPIRVRunner and IGC dumps",
        ("spirv-runner", "igc"),
        {
            # Triton up to 3.7.1 takes the folder in the first, and later versions use the other two.
            "TRITON_XPU_DUMP_SPIRV_KERNEL_ARGS": "{}/spirv-runner",
            "TRITON_XPU_ENABLE_DUMP_SPIRV_KERNEL_ARGS": "1",
            "TRITON_XPU_DUMP_SPIRV_KERNEL_ARGS_DIR": "{}/spirv-runner",
            # Inductor's own launcher would go round Triton's, which does the dumping.
            "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
            "IGC_ShaderDumpEnable": "1",
            "IGC_DumpToCustomDir": "{}/igc",
        },
        script="intel_dumps.py",
    ),
)
