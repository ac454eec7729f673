"""Timed replays on Intel's OpenCL runtime. Where a verdict rests on the times, the device's clock is made up."""

import json
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from launches import add_launch, subtracting
from real import write

from optrack import Database
from optrack.runner.host import Cache
from optrack.runner.replay.host import ReplayHost
from optrack.runner.target import Target
from optrack.workflows.remeasuring import Stopwatch

pytestmark = pytest.mark.tools

TIMED = ("--time", "--device", "opencl", "-j", 1)
#: A program takes 15 µs, times the machine's load and what a toggle of the driver costs.
CLOCK = """
    import fcntl, os, types, pyopencl

    enqueue = pyopencl.enqueue_nd_range_kernel

    def timed(queue, kernel, threads, group):
        # It raises if another worker is launching.
        with open("device.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            enqueue(queue, kernel, threads, group).wait()
        nanoseconds = 15_000 * threads[0] / group[0] * float(os.environ.get("LOAD", 1))
        nanoseconds *= float(os.environ.get("NEO_Cost", 1))
        if os.environ.get("FAULTS_WITH") == str(threads[0] // group[0]):
            os.abort()
        return types.SimpleNamespace(wait=lambda: None, profile=types.SimpleNamespace(start=7, end=7 + nanoseconds))

    pyopencl.enqueue_nd_range_kernel = timed
"""


@pytest.fixture
def clock(opencl, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "clock/sitecustomize.py", CLOCK).parent), prepend=":")


def make_slower(folder, programs=4):
    """Another kernel of the same name, which has this many programs for the work of three."""
    (folder / "add.spv").write_bytes(subtracting((folder / "add.spv").read_bytes()))
    x, y = (np.fromfile(folder / f"{number}.before", np.float32) for number in range(2))
    (x - y).tofile(folder / "2.after")
    launch = json.loads((folder / "launch.json").read_bytes())
    (folder / "launch.json").write_text(json.dumps({**launch, "grid": [programs, 1, 1]}))


def stored(db="results.db"):
    with closing(sqlite3.connect(db)) as connection:
        rows = connection.execute("SELECT timing FROM timings ORDER BY against != '', run_id")
        return [json.loads(timing) for (timing,) in rows]


def test_the_devices_own_clock_times_each_launch_that_passes(optrack, opencl, intel_kernels):
    add_launch("launches/good", intel_kernels)
    add_launch("launches/stray", intel_kernels, n=2803)
    assert optrack("run", "--replay", "launches", *TIMED).code == 1
    (timing,) = stored()
    (kernel,) = optrack("kernels", "--json").json["kernels"]
    assert len(timing["samples"]) >= 10 and min(timing["samples"]) > 0
    assert kernel["stats"]["microseconds"] == pytest.approx(np.median(timing["samples"]), abs=0.001)
    assert (kernel["name"], len(kernel["cases"]), kernel["has_binary"]) == ("add", 2, True)
    refused = optrack("run", "add", "--time")
    assert (refused.code, "--time goes with --replay" in refused.err) == (2, True)


def test_only_a_fresh_measurement_makes_a_kernel_slower(optrack, clock, intel_kernels, monkeypatch):
    folder = add_launch("launches", intel_kernels)
    replay = ("run", "--replay", "launches", *TIMED)
    optrack(*replay)
    with monkeypatch.context() as busy_machine:
        busy_machine.setenv("LOAD", "1.5")
        optrack(*replay)
    make_slower(folder)
    optrack(*replay)
    shutil.rmtree(folder)

    doubt = optrack("kernels", 1, 2).out
    assert "maybe slower: 45.0 → 67.5 µs" in doubt and "`optrack kernels 1 2 --measure`" in doubt
    assert "hurt" not in doubt
    settled = optrack("kernels", 1, 2, "--measure", "--json").json
    assert (settled["same"], settled["kernels"], settled["timed_launches"]["same"]) == (1, [], 1)

    (kernel,) = optrack("kernels", 1, 3, "--measure", "--json").json["kernels"]
    assert (kernel["change"], kernel["speed"], kernel["kernel"] != kernel["base_kernel"]) == ("hurt", "slower", True)
    assert [round(kernel[side]["microseconds"]) for side in ("before", "after")] == [45, 60]
    assert "+33.3% when timed again in turns" in kernel["summary"]
    optrack("merge", "results.db", "--db", "merged.db")
    assert stored("merged.db")[:3] == stored()[:3]
    assert optrack("kernels", 1, 3, "--no-measure", "--json", "--db", "merged.db").json["kernels"] == [kernel]

    # Without the device the doubt stays.
    monkeypatch.setenv("OCL_ICD_VENDORS", str(Path("clock").absolute()))
    elsewhere = optrack("kernels", 3, 1, "--measure")
    assert (elsewhere.code, "maybe faster" in elsewhere.out, "could not be timed" in elsewhere.err) == (0, True, True)


def test_a_new_driver_that_slows_the_same_binary_fails_only_past_a_limit(optrack, clock, intel_kernels, monkeypatch):
    add_launch("launches", intel_kernels)
    check = ("check", "--replay", "launches", *TIMED)
    assert optrack(*check, "--accept", "--stack", "driver=1").code == 0
    monkeypatch.setenv("LOAD", "1.2")
    slower = optrack(*check, "--stack", "driver=2")
    assert (slower.code, "slower: 45.0 → 54.0 µs (+20.0% when timed again)" in slower.out) == (0, True), slower.out
    write("optrack.toml", "kernels.max_slowdown = 25")
    assert optrack("flips", 1, 2).code == 0
    write("optrack.toml", "kernels.max_slowdown = 15")
    failed = optrack(*check, "--stack", "driver=2")
    assert (failed.code, "since run 1, and max_slowdown is 15" in failed.out) == (1, True), failed.out


