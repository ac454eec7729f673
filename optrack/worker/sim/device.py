"""The simulated XPU, which is the OpenCL runtime for CPUs under another name. That runtime is not under test."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..replay.device import BuildError, Unsupported
from ..replay.opencl import OpenCl
from . import notes, settings


class Simulated(OpenCl):
    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self.name = settings()["properties"]["name"]

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> Any:
        try:
            with notes.building(name):
                return super().load(name, code, metadata)
        except (BuildError, Unsupported) as error:
            uses_matrix_unit = b"matrix_mad" in code or b"MatrixMultiplyAccumulate" in code
            why = "it uses the matrix unit" if uses_matrix_unit else " ".join(str(error).split())[:300].rstrip(".")
            notes.lack(said := f"the OpenCL runtime for CPUs cannot build {name} ({why})")
            raise Unsupported(said) from error


DEVICE = Simulated
