"""A replay checks each driver. Intel's Triton and OpenCL runtime are real; the driver's fault is planted."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from real import outcomes_of, results_of, suite, write
from stored import store_run

from optrack.model.cases import EXIT_CASE
from optrack.model.errors import NoVerdict
from optrack.model.kernel_limits import NO_LIMITS
from optrack.model.pasted import parse_pasted
from optrack.model.runs import Run
from optrack.model.selection import Selection
from optrack.model.variant import Variant
from optrack.runner.planning import open_hosts
from optrack.runner.request import Request
from optrack.runner.target import Target
from optrack.workflows.accept import accept
from optrack.workflows.quick import _baseline
from optrack.workflows.replay_sight import Sight, refuse_unseen_changes

SUITE = """
    import torch, opencl_driver
    from sample_kernels import add, chunk_f64

    def test_add_in_place():
        both = torch.arange(64.0)
        add[(1,)](both[:32], both[32:], both[32:], 30, 1024)
        assert both[32:].tolist() == [*range(32, 92, 2), 62, 63]

    def test_often():
        x, out = torch.ones(16, dtype=torch.float64), torch.zeros(16, dtype=torch.float64)
        for _ in range(7):
            chunk_f64[(1,)](x, out, 16, 256)
        assert (out == 1.5).all()

    def test_large():
        x, out = torch.ones(5 << 20, dtype=torch.float64), torch.zeros(16, dtype=torch.float64)
        chunk_f64[(1,)](x, out, 16, 256)

    def test_no_kernel():
        pass
"""
BAD_DRIVER = """
    import pyopencl
    from launches import subtracting

    build = pyopencl.Program.__init__
    pyopencl.Program.__init__ = lambda self, context, module: build(self, context, subtracting(module))
"""


@pytest.mark.tools
@pytest.mark.torch
def test_a_quick_check_runs_only_the_case_whose_bits_moved(optrack, opencl, intel_triton):
    cases = (*suite(SUITE), "-j", 1, "--confirm", 1)
    quick = ("check", "--quick", *cases)
    assert optrack(*quick).code == 3
    recorded = optrack("check", "--accept", "--record", *cases)
    assert recorded.code == 0, recorded.out
    assert "holds 3 launches, from 3 of its 4 cases.\n" in recorded.out

    same = optrack(*quick, "--json")
    assert (same.code, same.json["flips"], same.json["not_compared"], outcomes_of(optrack, 2)) == (0, [], 1, {})
    assert "a quick check" in same.json["verdict"]
    assert optrack("baseline", "accept", "latest", "--force").code == optrack(*quick, "--accept").code == 2
    for change in (("--stack", "torch=9.9"), ("--baseline", 1, "--env", "TRITON_INTEL_PREDICATED=0")):
        refused = optrack(*quick, *change)
        assert (refused.code, "A replay cannot see what has changed" in refused.err) == (3, True)

    write("sitecustomize.py", BAD_DRIVER)
    broken = optrack(*quick, "--json")
    assert (broken.code, [flip["case"] for flip in broken.json["flips"]]) == (1, ["test_it.py::test_add_in_place"])
    assert results_of(optrack)["test_add_in_place"]["attempts"] == 2
    optrack("bundle", "latest", "test_it.py::test_add_in_place", "-o", "ticket")
    assert (
        "replay.sh makes that launch without torch, and failed in the same way" in Path("ticket/ticket.md").read_text()
    )
    assert [file.name for file in Path("ticket/launch").glob("*.recipe")] == ["0.recipe"]
    Path("sitecustomize.py").unlink()

    # The recording goes with its run into another database, and stays for as long as that is a baseline.
    replay = ("run", "--replay", 1, "--device", "opencl", "-j", 1, "--db", "merged.db")
    optrack("merge", "results.db", "--db", "merged.db")
    optrack("prune", "--keep-last", 0, "--runs", "--yes", "--db", "merged.db")
    assert len(optrack("runs", "--json", "--db", "merged.db").json["runs"]) == 1
    assert optrack(*replay, "--json").json["runs"][0]["counts"]["pass"] == 3
    with closing(sqlite3.connect("merged.db")) as connection, connection:
        first = """SELECT launches ->> '$[0].contents."0.digest"' FROM launches"""
        connection.execute(f"DELETE FROM texts WHERE hash IN ({first})")
    incomplete = optrack(*replay)
    assert (incomplete.code, "parts of launch/" in incomplete.err) == (2, True)


#: The two names fall into different shards.
ONE_LAUNCH = """
    import torch, opencl_driver
    from sample_kernels import add

    def launch(n):
        x, out = torch.ones(32), torch.zeros(32)
        add[(1,)](x, x, out, n, 1024)

    def test_a():
        launch(30)

    def test_d():
        launch(31)
