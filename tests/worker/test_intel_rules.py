"""The tables of what the built-in engine forgives on Intel's GPUs. The simulation's tests show them at work."""

import pytest

from optrack.worker.vendors import intel_leeway
from optrack.worker.vendors.intel import VENDOR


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
