"""The verdict on a launch, given what a device leaves in its memory."""

import itertools
import struct

import numpy as np
import pytest
from launches import HostDevice

from optrack.worker.replay.memory import Values
from optrack.worker.replay.verdict import Launch, replay


def verdict_on(outputs, recorded, dtype=None, **view):
    """A device that writes each of `outputs` in turn into the launch's one buffer."""
    turns, device = itertools.cycle(outputs), HostDevice()
    args = [{"buffer": 0, "offset": 0, "dtype": dtype or str(recorded.dtype), **view}]
    launch = Launch(device, (1, 1, 1), args, Values(args, [bytes(recorded.nbytes)], [recorded.tobytes()]))
    return replay(launch, lambda address: device.write(address, next(turns).tobytes()))


@pytest.mark.parametrize(
    ("dtype", "recorded", "got", "outcome"),
    [
        ("float32", 100.0, 100.0001, "pass"),
        ("float32", 100.0, 100.001, "fail"),
        ("float16", 1.0, 1.001, "pass"),
        ("float16", 1.0, 1.002, "fail"),
        ("float32", 0.0, -0.0, "pass"),
        ("float32", np.nan, -np.nan, "pass"),
        ("float32", 1.0, np.nan, "fail"),
        ("float32", np.inf, 3e38, "fail"),
        ("complex64", 1j, -1j, "fail"),
        ("int64", 2**62, 2**62 + 1, "fail"),
    ],
)
def test_other_bits_are_held_to_the_dtypes_tolerance(dtype, recorded, got, outcome):
    verdict = verdict_on([np.array([got], dtype)], np.array([recorded], dtype))
    assert (verdict["outcome"], verdict["error_ratio"] > 1) == (outcome, outcome == "fail")
    assert verdict["output_hash"] != verdict["reference_hash"] and "output_varies" not in verdict


def test_bfloat16_is_read_as_numbers():
    one = np.array([0x3F80], np.uint16)
    assert [verdict_on([one + ulps], one, "bfloat16")["outcome"] for ulps in (1, 4)] == ["pass", "fail"]


def test_a_launch_that_differs_from_itself_is_found_and_its_worst_turn_counts():
    near, nearer, far = (np.array([value], np.float32) for value in (100.0001, 100.00001, 101))
    recorded = np.array([100], np.float32)
    wobbling, racing = verdict_on([near, near, nearer], recorded), verdict_on([near, far], recorded)
    assert [(each["outcome"], each["output_varies"]) for each in (wobbling, racing)] == [("pass", True), ("fail", True)]


def test_a_launch_that_seldom_differs_from_itself_is_found_too(monkeypatch):
    for limit in ("_SECONDS", "_SECONDS_FOR_MORE"):
        monkeypatch.setattr(f"optrack.worker.replay.verdict.{limit}", 1e9)
    near, recorded = np.array([100.0001], np.float32), np.array([100], np.float32)
    assert verdict_on([*[near] * 300, recorded], recorded)["output_varies"]


def test_wrong_elements_are_placed_by_the_tensors_own_strides():
    recorded = np.zeros(6, np.int32)
    verdict = verdict_on([np.array([0, 9, 0, 0, 0, 0], np.int32)], recorded, shape=[2, 3], strides=[1, 2])
    assert verdict["elements"]["examples"] == [[(1, 0), "9", "0"]]


def test_scalars_have_the_bytes_that_triton_gives_them():
    seen = []
    given = [("i1", 1), ("i32", -2), ("u64", 2**63), ("fp32", "-Infinity"), ("fp64", 3), ("bf16", 1.0), ("fp16", 1.0)]
    args = [{"type": kind, "value": value} for kind, value in given]
    replay(Launch(HostDevice(), (1, 1, 1), args, Values(args, [], [])), lambda *arguments: seen.extend(arguments))
    assert b"".join(seen) == struct.pack("<BiQfdHe", 1, -2, 2**63, -np.inf, 3, 0x3F80, 1)
