"""Workers that really crash, hang and leave children, and an optrack that is really killed."""

import signal
from pathlib import Path

import psutil
import pytest
from real import outcomes_of, results_of, start, suite, wait_until, write

pytestmark = pytest.mark.workers

#: The second test blocks while the file `block` is there, with a child that has left its process group.
BLOCKING = """
    def test_1(): open("ran", "a").write("1")
    def test_2():
        if os.path.exists("block"):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path("draft").write_text(f"{os.getpid()} {child.pid} {os.environ['TMPDIR']}")
            os.rename("draft", "blocked")
            time.sleep(600)
    def test_3(): pass
"""


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def signal_while_blocked(number, *arguments):
    Path("blocked").unlink(missing_ok=True)
    process = start("run", *arguments, "-j", 1)
    worker, child, cache = wait_until(lambda: Path("blocked").exists() and Path("blocked").read_text().split())
    process.send_signal(number)
    output = process.communicate()[0]
    wait_until(lambda: is_gone(worker) and is_gone(child) and not Path(cache).exists())
    return process.returncode, output


def test_each_death_is_charged_to_its_own_case(optrack):
    arguments = suite("""
        import ctypes
        def test_before(): pass
        def test_segfault():
            print("last words")
            ctypes.string_at(0)
        def test_abort():
            print("LLVM ERROR: out of registers")
            os.abort()
        def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
        def test_exit():
            if os.fork() == 0:
                time.sleep(600)
            os._exit(0)
        def test_hang():
            pathlib.Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        def test_after(): pass
    """)
    # The start takes longer than the timeout, and must not count.
    write(
        "suite/conftest.py",
        "import os, time\nif not os.path.exists('slept'):\n    open('slept', 'w')\n    time.sleep(4)",
    )
    assert optrack("run", *arguments, "-j", 1, "--timeout", 3).code == 1
    found = results_of(optrack)
    assert {case: (result["outcome"], result["message"][:38]) for case, result in found.items()} == {
        "test_before": ("pass", ""),
        "test_segfault": ("crash", "The worker was killed by SIGSEGV (Segm"),
        "test_abort": ("crash", "The worker was killed by SIGABRT (Abor"),
        "test_killed": ("crash", "The worker was killed by SIGKILL, as t"),
        "test_exit": ("crash", "The worker exited with status 0."),
        "test_hang": ("timeout", "No result after 3 s."),
        "test_after": ("pass", ""),
    }
    assert found["test_abort"]["message"].endswith("LLVM ERROR: out of registers")
    assert "last words" in optrack("show", 1, "test_it.py::test_segfault").out
    assert "in test_hang" in optrack("show", 1, "test_it.py::test_hang").out
    assert is_gone(Path("child").read_text())


def test_when_no_fresh_process_can_start_the_run_stops(optrack):
    arguments = suite("""
        def test_1(): pass
        def test_2():
            open("device-lost", "w")
            os.abort()
        def test_3(): pass
    """)
    write("suite/conftest.py", "import os\nassert not os.path.exists('device-lost'), 'no device'")
    reply = optrack("run", *arguments, "-j", 1, "--json")
    assert (reply.code, reply.json["runs"][0]["status"]) == (1, "incomplete")
    assert "no device" in reply.json["runs"][0]["stopped"] and "--resume 1" in reply.err
    assert outcomes_of(optrack) == {"test_1": "pass", "test_2": "crash"}
    Path("device-lost").unlink()
    assert optrack("run", "--resume", 1, "--json").json["runs"][0]["status"] == "complete"
    assert outcomes_of(optrack)["test_3"] == "pass"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_results_leaves_nothing_and_resumes(optrack, monkeypatch, number):
    write("block", "")
    code, _ = signal_while_blocked(number, *suite(BLOCKING), "--env", "IGC_Key=1")
    assert code == (-number if number == signal.SIGKILL else 3)
    assert outcomes_of(optrack) == {"test_1": "pass"}
    Path("block").unlink()
    monkeypatch.setenv("IGC_Key", "another shell")
    assert optrack("run", "--resume", "latest").code == 0
    assert set(outcomes_of(optrack).values()) == {"pass"} and Path("ran").read_text() == "1"


def test_a_case_that_kills_the_machine_twice_is_not_started_again(optrack):
    write("block", "")
    signal_while_blocked(signal.SIGKILL, *suite(BLOCKING))
    signal_while_blocked(signal.SIGKILL, "--resume", 1)
    assert outcomes_of(optrack) == {"test_1": "pass", "test_3": "pass"}
    assert optrack("run", "--resume", 1).code == 1
    assert "went down 2 times" in results_of(optrack)["test_2"]["message"]


def test_resume_refuses_a_live_run_and_a_changed_stack(optrack):
    write("block", "")
    compiler = write("cxx", "#!/bin/sh\necho 1.0")
    process = start("run", *suite(BLOCKING), "--env", f"CXX={compiler}", "-j", 1)
    wait_until(Path("blocked").exists)
    assert "still going" in optrack("run", "--resume", 1).err
    process.send_signal(signal.SIGINT)
    process.communicate()
    write("cxx", "#!/bin/sh\necho 2.0")
    reply = optrack("run", "--resume", 1)
    assert reply.code == 2 and "compiler: 1.0 → 2.0" in reply.err
    assert optrack("run", "--resume", 1, "--env", "A=1").code == 2


def test_each_repeat_has_a_new_process_and_empty_caches(optrack, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    arguments = suite("""
        def test_cache():
            for name in ("TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
                pathlib.Path(os.environ[name], "kernel").touch(exist_ok=False)
            assert os.environ["NEO_CACHE_PERSISTENT"] == "0"
            print(os.getpid(), file=open("pids", "a"))
        def test_coin():
            assert len(open("pids").readlines()) != 2
    """)
    assert optrack("run", *arguments, "--repeat", 3, "-j", 1).code == 1
    found = results_of(optrack)
    assert [(found[case]["flaky"], found[case]["bad_attempts"]) for case in found] == [(False, 0), (True, 1)]
    assert len(set(Path("pids").read_text().split())) == 3


def test_a_bloated_worker_is_replaced(optrack, monkeypatch):
    monkeypatch.setattr("optrack.runner.host._MOST_GROWTH", 50 << 20)
    arguments = suite("""
        kept = []
        def test_1(): pass
        def test_2(): kept.append(b"x" * (100 << 20))
        def test_3(): assert not kept
    """)
    assert optrack("run", *arguments, "-j", 1).code == 0


def test_secrets_are_stored_nowhere(optrack, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_REDIS_PASSWORD", "correct-horse")
    arguments = suite("def test_leak(): raise ValueError(os.environ['TRITON_REDIS_PASSWORD'] + os.environ['MY_TOKEN'])")
    run = optrack("run", *arguments, "--env", "MY_TOKEN=battery-staple", "--json").json["runs"][0]
    assert run["env"] == {"TRITON_REDIS_PASSWORD": "<secret>", "MY_TOKEN": "<secret>"}
    shown = optrack("show", 1, "test_it.py::test_leak").out + (tmp_path / "results.db").read_bytes().decode("latin-1")
    assert "ValueError: <secret><secret>" in shown and "correct-horse" not in shown and "battery-staple" not in shown
