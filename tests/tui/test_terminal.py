"""The real command in a real terminal, ended from outside."""

import os
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest
from real import wait_until, write

HANGS_THE_SECOND_TIME = """
import os, pathlib, time

def test_it():
    if os.path.exists("hang"):
        pathlib.Path("started").write_text(str(os.getpid()))
        time.sleep(300)
"""
LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


class Terminal:
    def __init__(self):
        self.keyboard, self.line = os.openpty()
        self.modes, self.seen = termios.tcgetattr(self.line), b""
        command = ["setsid", "--ctty", sys.executable, "-m", "optrack", "tui"]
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
