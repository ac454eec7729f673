"""Workers start while the stack is being identified, and are kept only if they then need no mask."""

from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from real import suite

from optrack.model.errors import InputError
from optrack.runner import host

pytestmark = pytest.mark.workers

#: /proc has the variables that the process was started with, which are those that a driver may have read.
TELLING = """
    def test_a():
        masked = b"ZE_AFFINITY_MASK=7" in open("/proc/self/environ", "rb").read()
        pathlib.Path("told").write_text(f"{os.getpid()} {masked}")
"""


def workers():
    return [child.pid for child in psutil.Process().children() if "launch.py" in " ".join(child.cmdline())]


def watch_detection(monkeypatch, change):
    """Gives the list of the workers that were there when it began."""
    early, detect = [], host.detect

    def watched(*arguments):
        early.extend(workers())
        return change(detect(*arguments))

    monkeypatch.setattr(host, "detect", watched)
    return early


@pytest.mark.parametrize("mask", [{}, {"ZE_AFFINITY_MASK": "7"}])
def test_an_early_worker_runs_the_case_unless_its_device_needs_a_mask(optrack, monkeypatch, mask):
    early = watch_detection(monkeypatch, lambda found: replace(found, device=replace(found.device, masks=(mask,))))
    assert optrack("run", *suite(TELLING), "-j1").code == 0
    pid, masked = Path("told").read_text().split()
    assert (len(early), int(pid) in early, masked) == (1, not mask, str(bool(mask)))
    assert workers() == []


def test_a_refused_stack_leaves_no_early_worker(optrack, monkeypatch):
    def refuse(found):
        raise InputError("There is no such device.")

    early = watch_detection(monkeypatch, refuse)
    assert optrack("run", *suite(TELLING), "-j2").code == 2
    assert (len(early), workers()) == (2, [])


def test_no_worker_starts_early_for_one_gpu_of_several(optrack, monkeypatch):
    early = watch_detection(monkeypatch, lambda found: found)
    optrack("run", *suite(TELLING), "--device", "xpu:1")
    assert early == []
