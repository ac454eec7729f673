"""The real command in a real terminal, ended from outside."""

import os
import re
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest
from real import wait_until, write

pytestmark = pytest.mark.workers

HANGS_THE_SECOND_TIME = """
import os, pathlib, time

def test_it():
    if os.path.exists("hang"):
        pathlib.Path("started").write_text(str(os.getpid()))
        time.sleep(300)
"""
WITH_A_FAULT = """
import os
from optrack.cli.main import main
from optrack.tui.app import OptrackApp
from optrack.tui.workspace import Workspace

def faulty(self):
    token = os.environ["MY_TOKEN"]
    raise KeyError(token)

{} = faulty
main()
"""
LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


class Terminal:
    def __init__(self, program=("-m", "optrack")):
        self.keyboard, self.line = os.openpty()
        self.modes, self.seen = termios.tcgetattr(self.line), b""
        command = ["setsid", "--ctty", sys.executable, *program, "tui"]
        self.process = subprocess.Popen(command, stdin=self.line, stdout=self.line, stderr=self.line)

    def until(self, condition):
        def read_and_look():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.seen += os.read(self.keyboard, 1 << 16)
            return condition()

        return wait_until(read_and_look)


@pytest.fixture
def busy(optrack):
    """A TUI with a rerun that hangs."""
    write("test_suite.py", HANGS_THE_SECOND_TIME)
    assert optrack("run", "--pytest", "test_suite.py").code == 0
    Path("hang").touch()
    terminal = Terminal()
    try:
        terminal.until(lambda: b"Timeline" in terminal.seen)
        os.write(terminal.keyboard, b"2e")
        terminal.until(lambda: b"test_it" in terminal.seen)
        os.write(terminal.keyboard, b"r")
        terminal.worker = int(terminal.until(lambda: Path("started").exists() and Path("started").read_text()))
        yield terminal
    finally:
        terminal.process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_restores_the_terminal_and_cancels_the_jobs(busy, number):
    busy.process.send_signal(number)
    busy.until(lambda: busy.process.poll() is not None and LEAVE_ALTERNATE_SCREEN in busy.seen)
    assert busy.process.returncode == 0
    assert termios.tcgetattr(busy.line) == busy.modes
    assert not psutil.pid_exists(busy.worker)


def test_a_lost_terminal_ends_the_tui_and_its_jobs(busy):
    os.close(busy.keyboard)
    assert busy.process.wait(120) == 128 + signal.SIGHUP
    assert not psutil.pid_exists(busy.worker)


@pytest.mark.parametrize("method", ["OptrackApp.poll", "Workspace.reread"], ids=["on the screen", "in a thread"])
def test_a_fault_leaves_a_log_with_its_traceback_and_no_secret(example_db, monkeypatch, method):
    monkeypatch.setenv("MY_TOKEN", "correct-horse")
    terminal = Terminal(["-c", WITH_A_FAULT.format(method)])
    try:
        terminal.until(lambda: terminal.process.poll() is not None and b"your report" in terminal.seen)
    finally:
        terminal.process.kill()
    said = terminal.seen.rpartition(LEAVE_ALTERNATE_SCREEN)[2].decode()
    log = Path(re.search(r"your report: (\S+)", said)[1]).read_text()
    assert terminal.process.returncode == 4 and termios.tcgetattr(terminal.line) == terminal.modes
    assert "in faulty" in log and "KeyError" in log and "correct-horse" not in log + said
