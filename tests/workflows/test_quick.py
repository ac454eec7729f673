"""Which cases a quick check runs in full, on stored runs."""

from types import SimpleNamespace

import pytest
from stored import attempt, store_run

from optrack.backends.vendors import backend_building
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.kernels import Build, Kernel, Stats
from optrack.model.launches import METADATA, UNSEEN, Launch, Recording
from optrack.model.selection import Selection
from optrack.runner.request import Request
from optrack.runner.target import Target
from optrack.workflows.quick import _replay_request, _sight, _sort_out

CASE, LAUNCH = Case("add:float32:0"), Launch("add", [1, 1, 1], [], {"spv": 1, METADATA: 2})
KERNEL = Kernel("add", "spv", 1, stats=Stats(code_bytes=100))


def sort_out(db, launch=LAUNCH, replayed="pass", built=(KERNEL,), rebuilt=(KERNEL,), must_run=(), limits=False):
    recorded = attempt(CASE, "pass", artifacts=(), kernels=built, recording=Recording([launch], {UNSEEN: 0}))
    again = attempt(launch.case, replayed, artifacts=(), kernels=rebuilt, output_hash=1, reference_hash=1)
    base, replay = store_run(db, {CASE: recorded}), store_run(db, {launch.case: again}, engine="replay")
    return _sort_out(db, base, replay, [CASE], must_run, limits)


@pytest.mark.parametrize(
    ("kernels", "runs"),
    [
        ({}, False),
        ({"rebuilt": (KERNEL._replace(stats=Stats(code_bytes=101)),)}, True),
        ({"rebuilt": (KERNEL._replace(stats=None),)}, True),
        ({"rebuilt": ()}, True),
        ({"built": (KERNEL, KERNEL._replace(input_hash=3))}, True),
    ],
)
def test_under_limits_a_case_runs_unless_its_statistics_are_known_to_have_stayed(db, kernels, runs):
    assert sort_out(db, **kernels)[0] == []
    plan, quick, _ = sort_out(db, **kernels, limits=True)
    assert (plan, quick.held_to_limits) == ([CASE] * runs, True)


@pytest.mark.parametrize(
    ("races", "symptom", "counts"),
    [(False, "mismatch", True), (True, "mismatch", False), (True, "crash", True), (True, "compile_error", True)],
)
def test_a_race_excuses_only_wrong_values(db, races, symptom, counts):
    plan, _, failed = sort_out(db, LAUNCH._replace(races=races), symptom)
    assert (plan, list(failed.values())) == ([CASE], [[CASE]] * counts)


def test_a_bad_exit_in_the_last_check_makes_every_case_run(db):
    assert sort_out(db, must_run={EXIT_CASE})[0] == [CASE]


@pytest.mark.parametrize(("native", "tool"), [([True], "ocloc"), ([True, False], None), ([False], None)])
def test_a_replay_uses_the_ocloc_on_path_if_triton_did_for_every_kernel(db, native, tool):
    kernels = [KERNEL._replace(build=Build(native=each)) for each in native]
    base = store_run(
        db, {CASE: attempt(CASE, "pass", artifacts=(), kernels=kernels, recording=Recording([LAUNCH], {}))}
    )
    request = Request(Target(device="xpu"), Selection())
    here = SimpleNamespace(device=SimpleNamespace(backend=backend_building("spv")))
    sight = _sight(db, base, request, here)
    assert (sight.through_ocloc, _replay_request(request, base, here, sight).target.tool) == (bool(tool), tool)