def test_workers_that_share_a_device_take_turns(optrack, clock, intel_kernels):
    folder = add_launch("launches", intel_kernels).absolute()
    with closing(ReplayHost(Target(engine="replay", path=str(folder), device="opencl", timed=True), 2)) as host:
        (case,) = host.sources

        def attempts(slot):
            return [host.attempt(slot, Cache("shared"), {"case": case}, 300).attempt for _ in range(4)]

        with ThreadPoolExecutor() as pool:
            assert [attempt.timing.median for made in pool.map(attempts, (0, 1)) for attempt in made] == [45] * 8


def test_a_short_launch_is_marked_and_not_judged(optrack, clock, intel_kernels, monkeypatch):
    add_launch("launches", intel_kernels)
    for load in ("0.05", "0.1"):
        monkeypatch.setenv("LOAD", load)
        optrack("run", "--replay", "launches", *TIMED)
    assert "too short to judge" in optrack("kernels", 2).out
    assert "Timed launches: 1 too short to judge" in optrack("kernels", 1, 2).out
    assert len(stored()) == 2


def speeds(optrack, *runs):
    return [kernel["speed"] for kernel in optrack("kernels", *runs, "--measure", "--json").json["kernels"]]


def test_turns_do_not_hide_a_driver_or_a_toggle_that_slows_both_binaries(optrack, clock, intel_kernels, monkeypatch):
    folder = add_launch("launches", intel_kernels)
    replay = ("run", "--replay", "launches", *TIMED)
    optrack(*replay, "--stack", "driver=1")
    optrack(*replay, "--stack", "driver=1", "--env", "NEO_Cost=1.2")
    assert speeds(optrack, 1, 2) == ["slower"]

    monkeypatch.setenv("LOAD", "1.2")
    optrack(*replay, "--stack", "driver=1", "--env", "NEO_Cost=1")
    assert speeds(optrack, 1, 3) == []
    make_slower(folder, programs=3)
    optrack(*replay, "--stack", "driver=2")
    assert "slower: 45.0 → 54.0 µs (+20.0% when timed again)" in optrack("kernels", 1, 4, "--measure").out


def test_a_slowdown_is_confirmed_although_the_bases_binary_crashes(optrack, clock, intel_kernels, monkeypatch):
    folder = add_launch("launches", intel_kernels)
    optrack("run", "--replay", "launches", *TIMED)
    make_slower(folder)
    optrack("run", "--replay", "launches", *TIMED)
    monkeypatch.setenv("FAULTS_WITH", "3")
    assert speeds(optrack, 1, 2) == ["slower"]


def test_what_was_not_timed_is_said(optrack, clock, intel_kernels):
    add_launch("launches/good", intel_kernels)
    add_launch("launches/stray", intel_kernels, n=2803)
    # Untimed workers may launch at once, which the made-up clock does not allow.
    check = ("check", "--replay", "launches", "--device", "opencl", "--confirm", 1, "-j", 1)
    optrack(*check, "--accept")
    assert "Times are not compared: run 1 did not have --time." in optrack(*check, "--time").out
    assert "--replay --time" in optrack("kernels", 1, 2).err
    assert optrack("kernels", 2, "--measure").code == 2
    optrack("run", *check[1:3], *TIMED)
    assert "Timed launches: 1 same, 1 not compared" in optrack("kernels", 2, 3).out
    write("optrack.toml", "kernels.max_slowdown = 10")
    assert "max_slowdown was not applied to some launches: 1 not compared." in optrack("flips", 2, 3).out
    assert "max_slowdown was not applied: run 1 and run 4 did not have --time." in optrack(*check).out


def test_a_check_that_is_interrupted_as_it_times_again_is_resumed(optrack, clock, intel_kernels, monkeypatch):
    add_launch("launches", intel_kernels)
    write("optrack.toml", "kernels.max_slowdown = 10")
    check = ("check", "--replay", "launches", *TIMED)
    optrack(*check, "--accept", "--stack", "driver=1")
    monkeypatch.setenv("LOAD", "1.2")
    with monkeypatch.context() as ctrl_c:
        ctrl_c.setattr(Stopwatch, "time", lambda *_: signal.raise_signal(signal.SIGINT))
        stopped = optrack(*check, "--stack", "driver=2", "--report", "week.md")
    assert (stopped.code, "run --resume 2" in stopped.out) == (3, True)
    assert "NO VERDICT" in Path("week.md").read_text()
    assert optrack("run", "--resume", 2).code == 1


def test_the_baseline_is_that_of_the_new_run(optrack, clock, intel_kernels):
    folder = add_launch("launches", intel_kernels)
    add_launch("others", intel_kernels)
    optrack("check", "--replay", "launches", *TIMED, "--accept")
    make_slower(folder)
    optrack("run", "--replay", "launches", *TIMED)
    optrack("check", "--replay", "others", *TIMED, "--accept")
    with Database() as db:
        db.measure_kernels("baseline", 2)
        assert db.compare_kernels(1, 2).speeds["slower"] == 1
    assert optrack("kernels", "baseline", 2, "--json").json["base"]["id"] == 1


def test_a_launchs_time_is_bisected(optrack, clock, intel_kernels):
    add_launch("launches", intel_kernels)
    asked = "bisect", "add", "--replay", "launches", "--device", "opencl", "--measure", "launch_us"
    found = optrack(*asked, "--toggle", "NEO_Cost=2", "--json").json
    assert found["sentence"] == "NEO_Cost=2 alone slows the case (time 45 → 90 µs, +100.0%)."
