"""What the machine said: real crashes and hangs, a stand-in for the kernel's log, and a made-up /sys."""

import os
import platform
import sys
from pathlib import Path

import pytest
from real import results_of, suite, write

from optrack import Database
from optrack.model.runs import run_changes
from optrack.present.bug_report import machine_sections
from optrack.runner.detect.hardware import hardware
from optrack.store import interned

pytestmark = pytest.mark.workers

LOGGING = """
    import ctypes
    def log(line, ago=0):
        print(f"[{time.clock_gettime(time.CLOCK_MONOTONIC_RAW) - ago:12.6f}] {line}", file=open("kernel.log", "a"))
"""


@pytest.fixture
def programs(monkeypatch, tmp_path):
    write("bin/dmesg", f"#!/bin/sh\ncat {tmp_path}/kernel.log")
    write("bin/journalctl", "#!/bin/sh\n")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    return tmp_path / "bin"


def log_of(test):
    with Database() as db:
        return db.details("latest", db.results("latest", f"test_it.py::{test}")[0]).log


def crash_of(test):
    with Database() as db:
        return interned.detail(db.store, db.results("latest", f"test_it.py::{test}")[0]).crash


def ticket_of(test, as_data=True):
    with Database() as db:
        return "\n\n".join(machine_sections(db.get_run(), crash_of(test) if as_data else None, log_of(test)))


def test_a_crash_a_hang_and_a_lost_device_keep_their_stacks_and_the_gpus_lines(optrack, programs, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "battery-staple")
    tests = """
    def test_plain(): assert False
    def test_crash():
        log("i915 0000:29:00.0: [drm] GPU HANG: of another day", ago=10)
        log("usb 1-1: new device")
        log("xe 0000:03:00.0: [drm] Engine reset: ``` battery-staple")
        libc = ctypes.CDLL(None)
        libc.qsort(8, 2, 8, libc.strcmp)
    def test_wild_jump(): ctypes.CFUNCTYPE(None)(8)()
    def test_double_free():
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        block = ctypes.c_void_p(libc.malloc(64))
        libc.free(block), libc.free(block)
    def test_hang():
        for _ in range(500):
            log("NVRM: Xid (PCI:0000:3b:00): 109")
        ctypes.CDLL(None).sleep(600)
        time.sleep(600)
    def test_lost(): raise RuntimeError("UR_RESULT_ERROR_DEVICE_LOST")
    def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
    """
    assert optrack("run", *suite(LOGGING + tests), "-j", 1, "--timeout", 3).code == 1
    found = results_of(optrack)
    assert "SIGSEGV" in found["test_crash"]["message"] and "SIGABRT" in found["test_double_free"]["message"]
    crash, hang = crash_of("test_crash"), crash_of("test_hang")
    assert "in test_crash" in crash.python_stack and "(qsort" in crash.backtrace
    assert "in test_hang" in hang.python_stack and "(sleep+" in hang.backtrace
    assert [line.partition("] ")[2] for line in crash.kernel_log.splitlines()] == [
        "xe 0000:03:00.0: [drm] Engine reset: ``` <secret>"
    ]
    assert "left out" in hang.kernel_log and hang.kernel_log.endswith("109")
    # The unwinder itself faults on this one.
    assert "SIGSEGV" in found["test_wild_jump"]["message"] and "libc.so" in crash_of("test_wild_jump").backtrace
    assert "(abort+" in crash_of("test_double_free").backtrace
    assert "neither crashed nor hung" in crash_of("test_lost").why_no_backtrace
    assert "There is none" in crash_of("test_killed").describe_backtrace() in log_of("test_killed")
    assert "Kernel log" not in log_of("test_plain") and "machine said" not in ticket_of("test_plain")
    assert optrack("show", 1, "test_it.py::test_crash", "--json").json["results"][0]["elements"] is None
    # Earlier releases stored only the log.
    tickets = ticket_of("test_crash"), ticket_of("test_crash", as_data=False)
    for text in (optrack("show", 1, "test_it.py::test_crash").out, *tickets):
        assert all(part in text for part in ("Engine reset", "in test_crash", "(qsort"))
    assert "````\nThe GPU's lines" in ticket_of("test_crash")


def test_the_journal_is_read_where_dmesg_refuses_and_what_is_missing_is_said(optrack, programs, monkeypatch):
    arguments = suite(LOGGING + "    def test_it(): log('lab kernel: i915 0000:29:00.0: reset'), os.abort()")
    write(programs / "dmesg", "#!/bin/sh\necho 'dmesg: Operation not permitted' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{programs}:{Path(sys.executable).parent}")
    optrack("run", *arguments)
    said = crash_of("test_it")
    assert "cannot be read" in log_of("test_it") and "not permitted; journalctl shows nothing" in said.why_no_kernel_log
    assert "could not be built with cc" in said.why_no_backtrace and "in test_it" in said.python_stack
    write(programs / "journalctl", f"#!/bin/sh\n/bin/cat {Path('kernel.log').absolute()}")
    optrack("run", *arguments)
    assert crash_of("test_it").kernel_log.endswith("i915 0000:29:00.0: reset")


def test_the_ticket_describes_the_machine_and_that_is_no_part_of_the_stack(optrack, tmp_path):
    for slot, kind in (("0000:29:00.0", "0x038000"), ("0000:00:1f.0", "0x060100")):
        for name, value in {"class": kind, "vendor": "0x8086", "device": "0x0bda", "revision": "0x2f"}.items():
            write(f"root/sys/bus/pci/devices/{slot}/{name}", value)
    driver = write("root/sys/bus/pci/drivers/i915/module/version", "1.24.6").parent.parent
    Path("root/sys/bus/pci/devices/0000:29:00.0/driver").symlink_to(driver)
    write("root/dev/dri/renderD128", "").chmod(0o660)
    write("root/proc/cmdline", 'i915.enable_hangcheck=0 rd.password="a b" netroot=iscsi:me:hunter2@nas -- init')
    facts = hardware(tmp_path / "root")
    assert (facts["pci"], facts["kernel_driver"]) == ("0000:29:00.0 [8086:0bda] (rev 2f)", "0000:29:00.0 i915 1.24.6")
    assert facts["dri"].startswith("-rw-rw---- ") and facts["dri"].endswith(" renderD128")
    assert facts["boot"] == "i915.enable_hangcheck=0 rd.password=<secret> netroot=iscsi:<secret>@nas"
    assert set(hardware(tmp_path / "nowhere").values()) == {""}

    optrack("run", *suite("def test_it(): pass"))
    with Database() as db:
        run = db.get_run()
    assert run.options.machines == {platform.node(): hardware()}
    other = run.with_options(machines={"a": facts, "b": facts})
    assert (run_changes(run, other), run.baseline_key) == ({}, other.baseline_key)
    text = "\n".join(machine_sections(other, None, ""))
    assert "On a, b:" in text and text.count("PCI id           0000:29:00.0 [8086:0bda]") == 1
    assert "not recorded" in "\n".join(machine_sections(run.with_options(machines={}), None, ""))
