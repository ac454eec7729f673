"""Keeps every cache inside the run's own folder, whatever the program under test sets."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any

from .channel import Message
from .hooks import wrap
from .imports import after_each_import


class Caches:
    def __init__(self, rules: Message) -> None:
        self._own = os.path.realpath(rules["own"]) + os.sep
        self._folders: dict[str, str] = rules["folders"]
        #: The value that the run gave each variable.
        self.given: dict[str, str] = {**rules["controls"], **self._folders}
        self._watching_triton = False

    def value_for(self, name: str, wanted: str | None) -> str:
        """A temporary folder is the run's own already. Any other gets one of its own, so that a new one is empty."""
        given = self.given[name]
        if name not in self._folders or not wanted:
            return given
        if (real := os.path.realpath(wanted) + os.sep).startswith(self._own):
            return wanted
        # Of the same length, which reaches a C++ kernel's code.
        parent, last = os.path.split(given)
        folder = os.path.join(parent, hashlib.sha256(os.fsencode(real)).hexdigest()[:12].ljust(len(last), "_"))
        os.makedirs(folder, exist_ok=True)
        return folder

    def watch_triton(self) -> None:
        """Its knobs, and the home folder that it falls back on, go round the variable."""
        after_each_import(self._hook_triton)
        self._hook_triton()

    def _hook_triton(self) -> None:
        if not self._watching_triton and (cache := sys.modules.get("triton.runtime.cache")):
            self._watching_triton = True
            wrap(cache.FileCacheManager, "__init__", self._open_folder)
            # A kernel is looked up as a group of files.
            wrap(cache.RemoteCacheManager, "get_group", lambda *arguments, **keywords: None)

    def _open_folder(
        self, original: Callable[..., None], manager: Any, key: str, override: bool = False, dump: bool = False
    ) -> None:
        original(manager, key, override=override, dump=dump)
        if not override and not dump:
            wanted = manager.cache_dir.removesuffix(key)
            manager.cache_dir = os.path.join(self.value_for("TRITON_CACHE_DIR", wanted), key)
            manager.lock_path = os.path.join(manager.cache_dir, "lock")
            os.makedirs(manager.cache_dir, exist_ok=True)
