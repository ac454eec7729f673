"""A quick check vouches only for what it replayed. Intel's Triton and OpenCL runtime are real; faults are planted."""

import shlex
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from real import outcomes_of, results_of, start, suite, wait_until, write

pytestmark = [pytest.mark.tools, pytest.mark.torch, pytest.mark.usefixtures("opencl", "intel_triton")]

PROGRAM = """
    import torch, opencl_driver
    from sample_kernels import add

    def launch(**options):
        x, out = torch.ones(32), torch.zeros(32)
        add[(1,)](x, x, out, 32, 1024, **options)
        return out
"""
#: It turns additions into subtractions, where the condition holds.
BAD_DRIVER = """
    import sys, pyopencl
    from launches import subtracting

    build = pyopencl.Program.__init__

    def faulty(self, context, module):
        flags = sys._getframe(1).f_locals["metadata"]["build_flags"]
        build(self, context, subtracting(module) if {} else module)

    pyopencl.Program.__init__ = faulty
"""
PACE = ("-j", 1, "--confirm", 1)


def script(source):
    return ("--script", write("train.py", source), "--device", "cpu", *PACE)


def as_recorded_by_an_older_optrack():
    with closing(sqlite3.connect("results.db")) as connection, connection:
        connection.execute("UPDATE launches SET left_out = '{}', launches = json_remove(launches, '$[0].tag')")


OUT_OF_SIGHT = """
    import multiprocessing, package
    from sample_kernels import chunk_f64

    def test_seen():
        launch()

    def test_no_kernel():
        pass

    def test_subprocess():
        launch()
        subprocess.run([sys.executable, "-c", ""])

    def test_spawned():
        (child := multiprocessing.get_context("fork").Process(target=int)).start()
        child.join()

    def test_built_only():
        chunk_f64.warmup(torch.float64, torch.float64, 16, 256, grid=(1,))

    def test_reads_past_its_view():
        x = torch.arange(32.0)
        add[(1,)](x[:1], x[:1], torch.zeros(32), 32, 1024)

    def test_cut_short():
        launch()
        raise ValueError
"""


def test_a_case_runs_in_full_unless_all_its_launches_were_replayed(optrack):
    write("package.py", "VERSION = 1")
    cases = (*suite(PROGRAM + OUT_OF_SIGHT), *PACE)
    recorded = optrack("check", "--accept", "--keep-values", *cases).out
    assert "1 that read memory outside their tensors. 3 cases may have launched" in recorded
    quick = optrack("check", "--quick", *cases, "--json")
    unproven = {"test_subprocess", "test_spawned", "test_built_only", "test_reads_past_its_view", "test_cut_short"}
    assert (quick.code, quick.json["not_compared"], outcomes_of(optrack).keys()) == (0, 1, unproven)

    # OpenCL gives no statistics.
    write("optrack.toml", "kernels.max_code_growth = 10")
    optrack("check", "--quick", *cases)
    assert outcomes_of(optrack).keys() - unproven == {"test_seen"}
    Path("optrack.toml").unlink()

    write("package.py", "VERSION = 22")
    edited = optrack("check", "--quick", *cases)
    assert (edited.code, "A replay cannot see" in edited.err, "package.py" in edited.err) == (3, True, True)
    write("package.py", "VERSION = 1")

    as_recorded_by_an_older_optrack()
    old = optrack("check", "--quick", *cases)
    assert (old.code, "An older optrack recorded run 1" in old.err) == (0, True)
    assert outcomes_of(optrack).keys() - unproven == {"test_seen", "test_no_kernel"}


TWO_FLAGS = """
    def test_large():
        assert (launch(grf_mode="large") == 2).all()

    def test_small():
        assert (launch(grf_mode="small") == 2).all()
"""


def test_launches_that_differ_only_in_their_flags_are_two(optrack):
    cases = (*suite(PROGRAM + TWO_FLAGS), *PACE)
    optrack("check", "--accept", "--record", *cases)
    write("sitecustomize.py", BAD_DRIVER.format("'256-GRF' in flags"))
    assert (optrack("check", "--quick", *cases).code, outcomes_of(optrack)) == (1, {"test_large": "fail"})
    as_recorded_by_an_older_optrack()
    optrack("run", "--replay", 1, "--device", "opencl", "-j", 1)
    assert sorted(outcomes_of(optrack).values()) == ["fail", "pass"]


def test_a_failed_launch_fails_the_check_of_a_script_that_asserts_nothing(optrack):
    cases = script(PROGRAM + "    print(launch().sum())")
    optrack("check", "--accept", "--record", *cases)
    assert optrack("weekly", "--quick", *cases).code == 0
    assert [run["id"] for run in optrack("baseline", "list", "--json").json["runs"]] == [1]

    write("sitecustomize.py", BAD_DRIVER.format(True))
    quick = optrack("check", "--quick", *cases, "--json")
    (launch,) = [flip["case"] for flip in quick.json["flips"]]
    assert (quick.code, launch[:11]) == (1, "launch/add@")
    assert outcomes_of(optrack) == {"train.py::main": "pass", launch: "fail"}
    rerun = optrack("flips").out.partition("rerun:")[2].splitlines()[0]
    assert optrack(*shlex.split(rerun)[1:]).code == 1
    assert optrack("bundle", "latest", launch, "-o", "ticket", "--json").json["reproduced"] is True
    assert "--replay" in Path("ticket/ticket.md").read_text()
    optrack("known", "add", launch, "--issue", "https://example.org/1")
    assert optrack("check", "--quick", *cases).code == 0


#: Each launch leaves another number where the kernel wrote 2.
RACING_DRIVER = """
    import itertools, os, numpy, pyopencl

    copy, winners = pyopencl.enqueue_copy, itertools.count(os.getpid() % 1000 * 1000 + 3, 1000)

    def racing(queue, to, source):
        copy(queue, to, source)
        if isinstance(to, numpy.ndarray):
            to.view("f4")[to.view("f4") == 2] = next(winners)

    pyopencl.enqueue_copy = racing
"""


def test_a_launch_that_raced_when_it_was_recorded_may_give_other_values(optrack):
    write("sitecustomize.py", RACING_DRIVER)
    cases = script(PROGRAM + "    launch()")
    optrack("check", "--accept", "--record", *cases)
    assert (optrack("check", "--quick", *cases).code, outcomes_of(optrack, 2)) == (0, {"train.py::main": "pass"})
    assert [result["kind"] for result in results_of(optrack, 3).values()] == ["mismatch"]


HANGING_DRIVER = """
    import pathlib, time, pyopencl

    pyopencl.Program.build = lambda *_: (pathlib.Path("hung").touch(), time.sleep(600))
"""


def test_a_check_that_is_interrupted_in_its_replay_is_resumed(optrack):
    cases = script(PROGRAM + "    launch()")
    optrack("check", "--accept", "--record", *cases)
    assert optrack("check", "--quick", *cases).code == 0
    write("sitecustomize.py", HANGING_DRIVER)
    with start("check", "--quick", *cases) as process:
        wait_until(Path("hung").exists)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[0]
    assert (process.returncode, "--resume 4" in said, optrack("flips").code) == (3, True, 3), said
    write("sitecustomize.py", BAD_DRIVER.format(True))
    resumed = optrack("run", "--resume", 4)
    assert (resumed.code, "launch/add@" in resumed.out, optrack("flips").code) == (1, True, 1)
