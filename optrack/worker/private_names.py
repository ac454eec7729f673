"""Every name of torch, Triton and lit that the worker touches and that a new version is free to change."""

from __future__ import annotations

import pkgutil
from typing import Any

from . import faults
from .channel import Refusal

#: The worker refuses to start without it.
REQUIRED = "required"
#: Only some supported versions have it, and nothing is lost on the others.
OPTIONAL = ""

_INDUCTOR, _TESTING = "torch._inductor", "torch.testing._internal"
_TUNER = f"{_INDUCTOR}.runtime.triton_heuristics"
_TIMED = "autotuning is timed, and output bits may differ between two runs"
_BISECT = "`bisect --inductor` cannot work"
_VARIES = "an output that varies by itself may be taken for drift"
_WARM = "each worker's first case also pays for Inductor's start"
_PROBES = "each confirmation tries the C++ compiler's vector instructions again"
_GRAPHS = "a script's graphs cannot be held against eager"
#: Inductor's own launcher, as torch names it from 2.11 on and before that. torch 2.7 has none.
STATIC_LAUNCHERS = (
    f"{_INDUCTOR}.runtime.static_triton_launcher.StaticallyLaunchedTritonKernel",
    f"{_INDUCTOR}.runtime.static_cuda_launcher.StaticallyLaunchedCudaKernel",
)
#: Older versions have no graphs on XPU.
GRAPHS = ("torch.cuda.CUDAGraph", "torch.xpu.XPUGraph")
#: The functions in which autotuning times its candidates, by module. Trials under another name get recorded.
AUTOTUNING = {
    "triton.runtime.autotuner": ("_bench",),
    _TUNER: ("bench",),
    f"{_INDUCTOR}.codegen.multi_kernel": ("benchmark_sub_kernels",),
    f"{_INDUCTOR}.autotune_process": ("benchmark",),
    f"{_INDUCTOR}.select_algorithm": ("benchmark", "benchmark_choice"),
}


def _each(loss: str, owner: str, names: str) -> dict[str, str]:
    return {f"{owner}.{name}": loss for name in names.split()}


