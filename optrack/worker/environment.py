"""Holds a process, and the processes that it starts, to the run's caches and its journal of imports."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import launch, modules, sim
from .caches import Caches
from .hooks import wrap

#: The supervisor's rules, as JSON. They are in the environment so that a child process finds them too.
_RULES = "OPTRACK_WORKER_RULES"
#: Its sitecustomize.py brings a child Python here.
_SITE = os.path.join(os.path.dirname(__file__), "site")
_held = False


class _Environment:
    def __init__(self, rules: str, caches: Caches) -> None:
        self._kept = {_RULES: rules, **{name: os.environ[name] for name in sim.VARIABLES if name in os.environ}}
        self._caches, self._names = caches, (*caches.given, "PYTHONPATH", *self._kept)

    def _value_for(self, name: str, wanted: str | None) -> str:
        if name == "PYTHONPATH":
            others = [entry for entry in wanted.split(os.pathsep) if entry != _SITE] if wanted else []
            return os.pathsep.join([_SITE, *others])
        return wanted or self._kept[name] if name in self._kept else self._caches.value_for(name, wanted)

    def _of_child(self, env: Mapping[Any, Any]) -> dict[str, str]:
        given = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        return {**given, **{name: self._value_for(name, given.get(name)) for name in self._names}}

    def _set(self, original: Callable[..., None], environ: Any, name: Any, value: Any) -> None:
        """What Python code reads. It sees its own PYTHONPATH."""
        is_cache = name in self._caches.given and isinstance(value, str)
        original(environ, name, self._caches.value_for(name, value) if is_cache else value)

    def _put(self, original: Callable[..., None], name: Any, value: Any) -> None:
        """What a driver reads, and a child inherits."""
        key = os.fsdecode(name)
        original(name, self._value_for(key, os.fsdecode(value)) if key in self._names else value)

    def _unset(self, original: Callable[..., None], name: Any) -> None:
        if os.fsdecode(name) in self._names:
            os.putenv(name, "")
        else:
            original(name)

    def _start(self, original: Callable[..., None], *args: Any, **options: Any) -> None:
        if options.get("env") is not None:
            options["env"] = self._of_child(options["env"])
        original(*args, **options)

    def hold(self) -> None:
        wrap(type(os.environ), "__setitem__", self._set)
        wrap(os, "putenv", self._put)
        wrap(os, "unsetenv", self._unset)
        wrap(subprocess.Popen, "__init__", self._start)
        wrap(os, "execve", lambda original, path, argv, env: original(path, argv, self._of_child(env)))
        # A shell or a sitecustomize.py may have set them on the way here.
        os.environ.update({name: os.environ.get(name, "") for name in self._caches.given})
        os.putenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))


def with_script(script: Mapping[str, Any]) -> dict[str, str]:
    """The environment of a script, whose child Pythons are followed too."""
    return {**os.environ, _RULES: json.dumps({**json.loads(os.environ[_RULES]), "script": script})}


def hold_to_the_run() -> None:
    global _held
    if _held or not (text := os.environ.get(_RULES)):
        return
    _held, rules = True, json.loads(text)
    caches = Caches(rules)
    _Environment(text, caches).hold()
    caches.watch_triton()
    modules.watch(rules["imports"])
    # The script's first process is a worker, which sees to itself.
    if "script" in rules and getattr(sys, "argv", [""])[0] != launch.__file__:
        from .following import follow_child

        follow_child(rules["script"])
