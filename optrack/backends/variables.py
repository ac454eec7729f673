"""What an environment variable is to a run: a toggle or a place."""

import re
from collections.abc import Mapping

from optrack.backends.vendors import BACKENDS

_TOGGLE = "|".join(
    [
        r"(TRITON|TORCH[A-Z]*|PYTORCH|INDUCTOR|AOT_INDUCTOR|ATEN|MLIR|LLVM|DISABLE_(LLVM|FAST))_\w+|OPTRACK_AUTOTUNE",
        *(pattern for backend in BACKENDS for pattern in backend.toggles),
    ]
)
_BELOW_INDUCTOR = "|".join(
    [
        r"(MLIR|LLVM)(_\w+)?|DISABLE_LLVM_OPT|TRITON_DEFAULT_FP_FUSION|TRITON_DISABLE_LINE_INFO|OPTRACK_AUTOTUNE",
        *(pattern for backend in BACKENDS for pattern in backend.below_inductor),
    ]
)
_PLACE = "|".join(
    [
        r"\w*_CACHE_(DIR|PATH|PERSISTENT|DISABLE)|TRITON_HOME|TORCH_HOME|TORCH_EXTENSIONS_DIR|TMPDIR|TRITON_DUMP_DIR",
        r"\w*_VISIBLE_DEVICES|\w*LIBRARY_PATH|PATH|PYTHONPATH|OCL_ICD_(VENDORS|FILENAMES)",
        r"(PYTORCH|TORCH[A-Z]*|TRITON|LLVM)_(\w+_)?(VERSION|COMMIT_ID|PROJ|SYSPATH)",
        *(pattern for backend in BACKENDS for pattern in backend.places),
    ]
)


def is_place(name: str) -> bool:
    """A place says where things are, not how they behave. What it points at is recorded in the stack."""
    return re.fullmatch(_PLACE, name) is not None


def is_inherited_toggle(name: str) -> bool:
    return re.fullmatch(_TOGGLE, name) is not None and not is_place(name)


def toggles_in(env: Mapping[str, str]) -> dict[str, str]:
    others = {name for backend in BACKENDS for name in backend.other_toggles(env)}
    return {name: value for name, value in env.items() if is_inherited_toggle(name) or name in others}


def is_read_below_inductor(name: str) -> bool:
    """Such a toggle cannot change the code that Inductor generates."""
    return re.fullmatch(_BELOW_INDUCTOR, name) is not None


def is_read_below_triton(name: str) -> bool:
    """Such a toggle cannot change what Triton gives to the vendor's compiler."""
    return any(re.fullmatch(pattern, name) for backend in BACKENDS for pattern in backend.below_triton)
