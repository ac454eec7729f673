"""Keeps Inductor's generated code between runs. All below it (Triton, the driver's compiler, the launch) is redone."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from optrack.backends.variables import is_read_below_inductor
from optrack.model.secrets import HIDDEN
from optrack.model.stack import LAYERS
from optrack.model.variant import Variant
from optrack.runner.detect.stack import Detected

LIMIT_BYTES = 8 << 30
_KEPT_FOLDERS = ("fxgraph", "aotautograd")


def reuse_folder(found: Detected, engine: str) -> Path | None:
    """None when something that the code may depend on cannot be put in the key."""
    env = {name: value for name, value in found.variant.env.items() if not is_read_below_inductor(name)}
    toggles = Variant(env, found.variant.config).toggles()
    if HIDDEN in toggles.values():
        return None
    # On the CPU, Inductor asks the compiler which vector instructions it may use.
    fields = [*LAYERS["torch"], *LAYERS["triton"], *LAYERS["device"], "python"]
    fields += [] if found.device.backend.is_gpu else ["compiler"]
    facts = [engine, [found.stack[name] for name in fields], found.device.capabilities, toggles, os.cpu_count()]
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
    return user_cache_path("optrack") / "generated" / key


def link(folder: Path, inductor_cache: str) -> None:
    for name in _KEPT_FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            Path(inductor_cache, name).symlink_to(folder / name)
    os.utime(folder)


def trim(root: Path, limit: int = LIMIT_BYTES) -> None:
    """Drops whole keys, the longest unused first, until the rest fits."""
    total = 0
    with suppress(FileNotFoundError):
        for folder in sorted(root.iterdir(), key=lambda folder: -folder.stat().st_mtime):
            total += sum(os.path.getsize(Path(at, name)) for at, _, names in os.walk(folder) for name in names)
            if total > limit:
                shutil.rmtree(folder, ignore_errors=True)