"""
#: Each is a driver that goes wrong in a way that moves no bits.
AT_BUILD = """
    import atexit, os, pyopencl

    build = pyopencl.Program.build

    def faulty(self, *args):
        {}
        return build(self, *args)

    pyopencl.Program.build = faulty
"""


@pytest.fixture
def quick(optrack, opencl, intel_triton):
    """The command of a quick check that has a baseline."""
    cases = (*suite(ONE_LAUNCH), "-j", 1, "--confirm", 1)
    assert optrack("check", "--accept", "--record", *cases).code == 0
    return ("check", "--quick", *cases)


@pytest.mark.tools
def test_a_driver_that_moves_no_bits_can_still_fail(optrack, quick):
    write("sitecustomize.py", AT_BUILD.format("raise pyopencl.Error('unsupported instruction')"))
    lost = optrack(*quick, "--json")
    assert (lost.code, [flip["change"] for flip in lost.json["flips"]]) == (1, ["regressed"] * 2)
    write("sitecustomize.py", AT_BUILD.format("atexit.register(os.abort)"))
    at_exit = optrack(*quick, "--json")
    assert (at_exit.code, [flip["case"] for flip in at_exit.json["flips"]]) == (1, [EXIT_CASE])

    # Once that is accepted, a check in which nothing ran has not seen it fixed.
    assert optrack("check", "--accept", "--force", "--record", *quick[2:]).code == 1
    again = optrack(*quick, "--json")
    assert (again.code, again.json["flips"]) == (0, [])


@pytest.mark.tools
def test_quick_shards_add_up_and_never_join_a_full_run(optrack, quick):
    for name in ("full", "one", "two"):
        optrack("merge", "results.db", "--db", f"{name}.db")
    optrack("check", *quick[2:], "--shard", "1/2", "--db", "full.db")
    assert optrack(*quick, "--shard", "1/2", "--db", "one.db").code == 0
    assert optrack(*quick, "--shard", "2/2", "--db", "two.db").code == 0
    optrack("merge", "two.db", "--db", "full.db")
    assert optrack("baseline", "accept", "latest", "--force", "--db", "full.db").code == 2
    assert optrack("flips", "--db", "full.db").code == 3
    optrack("merge", "one.db", "two.db", "one.db")
    merged = optrack("flips")
    assert (merged.code, "Compared 2 of 2 cases" in merged.out) == (0, True), merged.out


@pytest.mark.tools
@pytest.mark.torch
def test_what_a_quick_check_cannot_answer(optrack, opencl, intel_triton):
    cases = (*suite(ONE_LAUNCH + "        os.abort()\n"), "-j", 1, "--confirm", 1)
    optrack("check", "--accept", "--record", *cases)
    same = optrack("check", "--quick", *cases, "--repeat", 2)
    assert same.code == 0
    assert outcomes_of(optrack, 2) == {"test_d": "crash"}
    assert [result["attempts"] for result in results_of(optrack, 3).values()] == [2, 2]
    assert optrack("skiplist", "latest").code == 3
    other = optrack("check", "--quick", "--baseline", 1, *cases, "--", "-W", "error")
    assert (other.code, "arguments: none → -W error" in other.err) == (3, True)


@pytest.mark.tools
@pytest.mark.torch
def test_a_recording_stays_while_a_baseline_replays_it(optrack, opencl, intel_triton):
    optrack("run", "--record", *suite(ONE_LAUNCH), "-j", 1)
    replay = ("check", "--replay", 1, "--device", "opencl", "-j", 1)
    assert optrack(*replay, "--accept").code == 0
    assert "the source of run 2" in optrack("prune", "--keep-last", 0, "--older-than", 0, "--yes").out
    assert optrack(*replay).code == 0


EXACT = """
    import torch, triton, triton.language as tl, opencl_driver
    from sample_kernels import add

    @triton.jit
    def counting(x, count):
        tl.store(x, 2.0)
        tl.atomic_add(count, 1)

    def test_exact():
        x, out = torch.ones(32), torch.zeros(32)
        add[(1,)](x, x, out, 32, 1024)
        assert (out == 2).all()

    def test_atomics():
        counting[(1,)](torch.zeros(1), torch.zeros(1, dtype=torch.int32))

    def test_library():
        assert not os.environ.get("BROKEN_LIBRARY")
