"""Recipes: what they keep of a tensor, the values that are made up from them, and the verdict on those."""

import hashlib
import itertools
import json

import numpy as np
import pytest
from launches import HostDevice

from optrack.model import launches
from optrack.runner.process import Answer
from optrack.runner.rehearsal import _races
from optrack.worker.replay import made_up
from optrack.worker.replay.made_up import MadeUp
from optrack.worker.replay.memory import values_of
from optrack.worker.replay.recipes import pattern
from optrack.worker.replay.verdict import Launch, rehearse, replay
from optrack.worker.sampling import recipe_of
from optrack.workflows.held_launches import _unheld

COUNT = 50_000
ARGS = [{"buffer": number, "offset": 0, "dtype": "float32"} for number in range(2)]


def test_the_values_are_those_that_recordings_were_made_with():
    recipes = [
        *({"dtype": dtype, "low": -1.5, "high": 3.0, "also": 0} for dtype in ("float16", "bfloat16", "float64")),
        {"dtype": "int64", "low": -(2**63), "high": 2**63 - 1},
        {"dtype": "int32", "low": 0, "high": 24576, "also": -100},
        *({"dtype": "int64", "low": -4, "high": 98304, "order": order} for order in ("rising", "distinct")),
        {"dtype": "bool", "low": 0, "high": 1},
        {},
    ]
    values = b"".join(pattern({"bytes": 8 * COUNT, **recipe}, number) for number, recipe in enumerate(recipes))
    assert hashlib.sha256(values + made_up._places(10**9).tobytes()).hexdigest()[:16] == "08c27e53f78bcbfc"


def made_up_like(tensor, storage=None):
    recipe = recipe_of((storage if storage is not None else tensor).nbytes, [tensor])
    return recipe, values_of(pattern(recipe, 0), recipe["dtype"])


@pytest.mark.torch
def test_integers_stay_good_addresses_and_tell_nothing_of_the_real_ones():
    import torch

    torch.manual_seed(0)
    tokens = torch.randint(101, 30_000, (16, 512))
    recipe, values = made_up_like(tokens)
    assert recipe == made_up_like(torch.randint(101, 29_000, (16, 512)))[0]
    assert tokens.min() <= values.min() < values.max() <= tokens.max()

    labels = made_up_like(torch.tensor([-100, 7, 3, -100, 9] * 200))[1]
    assert -100 in labels and set(labels) <= {-100, *range(3, 10)}
    offsets = made_up_like(torch.tensor([0, 17, 17, 230, 301], dtype=torch.int32))[1]
    assert offsets.tolist() == [0, 64, 128, 192, 256]
    for places in (torch.randperm(30_001), torch.arange(5, 505)):
        values = made_up_like(places)[1]
        assert len(set(values)) == len(places) and values.min() >= 0 and values.max() <= places.max()
    assert [made_up_like(torch.tensor([n]))[1][0] for n in (31_337, -31_337, 1, 0)] == [24_576, -24_576, 1, 0]


@pytest.mark.torch
def test_floats_keep_their_sign_their_size_and_their_zeros():
    import torch

    torch.manual_seed(0)
    variances = made_up_like(torch.rand(300_000) * 1e-6 + 1e-7)[1]
    assert 0 < variances.min() < variances.max() < 2e-6
    activations = made_up_like(torch.randn(4096).relu().bfloat16())[1]
    assert activations.min() == 0 and 0.05 < (activations == 0).mean() < 0.5
    masked = torch.randn(4096).half().masked_fill(torch.rand(4096) < 0.5, torch.finfo(torch.float16).min)
    assert abs(made_up_like(masked)[1]).max() < 8
    padded = torch.full((100, 8), 1e8).index_fill(1, torch.arange(6), 0.5)
    assert set(made_up_like(padded[:, :6], padded)[1]) == {0.5, 0.25}
    zeros = made_up_like(torch.zeros(4096))[1]
    assert 0.8 < (zeros == 0).mean() < 0.95 and zeros.min() == 0
    bytes_of_fp8 = made_up_like((torch.randn(4096) * 100).to(torch.float8_e4m3fn))[1]
    assert torch.tensor(bytes_of_fp8).view(torch.float8_e4m3fn).float().isfinite().all()


