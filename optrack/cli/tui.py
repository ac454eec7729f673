import ctypes
import gc
import platform
import sys

import click

from optrack import Database
from optrack.cli.common import db_option
from optrack.model.errors import InputError, OptrackError

_M_MMAP_THRESHOLD = -3


def _return_large_blocks() -> None:
    """glibc raises this threshold unless it is set, and each thread then keeps the large lists that it has freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


@click.command()
@click.argument("base", required=False)
@click.argument("new", default="latest")
@click.option("--theme", type=click.Choice(["dark", "light"]), default="dark", envvar="OPTRACK_THEME", show_envvar=True)
@db_option
def tui_command(base: str | None, new: str, theme: str, db: Database) -> int:
    """Browse runs, flips and cases, and act on them. In it, ? lists the keys.

    It opens on the runs BASE and NEW, chosen as by `optrack flips`.
    """
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("The TUI needs a terminal; over ssh, use `ssh -t`. `optrack flips` prints the same verdict.")
    # A full collection walks every loaded result while the screen waits, and so does a thread that keeps its turn.
    gc.set_threshold(20_000, 10, 50)
    sys.setswitchinterval(0.001)
    _return_large_blocks()
    from optrack.tui.app import OptrackApp
    from optrack.tui.terminal import show
    from optrack.tui.workspace import Workspace

    app = OptrackApp(Workspace(db.path.absolute(), base, new), light=theme == "light")
    show(app)
    if app.return_code:
        raise OptrackError("The TUI stopped with the error above.") from app.fault
    return 0
