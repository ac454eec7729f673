import logging
import re
from pathlib import Path

import pytest

from optrack import kernels
from optrack.backends.pipeline import PIPELINE, file_suffix
from optrack.backends.tools import output_of
from optrack.backends.vendors import backend_of
from optrack.runner.detect.devices import choose_device


@pytest.mark.parametrize(
    ("device", "name", "suffix"),
    [
        ("cpu", "AMD EPYC 9654", "so"),
        ("xpu", "Intel(R) Arc(TM) B580 Graphics", "zebin"),
        ("cuda", "NVIDIA H100", "cubin"),
        ("cuda", None, "cubin"),
        ("cuda", "AMD Instinct MI300X", "hsaco"),
        (None, None, "bin"),
    ],
)
def test_a_binary_is_named_as_its_vendor_names_it(device, name, suffix):
    assert file_suffix("binary", backend_of(device, name)) == suffix


@pytest.mark.parametrize(
    ("rocm", "mask"), [(True, {"HIP_VISIBLE_DEVICES": "5"}), (False, {"CUDA_VISIBLE_DEVICES": "1"})]
)
def test_only_rocm_reads_hips_mask(rocm, mask):
    probe = {
        "torch": {"built_for": "cuda"},
        "rocm": rocm,
        "gpus": [{"name": "", "driver": "1", "capabilities": {}}] * 2,
    }
    assert choose_device("cuda:1", probe, {"HIP_VISIBLE_DEVICES": "4,5"}).masks == (mask,)


def test_stages_are_in_pipeline_order():
    assert list(PIPELINE) == ["source", "ttir", "ttgir", "llir", "spv", "ptx", "amdgcn", "binary"]


def test_kernels_knows_no_vendor():
    for file in Path(kernels.__file__).parent.glob("*.py"):
        assert not re.search(r"(?i)cuda|xpu|nvidia|intel|amd|rocm|ptx|spv|spir", file.read_text(encoding="utf-8")), file


def test_a_tool_is_logged_without_its_environment(caplog):
    with caplog.at_level(logging.DEBUG, "optrack"):
        assert output_of(["/no/such/tool", "a b"], {"MY_TOKEN": "hunter2"}) is None
    assert "running /no/such/tool 'a b'" in caplog.text and "hunter2" not in caplog.text
