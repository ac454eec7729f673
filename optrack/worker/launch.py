"""Launched by path in the Python under test, which need not have optrack installed."""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    # Our modules must not shadow those of the suite under test, so they load as a package of their own.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = importlib.util.spec_from_file_location("optrack_worker", os.path.join(here, "__init__.py"))
    assert spec is not None
    sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    importlib.import_module("optrack_worker.start").main(int(sys.argv[1]))