"""
#: A driver under which each 2.0 comes out a little too large, and never twice alike.
RACE = """
    import itertools, numpy, pyopencl

    copy, errors = pyopencl.enqueue_copy, itertools.cycle((1, 2))

    def racing(queue, to, source):
        copy(queue, to, source)
        if isinstance(to, numpy.ndarray):
            to.view("u4")[to.view("f4") == 2] += next(errors)

    pyopencl.enqueue_copy = racing
"""


@pytest.mark.tools
@pytest.mark.torch
def test_a_new_race_and_a_failure_of_the_last_check_are_not_passed(optrack, opencl, intel_triton, monkeypatch):
    # Inductor's config must not keep the replay from starting.
    cases = (*suite(EXACT), "-j", 1, "--confirm", 1, "--config", "max_autotune=False")
    assert "3 pass" in optrack("check", "--accept", "--keep-values", *cases).out
    write("sitecustomize.py", RACE)
    assert optrack("check", "--quick", *cases).code == 1
    assert outcomes_of(optrack) == {"test_exact": "fail"}
    Path("sitecustomize.py").unlink()

    monkeypatch.setenv("BROKEN_LIBRARY", "1")
    assert optrack("check", *cases).code == optrack("check", "--quick", *cases).code == 1
    assert outcomes_of(optrack) == {"test_library": "fail"}


@pytest.mark.parametrize(
    ("stage", "change", "advice"),
    [
        ("ttir", "env.OPTRACK_AUTOTUNE", "without --quick"),
        ("ttir", "env.TRITON_DEFAULT_FP_FUSION", "without --quick"),
        ("ttir", "env.SYCL_PROGRAM_COMPILE_OPTIONS", "without --quick"),
        (None, "env.UR_L0_USE_IMMEDIATE_COMMANDLISTS", "without --quick"),
        (None, "env.PTXAS_OPTIONS", "Add --from ttir"),
        ("binary", "triton", "Add --from ttir"),
        ("binary", "igc", "Leave out --from binary"),
        ("binary", "env.IGC_DisableCodeScheduling", "Leave out --from binary"),
    ],
)
def test_a_change_that_the_replay_passes_by_is_refused(stage, change, advice):
    base = Run({"igc": "1", "triton": "1"}, "builtin")
    env = {change.removeprefix("env."): "0"} if "." in change else {}
    today = Run({**base.stack, change: "2"}, "builtin", Variant(env))
    with pytest.raises(NoVerdict, match=advice):
        refuse_unseen_changes(base, today, Sight(stage, has_source=True))


@pytest.mark.torch
def test_a_case_that_was_added_to_the_set_is_found(db):
    def named(*cases):
        return Selection(tuple(map(parse_pasted, cases)), name="weekly")

    request = Request(Target(device="cpu"), named("abs:float32:0", "neg:float32:0"))
    with open_hosts(request) as (host,):
        base = store_run(db, {"abs:float32:0": "pass"}, host.found.stack, selection=named("abs:float32:0"))
        accept(db, base, False, NO_LIMITS)
        assert _baseline(db, request, host)[1].cases == ["abs:float32:0", "neg:float32:0"]
