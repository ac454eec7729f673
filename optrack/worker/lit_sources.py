"""Asks lit where a suite's sources are, since a build folder's config is a program that may lead anywhere."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .channel import Message
from .hooks import wrap


def lit_sources(path: str, args: list[str]) -> Message | None:
    """Of the folder that `path` is or lies in. None where lit cannot load it, which a worker will then report."""
    found: Message = {}

    def find_tests(original: Callable[..., Any], config: Any, inputs: list[str], *rest: Any, **options: Any) -> None:
        suite, inside = lit.discovery.getTestSuite(path, config, {})
        folder, start = suite.getSourcePath(inside), path
        if not os.path.isdir(folder):
            folder, start = os.path.dirname(folder), os.path.dirname(path)
        tests = original(config, [start, *inputs[1:]], *rest, **options)
        found.update(
            root=os.path.abspath(suite.source_root),
            folder=os.path.abspath(folder),
            tests=[os.path.abspath(test.getSourcePath()) for test in tests],
        )
        raise SystemExit

    with suppress(Exception, SystemExit):
        import lit.discovery
        import lit.main

        wrap(lit.discovery, "find_tests_for_inputs", find_tests)
        sys.argv = ["lit", path, *args]
        lit.main.main()
    return found or None
