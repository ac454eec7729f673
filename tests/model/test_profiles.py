import random

from optrack.model.cases import Case
from optrack.model.profiles import KernelTime, losses
from optrack.present import losses as shown

GRAPH = Case("train.py::graph/Net/forward")


def kernel(name, microseconds, **more):
    return KernelTime(name, 1, [microseconds * random.uniform(0.98, 1.02) for _ in range(15)], **more)


def test_only_what_moved_beyond_its_noise_is_shown_with_what_changed_beside_it():
    before = [kernel("triton_norm_3", 100, choice="XBLOCK=8", spills=0), kernel("mm 8x8", 900), kernel("tiny_1", 2)]
    after = [kernel("triton_norm_4", 300, choice="XBLOCK=1", spills=40), kernel("mm 8x8", 900), kernel("tiny_1", 4)]
    found = losses(GRAPH, before, [*after, kernel("triton_norm_5", 50)])
    slowed, new = shown.rows(found)
    assert slowed[2:] == ["triton_norm_4", "Net/forward", "1", "", "0 → 40", "XBLOCK=8 → XBLOCK=1"]
    assert new[2] == "triton_norm_5 (new)" and shown.headline(found).startswith("2 of 4 kernels lost time")
    assert shown.rows(losses(GRAPH, before, before)) == []
