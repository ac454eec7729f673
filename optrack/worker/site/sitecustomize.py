"""Holds a Python that the code under test has started to the run's rules and device, and then stands aside."""

import importlib
import os
import sys


def _hold(worker: str) -> None:
    import importlib.util

    spec = importlib.util.spec_from_file_location("optrack_worker", os.path.join(worker, "__init__.py"))
    assert spec is not None
    sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    importlib.import_module("optrack_worker.sim").install()
    importlib.import_module("optrack_worker.environment").hold_to_the_run()
    # A program that a launcher starts is no module.
    if (program := getattr(sys, "argv", [""])[0]).endswith(".py"):
        sys.modules["optrack_worker.modules"].note(program)


if __name__ == "sitecustomize":
    _here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != _here]
    # Some tool's own Python may be too old for the worker's code. A reproducer brings a second copy of this file.
    if sys.hexversion >= 0x03090000 and "optrack_worker" not in sys.modules:
        _hold(os.path.dirname(_here))
    _this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _this)
