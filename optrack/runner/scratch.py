"""A run's own caches and temporary files."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from optrack.backends.vendors import BACKENDS
from optrack.runner import janitor

#: Even the length of the cache's path reaches a C++ kernel's code, so it is made the same everywhere.
_INDUCTOR_PATH_LENGTH = 128
_CACHES_OFF = {
    **{name: value for backend in BACKENDS for name, value in backend.cache_controls.items()},
    **{f"TORCHINDUCTOR_{cache}_REMOTE_CACHE": "0" for cache in ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE")},
}
_CONTROLS = {
    **_CACHES_OFF,
    "INDUCTOR_TEST_DISABLE_FRESH_CACHE": "1",
    "TORCHINDUCTOR_BUNDLE_TRITON_INTO_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
_INDUCTOR = "TORCHINDUCTOR_CACHE_DIR"
_CACHE_FOLDERS = ("TRITON_CACHE_DIR", *(name for backend in BACKENDS for name in backend.cache_folders))
_FOLDERS = ("TMPDIR", *_CACHE_FOLDERS)
#: What the user cannot set, because a stale kernel would follow.
RESERVED = (*_CONTROLS, *_FOLDERS, _INDUCTOR)
#: The file in which workers list what they import.
JOURNAL = "imports"


class Scratch:
    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="optrack-"))
        #: Which of Inductor's probes of the C++ compiler have worked. It holds no code, so it outlasts the caches.
        self.probes = self.root / "probes"
        self.probes.mkdir()
        (self.root / JOURNAL).touch()
        self._lock = threading.Lock()
        self._janitor = subprocess.Popen(
            [sys.executable, janitor.__file__, str(self.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def caches(self, key: str) -> dict[str, str]:
        """The variables that point every cache into the folder of this name, which starts empty."""
        folder = self.root / key
        places = {name: str(folder / str(number)) for number, name in enumerate(_FOLDERS)}
        places[_INDUCTOR] = str(folder / "inductor").ljust(_INDUCTOR_PATH_LENGTH, "_")
        for place in places.values():
            Path(place).mkdir(parents=True, exist_ok=True)
        return {**_CONTROLS, **places, janitor.MARK: str(self.root)}

    def rules(self, key: str) -> dict[str, str]:
        """The variable by which worker/environment.py keeps the code under test from choosing other caches."""
        folders = {name: at for name, at in self.caches(key).items() if name in (*_CACHE_FOLDERS, _INDUCTOR)}
        journal = str(self.root / JOURNAL)
        rules = {"own": str(self.root / key), "folders": folders, "controls": _CACHES_OFF, "imports": journal}
        return {"OPTRACK_WORKER_RULES": json.dumps(rules)}

    def drop(self, key: str) -> None:
        shutil.rmtree(self.root / key, ignore_errors=True)

    def watch(self, process_group: int, alive: bool) -> None:
        with self._lock, suppress(OSError, ValueError):
            assert self._janitor.stdin is not None
            self._janitor.stdin.write(f"{'+' if alive else '-'}{process_group}\n".encode())

    def close(self) -> None:
        with self._lock:
            assert self._janitor.stdin is not None
            self._janitor.stdin.close()
        self._janitor.wait()
