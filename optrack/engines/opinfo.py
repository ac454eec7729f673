"""Samples of PyTorch's op database, tested by optrack's own rules or by a checkout's test file."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Builtin(Engine):
    traits = Traits(opinfo=True, launches_kernels=True)


class Checkout(Builtin):
    traits = Traits(opinfo=True, launches_kernels=True, option="pytorch_dir")
