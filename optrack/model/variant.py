"""Toggles: which variables are toggles, and how two sets of them differ."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from optrack.model.errors import InputError
from optrack.model.stack import Changes

#: How an unset variable is spelled in --matrix, and shown.
UNSET = "@unset"

_TOGGLE = re.compile(
    r"(TRITON|TORCH[A-Z]*|PYTORCH|INDUCTOR|AOT_INDUCTOR|ATEN|IGC|NEO|SYCL|UR|ZE|ZES|ZET|MLIR|LLVM|DNNL|ONEDNN|PTXAS"
    r"|CUBLAS|AMDGCN|HSA|DISABLE_(LLVM|PTXAS|MMA|FAST))_\w+|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE"
    r"|NEOReadDebugKeys|OverrideDefaultFP64Settings|CCC_OVERRIDE_OPTIONS|OPTRACK_AUTOTUNE"
)
# These say where things are, not how they behave. What they point at is recorded in the stack.
_PLACE = re.compile(
    r"\w*_CACHE_(DIR|PATH|PERSISTENT|DISABLE)|TRITON_HOME|TORCH_HOME|TORCH_EXTENSIONS_DIR|TMPDIR|TRITON_DUMP_DIR"
    r"|\w*_VISIBLE_DEVICES|ZE_AFFINITY_MASK|ONEAPI_DEVICE_SELECTOR|\w*LIBRARY_PATH|PATH|PYTHONPATH|CPATH|CXX|CC"
    r"|TRITON_PTXAS(_BLACKWELL)?_PATH"
    r"|(PYTORCH|TORCH[A-Z]*|TRITON|LLVM)_(\w+_)?(VERSION|COMMIT_ID|PROJ|SYSPATH)"
)


#: They change what a suite runs. They are recorded with the toggles, and choose a baseline only if given on purpose.
SUITE_VARIABLES = {
    "pytest": ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"),
    "lit": ("LIT_OPTS", "LIT_FILTER", "LIT_FILTER_OUT", "LIT_XFAIL", "LIT_XFAIL_NOT"),
}


def is_place(name: str) -> bool:
    return _PLACE.fullmatch(name) is not None


def is_inherited_toggle(name: str) -> bool:
    return _TOGGLE.fullmatch(name) is not None and not is_place(name)


def parse_assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_][\w.]*", name):
        raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
    return name, value


def show_value(value: str | None) -> str:
    return "unset" if value is None else value or '""'


@dataclass(frozen=True)
class Variant:
    #: None is a variable that was unset on purpose, which equals one that was never set.
    env: Mapping[str, str | None] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)

    def toggles(self) -> dict[str, str]:
        """Every value that is set, as `env.NAME` or `config.name`."""
        env = {f"env.{name}": value for name, value in self.env.items() if value is not None}
        return env | {f"config.{name}": value for name, value in self.config.items()}

    @property
    def key(self) -> str:
        return json.dumps(self.toggles(), sort_keys=True)

    def changes_to(self, new: "Variant") -> Changes:
        before, after = self.toggles(), new.toggles()
        pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def overlaid(self, other: "Variant") -> "Variant":
        return Variant({**self.env, **other.env}, {**self.config, **other.config})

    def describe(self) -> str:
        toggles = sorted(self.toggles().items())
        return " ".join(f"{name.partition('.')[2]}={show_value(value)}" for name, value in toggles) or "no toggles"


def toggle(name: str, value: str) -> Variant:
    """`config.NAME`, or any name with a dot, is Inductor's config; the others are variables."""
    if "." not in name:
        return Variant({name: None if value == UNSET else value})
    return Variant(config={} if value == UNSET else {name.removeprefix("config."): value})