def test_only_a_race_that_the_good_launch_had_excuses_other_values():
    steady = launches.Launch("kernel", (1, 1, 1), [], {})
    racing = steady._replace(races=True)
    assert (racing.with_memory_of(steady).races, steady.with_memory_of(racing).races) == (False, True)


def verdict_after(fault, witness=None, scale=1.0, recorded=None):
    """Of a kernel that doubles its input. `fault` and `witness` then do to its output what a compiler might."""
    device = HostDevice()

    def kernel_with(fault):
        def kernel(x, out):
            device.array(out, "f4", COUNT)[:] = 2 * device.array(x, "f4", COUNT)
            fault(device.array(out, "f4", COUNT))

        return kernel

    recipes = [{"bytes": 4 * COUNT, "dtype": "float32", "low": -scale, "high": scale}, {"bytes": 4 * COUNT}]
    before = [json.dumps(each).encode() for each in recipes]
    rehearsal = rehearse(Launch(device, (1, 1, 1), ARGS, MadeUp(ARGS, before)), kernel_with(recorded or right))
    if recorded:
        return rehearsal
    after = rehearsal["after"]
    assert ["sample" in json.loads(each) for each in after] == [False, True]
    launch = Launch(device, (1, 1, 1), ARGS, MadeUp(ARGS, before, after))
    return replay(launch, kernel_with(fault), witness and (lambda: kernel_with(witness)))


def right(out):
    pass


def rounding(out):
    out.view("u4")[::3] += 2


def one_wrong(out):
    out[next(n for n in range(30_000, COUNT) if n not in made_up._places(COUNT))] += 0.5


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that a buffer is read and hashed in several."""
    monkeypatch.setattr(made_up, "_PIECE_BYTES", 1 << 16)
    monkeypatch.setattr(made_up, "_HASHED_BYTES", 1 << 14)
    monkeypatch.setattr("optrack.worker.replay.verdict._MOST_REPEATS", 1)


def test_the_same_bits_pass_and_rounding_is_only_drift():
    same, rounded = verdict_after(right), verdict_after(rounding, right)
    assert (same["outcome"], same["message"], same["output_hash"]) == ("pass", "", same["reference_hash"])
    assert (rounded["outcome"], 0 < rounded["error_ratio"] < 1) == ("pass", True)
    assert rounded["output_hash"] != rounded["reference_hash"]


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e6])
def test_the_sample_shows_a_fault_at_any_scale_although_the_old_code_is_spoiled_too(scale):
    def negating(out):
        out *= -1

    def last_is_lost(out):
        out[-1] = 0

    assert [verdict_after(fault, fault, scale)["kind"] for fault in (negating, last_is_lost)] == ["mismatch"] * 2


def test_one_wrong_element_outside_the_sample_is_found_by_the_recorded_code():
    found, spoiled = verdict_after(one_wrong, right), verdict_after(one_wrong, one_wrong)
    assert (found["outcome"], "Element 30,000 is" in found["message"]) == ("fail", True)
    assert (spoiled["outcome"], "Only a sample" in spoiled["message"]) == ("pass", True)
    assert spoiled["output_hash"] != spoiled["reference_hash"]


@pytest.mark.parametrize(
    ("second", "ttir", "races"),
    [
        (right, b"", False),
        (rounding, b"tt.atomic_rmw", False),
        (rounding, b"", True),
        (np.ndarray.sort, b"tt.atomic_rmw", True),
    ],
)
def test_atomics_that_only_round_are_still_held_to_their_values(second, ttir, races):
    turns = itertools.cycle([right, second])
    assert _races(Answer(fields=verdict_after(None, recorded=lambda out: next(turns)(out))), ttir) is races


def test_new_code_that_fits_no_good_launch_is_unproven():
    def recording(size, code):
        return launches.Recording(
            [launches.Launch("k", (size, 1, 1), [{"value": size, "type": "i32"}], {"ptx": code})], {}
        )

    today = (recording(1, 8), recording(2, 7), recording(2, 8))
    assert [len(_unheld(recording(1, 7), now)) for now in today] == [0, 0, 1]
