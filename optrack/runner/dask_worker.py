"""What runs inside a Dask worker: a local host for each run that is using it."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from optrack.model.traits import engine_named
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Host, Unusable, WorkerHost
from optrack.runner.target import Target

#: A host closes when its submitter has been silent this long, so that `kill -9` there leaves no process here.
SILENCE_SECONDS = 60
_hosts: dict[str, Host] = {}
_last_heard: dict[str, float] = {}
# Every slot waits in a thread for as long as its case runs.
_threads = ThreadPoolExecutor(2048)


def _close_when_abandoned(key: str) -> None:
    while key in _hosts and time.monotonic() - _last_heard[key] < SILENCE_SECONDS:
        time.sleep(1)
    if host := _hosts.pop(key, None):
        host.close()


def _open(key: str, target: Target, jobs: int | None) -> tuple[str, int, Detected]:
    target = target if os.path.isdir(target.cwd) else replace(target, cwd=os.getcwd())
    host = _hosts[key] = engine_named(target.engine).open_host(target, jobs)
    _last_heard[key] = time.monotonic()
    threading.Thread(target=_close_when_abandoned, args=[key], daemon=True).start()
    return host.name, host.slots, host.found


def _call(key: str, method: str, *args: Any) -> Any:
    if method == "open":
        return _open(key, *args)
    if key not in _hosts:
        raise Unusable("A host gave the run up, having heard nothing from it for too long.")
    _last_heard[key] = time.monotonic()
    if method == "heartbeat" or (method in ("start", "ready", "retire") and not isinstance(_hosts[key], WorkerHost)):
        return None
    return getattr(_hosts.pop(key) if method == "close" else _hosts[key], method)(*args)


async def call(key: str, method: str, *args: Any) -> Any:
    """Off the event loop, which has to go on answering the scheduler."""
    return await asyncio.get_running_loop().run_in_executor(_threads, _call, key, method, *args)
