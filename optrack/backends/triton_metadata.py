"""What every vendor's Triton writes alike in a kernel's JSON file. Any field may be missing or of another type."""

from collections.abc import Mapping
from typing import Any, TypeVar

from optrack.model.kernels import Build

_T = TypeVar("_T")


def field(metadata: Mapping[str, Any], kind: type[_T], *path: str) -> _T | None:
    value: Any = metadata
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, kind) else None


def build_with(metadata: Mapping[str, Any], flags: str, arch: str | None) -> Build:
    return Build(flags, arch, field(metadata, str, "triton_version"), field(metadata, int, "shared"))
