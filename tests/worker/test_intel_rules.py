"""What the built-in engine skips and forgives on Intel's GPUs, tried on real torch with the CPU in the GPU's place."""

from pathlib import Path

import pytest
from real import QUICK, results_of, write

from optrack.worker.vendors import intel_leeway
from optrack.worker.vendors.intel import VENDOR

#: Gives the worker Intel's rules for the CPU, an A770's answer on float64, and a compiled result that is a little off.
AN_A770 = """
    import sys, types
    from importlib import machinery

    load = machinery.SourceFileLoader.exec_module

    def exec_module(loader, module):
        load(loader, module)
        if module.__name__ == "optrack_worker.vendors.intel" and "optrack_worker.probe" not in sys.modules:
            module.VENDOR = module.VENDOR._replace(device="cpu", builds=lambda facts: True)
        elif module.__name__ == "torch.xpu":
            module.get_device_properties = lambda index: types.SimpleNamespace(has_fp64=False)
        elif module.__name__ == "optrack_worker.sample_check":
            torch = module.torch
            def compile(function, backend, **options):
                def compiled(*args, **kwargs):
                    output = function(*args, **kwargs)
                    return output.mT.contiguous().mT if output.dim() == 4 else output * 1.001
                return compiled
            torch.compile, module.inductor = compile, types.SimpleNamespace(bisecting=lambda: True)

    machinery.SourceFileLoader.exec_module = exec_module
"""


@pytest.mark.torch
def test_skips_and_leeway(optrack):
    write("a770/sitecustomize.py", AN_A770)
    expected = {
        **dict.fromkeys(("exp:float64:0", "exp:complex128:0", "softmax_with_dtype:float32:0"), ("skip", None)),
        **dict.fromkeys(("nn_functional_layer_norm:float32:0", "nn_functional_conv2d:float32:0"), ("pass", None)),
        "exp:float32:0": ("fail", "mismatch"),
        "nn_functional_avg_pool2d:float32:0": ("fail", "metadata"),
    }
    reply = optrack("run", *expected, *QUICK, "-j", 1, "--env", f"PYTHONPATH={Path('a770').absolute()}")
    assert reply.code == 1, reply.err
    found = results_of(optrack)
    assert {case: (result["outcome"], result["kind"]) for case, result in found.items()} == expected
    assert found["exp:float64:0"]["message"] == "This device has no float64."


@pytest.mark.torch
def test_the_tables_name_real_ops():
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    names = {*intel_leeway._ANY_STRIDES, *intel_leeway._NO_GRADIENTS, *intel_leeway._VALUES, *intel_leeway._GRADIENTS}
    names.update(intel_leeway._IN_FLOAT32)
    assert {name.partition(":")[0] for name in names} - {op.formatted_name for op in op_db} <= {"native_group_norm"}
    assert all(isinstance(getattr(torch, name.partition(":")[2] or "bool"), torch.dtype) for name in names)


@pytest.mark.parametrize(("dtype", "checked"), [("float32", False), ("float64", False), ("float16", True)])
def test_trilinear_gradients_are_left_out_where_pytorch_leaves_them_out(dtype, checked):
    assert VENDOR.leeway("nn_functional_interpolate_trilinear", dtype).gradients is checked
