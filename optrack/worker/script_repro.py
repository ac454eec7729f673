"""Exits non-zero while the bug in ticket.md is there. Needs only what the script imports, and no optrack.

It runs the program in script/ on empty caches, as case.json says. The code in checker.zip holds each graph that the
program compiles against eager. It sets no toggle: give those in the environment, as the ticket shows.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
_CACHES_OFF = {"NEO_CACHE_PERSISTENT": "0", "SYCL_CACHE_PERSISTENT": "0", "CUDA_CACHE_DISABLE": "1"}


class Verdicts(dict[str, Any]):
    """Takes the place of optrack, and keeps the last word on each graph."""

    def send(self, event: str, **fields: Any) -> None:
        if event == "further":
            self[fields["case"]] = fields

    def note(self, **fields: Any) -> None:
        pass


def run(case: dict[str, Any], folder: str) -> tuple[int, Verdicts, list[str]]:
    """The exit status, the graphs' verdicts, and the exceptions of threads."""
    with zipfile.ZipFile(HERE / "checker.zip") as checker:
        checker.extractall(Path(folder, "optrack_worker"))
    sys.path.insert(0, folder)
    relay = importlib.import_module("optrack_worker.relay").Relay(verdicts := Verdicts(), case["script"])
    caches = {name: tempfile.mkdtemp(dir=folder) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
    script = {"relay": relay.folder, "config": case["config"], "record": "", "graphs": True, "timed": False}
    rules = {"own": folder, "folders": caches, "controls": _CACHES_OFF, "imports": os.devnull, "script": script}
    # Its sitecustomize.py brings the checker into each Python that starts.
    places = [str(Path(folder, "optrack_worker", "site")), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(places), "OPTRACK_WORKER_RULES": json.dumps(rules)}
    command = [sys.executable, str(HERE / "script" / case["script"]), *case["args"]]
    status = subprocess.run(command, env={**os.environ, **caches, **env}, check=False).returncode
    relay.close()
    return status, verdicts, relay.thread_errors


def main() -> None:
    case = json.loads((HERE / "case.json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        status, verdicts, thread_errors = run(case, folder)
    verdict = verdicts.get(case["graph"], {"reason": "The script did not call it."}) if case["graph"] else {}
    if verdict.get("outcome") == "fail":
        sys.exit(f"FAIL: {case['graph']}\n{verdict['message']}")
    if status < 0:
        os.kill(os.getpid(), -status)
    if status or thread_errors:
        sys.exit(f"FAIL: {thread_errors[0] if thread_errors else f'the script exited with status {status}'}")
    if "reason" in verdict:
        sys.exit(f"NO VERDICT on {case['graph']}. {verdict['reason']}")
    print("PASS: the bug is not there.")


if __name__ == "__main__":
    main()