#: For each part of the worker, its names, and what is lost without each.
TABLE: dict[str, dict[str, str]] = {
    "opinfo": {
        **_each(REQUIRED, "torch._dynamo", "reset utils.counters"),
        **_each(REQUIRED, _INDUCTOR, "codecache.PyCodeCache.cache_clear metrics.generated_kernel_count"),
        **_each(REQUIRED, f"{_INDUCTOR}.config", "patch compile_threads autotune_local_cache triton.cudagraphs"),
        **_each(REQUIRED, _TESTING, "common_methods_invocations.op_db common_utils.SEED common_utils.set_rng_seed"),
        **_each(REQUIRED, "torch.utils._pytree", "tree_leaves tree_map_only"),
        **_each(OPTIONAL, _INDUCTOR, "codecache._precompile_header config.cpp_cache_precompile_headers"),
        **_each(OPTIONAL, _INDUCTOR, "async_compile.CompiledTritonKernels codecache.cpp_prefix_path"),
        **_each(_BISECT, f"{_INDUCTOR}.compiler_bisector", "BACKENDS BisectSubsystem"),
        **_each(_BISECT, f"{_INDUCTOR}.compiler_bisector.CompilerBisector", "disable_subsystem get_config_change"),
        f"{_INDUCTOR}.codecache.FxGraphHashDetails.__init__": "a kernel may be named after another case's op",
        f"{_INDUCTOR}.cpu_vec_isa.pick_vec_isa": _WARM,
        **_each(_PROBES, f"{_INDUCTOR}.cpu_vec_isa.VecISA", "check_build build_arch_flags"),
        "torch.utils._triton.triton_hash_with_backend": _WARM,
        "torch._dynamo.guards.profile_guard_manager": OPTIONAL,
        "torch._C._set_deterministic_algorithms": _VARIES,
        **_each(
            "a bundle's reproducer has no `compile` mode",
            "torch",
            "_dynamo.output_graph.OutputGraph.call_user_compiler _subclasses.fake_tensor.unset_fake_temporarily",
        ),
    },
    "builtin": {
        **_each(REQUIRED, _INDUCTOR, "compile_fx.compile_fx test_case.TestCase"),
        **_each(REQUIRED, f"{_INDUCTOR}.config", "implicit_fallbacks shape_padding size_asserts"),
        **_each(REQUIRED, f"{_INDUCTOR}.config", "triton.autotune_pointwise"),
        **_each(REQUIRED, f"{_TESTING}.common_device_type", "instantiate_device_type_tests ops"),
        **_each(REQUIRED, _TESTING, "common_methods_invocations.wrapper_set_seed"),
        **_each(REQUIRED, "torch._subclasses.fake_tensor", "DataDependentOutputException DynamicOutputShapeException"),
        **_each(REQUIRED, "torch", "_subclasses.fake_tensor.FakeTensorMode _prims_common.check_significant_strides"),
        **_each(REQUIRED, "torch", "_dispatch.python.enable_python_dispatcher"),
        **_each(REQUIRED, "torch.utils", "_python_dispatch.TorchDispatchMode _pytree.tree_flatten _pytree.tree_leaves"),
    },
    # A script says that its graphs are unproven.
    "graphs": {
        **_each(_GRAPHS, f"{_INDUCTOR}.compile_fx", "compile_fx _compile_fx_inner _recursive_joint_graph_passes"),
        **_each(
            _GRAPHS, _INDUCTOR, "output_code.CompiledFxGraph.post_compile output_code.OutputCode lowering.fallbacks"
        ),
        **_each(_GRAPHS, "torch", "_functorch._aot_autograd.autograd_cache.AOTAutogradCache._lookup"),
        **_each(_GRAPHS, "torch", "_dynamo.symbolic_convert.InstructionTranslator.current_tx _C._DisableAutocast"),
        **_each(_GRAPHS, "torch", "_ops.OpOverload _ops.HigherOrderOperator utils._pytree.tree_map"),
        **_each(_GRAPHS, "torch", "utils._python_dispatch._disable_current_modes autograd._profiler_enabled"),
        **_each(
            _GRAPHS, "torch._dynamo.exc", "TorchDynamoException ShortenTraceback exceptions_allowed_to_be_fallback"
        ),
        **_each(_GRAPHS, "torch._C._functorch", "_is_vmap_fallback_enabled _set_vmap_fallback_enabled"),
    },
    "config": {f"{_INDUCTOR}.config._config": REQUIRED},
    "autotune": _each(_TIMED, _TUNER, "CachingAutotuner.benchmark_all_configs benchmarker.benchmark_gpu"),
    # Without these, reused code would be compiled for the driver of an earlier run.
    "reuse": {
        f"{_TUNER}.CachingAutotuner.__init__": REQUIRED,
        f"{_INDUCTOR}.runtime.hints.DeviceProperties.create": REQUIRED,
    },
    "observer": {
        "torch.testing._comparison.TensorLikePair._compare_regular_values_close": (
            "a mismatch has no map of its wrong elements, and no case has an error ratio"
        ),
    },
    "inductor": {
        f"{_INDUCTOR}.codecache.PyCodeCache.load_by_key_path": (
            f"Inductor's generated code and C++ kernels are not recorded, and {_VARIES}"
        ),
    },
    "triton": {
        "triton.compiler.code_generator.CodeGenerator.__init__": "equal kernels with a bounds check may look different",
        "triton.runtime.cache.FileCacheManager.__init__": "a program can choose a cache that holds stale kernels",
        "triton.runtime.cache.RemoteCacheManager.get_group": "a remote cache can serve stale kernels",
        "triton.runtime.cache.FileCacheManager.put": "the stages of a kernel that fails to compile are not recorded",
        "triton.compiler.compiler.CompiledKernel.__init__": "a kernel that comes from Triton's cache is not recorded",
        "triton.compiler.compiler.CompiledKernel.launch_metadata": (
            "a kernel is recorded only for the first case that uses it in each worker"
        ),
    },
    "launches": {
        "triton.compiler.compiler.CompiledKernel._init_handles": "launches are not recorded",
        **_each("launches are not recorded", "torch._C", "_DisableTorchDispatch DisableTorchFunction"),
        f"{_TUNER}.CachingAutotuner._build_fast_launcher": OPTIONAL,
        f"{_INDUCTOR}.codecache.AotCodeCompiler.compile": "a quick check may miss the launches of AOTInductor",
        **{f"{owner}.{name}": OPTIONAL for owner in GRAPHS for name in ("capture_end", "replay")},
        **{f"{owner}.{name}": OPTIONAL for owner in STATIC_LAUNCHERS for name in ("__init__", "run")},
    },
    "replay": _each(REQUIRED, "triton", "compile backends.compiler.GPUTarget compiler.make_backend"),
    # In a process of their own, which says what it lacks.
    "llvm": {
        **_each(OPTIONAL, "triton", "__version__ _C.libtriton backends.compiler.Language"),
        "triton.compiler.compiler.IRSource": OPTIONAL,
    },
    # Set or replaced as their modules are imported, where a torch that does not fit is refused.
    "simulation": {
        **_each(OPTIONAL, "torch._C", "_xpu_getCurrentRawStream _dynamo.guards._empty_strided_xpu _has_cuda"),
        **_each(OPTIONAL, "torch", "cuda._is_compiled _C.DispatchKey ops.aten._scaled_dot_product_attention_math"),
        **_each(OPTIONAL, "triton", "__file__ runtime.driver.set_active compiler.CompiledKernel._init_handles"),
        f"{_INDUCTOR}.runtime.benchmarking.benchmarker": OPTIONAL,
    },
    "swap": {"triton.compiler.compiler.make_backend": "`bisect --passes` cannot work on a test"},
    # Asked for by the probe, where what cannot be found out stays unknown.
    "nvidia": {
        "triton.backends.nvidia.compiler.get_ptxas": "the version of ptxas is unknown",
        f"{_INDUCTOR}.runtime.compile_tasks._set_triton_ptxas_path": OPTIONAL,
    },
    # Used while a bundle's dumps are made, whose ticket says which of them it got.
    "intel": {
        "triton.backends.backends": "the dump for SPIRVRunner has no SPIR-V",
        "triton.runtime.cache.get_cache_manager": "the dump for SPIRVRunner has no SPIR-V",
    },
    "lit": {
        **_each(REQUIRED, "lit", "main.main main.run_tests worker._execute"),
        **_each(REQUIRED, "lit.discovery", "find_tests_for_inputs getTestsInSuite"),
        "lit.discovery.getTestSuite": "a change to the suite's own files is not noticed",
    },
}
LOSSES = {name: loss for names in TABLE.values() for name, loss in names.items()}


def find(name: str) -> Any:
    """None where this version lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def present(name: str) -> bool:
    """If it is not, this warns or refuses, as the table says."""
    loss, package = LOSSES[name], name.partition(".")[0]
    try:
        pkgutil.resolve_name(name)
    except Exception as error:
        if loss == REQUIRED:
            raise Refusal(
                f"optrack cannot work with this version of {package}: it needs {name} ({faults.summary(error)})."
            ) from error
        if loss:
            faults.warn(name, f"This version of {package} has no {name}, so {loss}.")
        return False
    return True


def check(part: str) -> bool:
    """Each part of the worker calls this as it starts. True if it has all its names."""
    missing = [name for name in TABLE[part] if not present(name)]
    return not missing
