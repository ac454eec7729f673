import math

import pytest

from optrack.backends.failure_kinds import classify
from optrack.model.failures import cause_of, parse_mismatch, parse_sample_index
from optrack.model.results import Mismatch

TORCH = """Tensor-likes are not close!

Mismatched elements: 1 / 50 (2.0%)
Greatest absolute difference: 0.01904296875 at index (3, 3) (up to 1e-05 allowed)
Greatest relative difference: inf at index (3, 3) (up to 0.001 allowed)
Caused by sample input at index 4: SampleInput()"""
NUMPY = """Not equal to tolerance rtol=1e-07, atol=0
Mismatched elements: 2 / 3 (66.7%)
Max absolute difference among violations: 1.e-05
Max relative difference among violations: 0.5"""


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (TORCH, "mismatch"),
        (NUMPY, "mismatch"),
        ("The values for attribute 'dtype' do not match: torch.float32 != torch.float64.", "metadata"),
        ("InductorError: CppCompileError: C++ compile error", "compile_error"),
        ("Triton Error [ZE]: ZE_RESULT_ERROR_MODULE_BUILD_FAILURE", "compile_error"),
        ("InductorError: RuntimeError: UR_RESULT_ERROR_DEVICE_LOST", "driver_error"),
        ("CUDA error: an illegal memory access was encountered", "driver_error"),
        ("CUDA error: out of memory", "oom"),
        ("UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "oom"),
        ("RuntimeError: L0 runtime error: 70000001", "driver_error"),
        ("InductorError: RuntimeError: L0 runtime error: 7800000F", "driver_error"),
        ("RuntimeError: L0 runtime error: 70000003", "oom"),
        ("RuntimeError: L0 runtime error: 70000004", "compile_error"),
        ("RuntimeError: Triton Error [ZE]: 0x70000004\n", "driver_error"),
        ("Triton Error [ZE]: 0x70000004\nIGC: Internal Compiler Error: Segmentation violation", "compile_error"),
        ("RuntimeError: UR error", "driver_error"),
        ("RuntimeError: UR backend failed. UR backend returns:20", "driver_error"),
        ("RuntimeError: YOUR error", "exception"),
        ("RuntimeError: miopenStatusInternalError", "driver_error"),
        ("RuntimeError: HIPBLAS_STATUS_INTERNAL_ERROR when calling hipblasSgemm", "driver_error"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "driver_error"),
        ("RuntimeError: Triton Error [ZE]: 0x70000002", "oom"),
        ("RuntimeError: Triton Error [ZE]: 0x70000001", "driver_error"),
        ("RuntimeError: Triton Error [ZE]: 1879048195", "oom"),
        ("Triton Error [ZE] /src/driver.c:412: ZE_RESULT_ERROR_MODULE_LINK_FAILURE", "compile_error"),
        ("ValueError: 0x70000004 is not a size", "exception"),
        ("ValueError: no", "exception"),
    ],
)
def test_kinds(message, kind):
    assert classify(message) == kind


def test_figures():
    assert parse_mismatch(TORCH) == Mismatch(1, 50, 0.01904296875, math.inf)
    assert parse_mismatch(NUMPY) == Mismatch(2, 3, 1e-05, 0.5)
    assert parse_mismatch("Scalars are not close!\nAbsolute difference: 2.0 (up to") == Mismatch(1, 1, 2.0, None)
    assert parse_mismatch("ValueError") is None
    assert parse_sample_index(TORCH) == 4


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("cannot load /tmp/ab/k1.so:12", "cannot load /var/tmp/cd/k2.so:7", True),
        (r"cannot load C:\Temp\a\k1.dll", r"cannot load D:\x\k2.dll", True),
        ("fault at 0x7f3a5c001000", "fault at 0x7f0000aa2000", True),
        ("triton_poi_fused_add_0 failed on tmp3", "triton_red_fused_sum_1 failed on tmp12", True),
        ("no answer in 300 s", "no answer in 60.5 s", True),
        ("Triton Error [ZE]: 0x70000004", "Triton Error [ZE]: 0x78000011", False),
        ("not implemented for float16", "not implemented for float64", False),
        ("C++ compile error\n\na.cpp:1: error: no x", "C++ compile error\n\nb.cpp:9: error: no x", True),
        ("C++ compile error\n\na.cpp:1: error: no x", "C++ compile error\n\na.cpp:1: error: bad y", False),
    ],
)
def test_causes(one, other, same):
    assert (cause_of("compile_error", one) == cause_of("compile_error", other)) is same
