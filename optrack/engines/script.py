"""A Python program, as one case."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Script(Engine):
    traits = Traits(option="script", launches_kernels=True, always_records=True, takes_args=True, args_make_suite=True)
