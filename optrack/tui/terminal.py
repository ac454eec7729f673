"""Runs the application in the terminal, and ends it when that is closed or the process is told to stop."""

import asyncio
import os
import signal

from optrack.tui.app import OptrackApp


async def _until_told_to_stop(app: OptrackApp) -> None:
    # As a KeyboardInterrupt, these would land anywhere in Textual, and leave its threads running for ever.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, app.call_later, app.leave)
    await app.run_async()


def show(app: OptrackApp) -> None:
    def hang_up(*_: object) -> None:
        # There is no terminal left to restore, and Textual would wait for ever to write to it.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        app.stop_jobs()
        os._exit(128 + signal.SIGHUP)

    signal.signal(signal.SIGHUP, hang_up)
    try:
        asyncio.run(_until_told_to_stop(app))
    finally:
        app.close()
