"""Builds stored kernels again with the vendor's compiler, and needs no GPU, torch or Triton."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Recompile(Engine):
    traits = Traits(option="recompile", subject="kernel")
