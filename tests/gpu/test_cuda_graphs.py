"""From a script that asserts nothing to its wrong kernel. This needs an NVIDIA GPU, and is skipped without one."""

import pytest
from real import outcomes_of, ptxas_wrapper, write

pytestmark = pytest.mark.gpu

MODEL = """
    import torch

    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.compile(layer)(torch.randn(2, 16, 64, device="cuda") + 1).square().mean()
    loss.backward()
"""
FAULT = r"""grep -qE '\.entry \w*norm' "$source" && sed -i 's/sub\.f32/add.f32/' "$source" """
FORWARD = "model.py::graph/TransformerEncoderLayer/forward"


def test_a_miscompiled_norm_fails_its_graph_and_leads_to_its_launch(optrack):
    check = ("check", "--script", write("model.py", MODEL), "--device", "cuda", "--confirm", 1)
    assert optrack(*check, "--accept").code == 0 and list(outcomes_of(optrack).values()) == ["pass"] * 3
    assert optrack(*check, *ptxas_wrapper("ptxas", FAULT)).code == 1
    (crossed,) = optrack("explain", FORWARD, "--cross", "--json").json["findings"]
    assert crossed["culprit"] == ["compiler"] and "layer_norm" in crossed["sentence"]
