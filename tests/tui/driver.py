"""Drives the TUI by keys and clicks, and reads what it shows."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager
from pathlib import Path

from optrack.tui.app import OptrackApp
from optrack.tui.workspace import Workspace

SMALL, LARGE = (80, 24), (200, 50)


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(test(*arguments, **keywords))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        await self.pilot.pause(0)
        while self.app.busy or self.app._batch_count:
            await self.pilot.pause(0.005)
        await self.pilot.pause()

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        """At once, as when pasted."""
        self.app.focused.insert_text_at_cursor(text)
        await self.settle()

    async def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines()) if text in line)
        await self.pilot.click(offset=(line.index(text), y), times=times)
        await self.settle()

    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines())

    @property
    def messages(self):
        return [notification.message for notification in self.app._notifications]

    def pane(self, name):
        """The visible lines of one widget, with single spaces."""
        widget = self.app.screen.query_one(f"#{name}")
        lines = (" ".join(widget.render_line(y).text.split()) for y in range(widget.size.height))
        return [line for line in lines if line]

    async def until(self, condition, settle=True):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, self.screen
            self.app.poll()
            await self.pilot.pause(0.05)
        if settle:
            await self.settle()


async def finished(user):
    await user.until(lambda: user.app.jobs and not user.app.jobs[-1].running and not user.app._watched)
    return user.app.jobs[-1]


@asynccontextmanager
async def tui(path, *pair, size=LARGE):
    app = OptrackApp(Workspace(Path(path), *pair))
    try:
        async with app.run_test(size=size, notifications=False) as pilot:
            user = User(pilot)
            await user.settle()
            yield user
    finally:
        app.close()
