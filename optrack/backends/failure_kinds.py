"""Tells a failure's kind from its message, in torch's and Triton's words or in a vendor's."""

import re

from optrack.backends.vendors import BACKENDS
from optrack.model.results import Kind


def _with_vendors(kind: Kind, pattern: str) -> tuple[Kind, str]:
    return kind, "|".join([pattern, *(backend.errors[kind] for backend in BACKENDS if kind in backend.errors)])


#: The first that matches decides. Inductor wraps a driver's error in its own, so its own come after the driver's.
_KIND_PATTERNS: tuple[tuple[Kind, str], ...] = (
    _with_vendors("oom", r"out of memory|OutOfMemoryError|\bMemoryError|bad_alloc|can't allocate memory"),
    _with_vendors("compile_error", r"CompilationError|PassManager::run failed|Internal Triton \w+ codegen error"),
    _with_vendors("driver_error", r"Triton Error \[\w+\]|\bAcceleratorError"),
    (
        "compile_error",
        r"InductorError|BackendCompilerFailed|LoweringException|torch\._dynamo\.exc\.|OutOfResources"
        r"|MissingOperatorWith|without calling compile_fx|Inductor compiled nothing",
    ),
    (
        "metadata",
        r"values for attribute '[^']+' do not match|dtype mismatch|expected size \d+==\d+, stride"
        r"|\(shapes .* mismatch\)",
    ),
    (
        "mismatch",
        r"(?:Tensor-likes|Scalars|Booleans) are not (?:close|equal)|Booleans mismatch|Mismatched elements"
        r"|compiled graph differs from eager"
        r"|Not equal to tolerance|Arrays are not (?:almost )?equal|\bfail_accuracy\b",
    ),
)


def classify(message: str) -> Kind:
    return next((kind for kind, pattern in _KIND_PATTERNS if re.search(pattern, message)), "exception")
